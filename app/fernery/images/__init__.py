"""One image, from a file or from whatever Python users hold, to checked pixels."""
