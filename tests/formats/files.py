"""Small files of each kind, written for the tests."""

import io
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import tifffile
from PIL import Image

from fernery.formats.datasets import read_dataset
from fernery.formats.uploads import Upload
from fernery.limits import Limits


def noise(*shape, dtype=np.uint8, top=None, seed=0):
    top = np.iinfo(dtype).max if top is None else top
    return np.random.default_rng(seed).integers(0, top, shape, dtype, endpoint=True)


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def saved(image, format="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    return written(image.save, format, **options)


def tiff(*pages, **options):
    def write(file):
        with tifffile.TiffWriter(file, byteorder=options.pop("byteorder", "<")) as writer:
            for page in pages:
                writer.write(page, **options)

    return written(write)


def npy(array):
    return written(np.save, array)


def png(seed=0):
    return saved(noise(12, 16, seed=seed))


def png_of_chunks(width, height, depth, colour_type, parts):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBB3x", width, height, depth, colour_type)
    parts = [(b"IHDR", header), *parts, (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts)


def png_of_rows(width, height, depth, colour_type, rows):
    packed = zlib.compress(rows)
    parts = [(b"IDAT", packed[:5]), (b"IDAT", packed[5:])]
    return png_of_chunks(width, height, depth, colour_type, parts)


def animated_png(*frames):
    """In 16 bits. Each frame is (RGB or RGBA pixels, left, top, disposal, blending)."""
    parts = [(b"acTL", struct.pack(">II", len(frames), 0))]
    for index, (pixels, left, top, *ways) in enumerate(frames):
        place = pixels.shape[1], len(pixels), left, top
        parts.append((b"fcTL", struct.pack(">5I4xBB", max(2 * index - 1, 0), *place, *ways)))
        packed = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
        parts.append((b"fdAT", (2 * index).to_bytes(4) + packed) if index else (b"IDAT", packed))
    height, width, channels = frames[0][0].shape
    return png_of_chunks(width, height, 16, 2 if channels == 3 else 6, parts)


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    def write(file):
        with zipfile.ZipFile(file, "w", compression) as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, compression)

    return written(write)


def tarred(files, compression="", **options):
    def write(file):
        with tarfile.open(fileobj=file, mode=f"w:{compression}", **options) as archive:
            for name, data in files.items():
                entry = tarfile.TarInfo(name)
                if data is None:
                    entry.type, entry.linkname = tarfile.SYMTYPE, "elsewhere.png"
                entry.size = len(data or b"")
                archive.addfile(entry, io.BytesIO(data or b""))

    return written(write)


def images(*paths):
    return {path: png(seed) for seed, path in enumerate(paths)}


def uploads(files):
    return [Upload(name, io.BytesIO(data)) for name, data in files.items()]


def read(files, limits=None, **options):
    """The dataset of these uploads, with each item's bytes as what is stored."""
    return read_dataset(uploads(files), bytes, limits or Limits(), **options)
