"""One module a family of image formats. Each reads headers at once and pixels on demand."""
