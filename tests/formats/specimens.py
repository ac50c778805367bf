"""A valid file of each kind that the decoders read, with the pixels that it holds."""

from contextlib import suppress

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from tests.formats.files import animated_png, noise, npy, saved, tiff, written

GREY, RGB = noise(20, 24), noise(20, 24, 3)
GREY16, RGB16 = noise(20, 24, dtype=np.uint16), noise(20, 24, 3, dtype=np.uint16)
GREY12 = GREY16 >> 4
FLOATS = (GREY16 / 1000 - 20).astype(np.float32)
SIGNED = GREY16.view(np.int16)
BITS = GREY > 127
PALETTE = noise(256, 3, seed=1)
SMOOTH = np.asarray(Image.fromarray(noise(3, 4, 3)).resize((64, 48), Image.Resampling.BICUBIC))


def with_palette(format):
    image = Image.fromarray(GREY)
    image.putpalette(PALETTE.tobytes())
    return saved(image, format)


def as_text(samples):
    return " ".join(map(str, samples.ravel().astype(int))).encode()


LOSSLESS = {
    "png": (saved(GREY), GREY),
    "png rgba": (saved(np.dstack([RGB, GREY])), RGB),
    "png 16": (saved(GREY16), GREY16),
    "png 16 rgb": (imagecodecs.png_encode(RGB16), RGB16),
    "png 16 alpha": (imagecodecs.png_encode(RGB16[..., :2].copy()), RGB16[..., 0]),
    "png palette": (with_palette("PNG"), PALETTE[GREY]),
    "png 1 bit": (saved(BITS), BITS * np.uint8(255)),
    "tiff": (tiff(RGB, compression="lzw"), RGB),
    "tiff planar": (tiff(np.moveaxis(RGB16, 2, 0), photometric="rgb", planarconfig=2), RGB16),
    "tiff big-endian": (tiff(SIGNED, byteorder=">", compression="zlib"), SIGNED),
    "tiff float tiles": (tiff(FLOATS, tile=(16, 16)), FLOATS),
    "tiff min-is-white": (tiff(~GREY16, photometric="miniswhite"), GREY16),
    "tiff palette": (with_palette("TIFF"), PALETTE[GREY]),
    "tiff cmyk": (saved(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB),
    "tiff fax": (saved(BITS, "TIFF", compression="group4"), BITS * np.uint8(255)),
    "bmp": (saved(RGB, "BMP"), RGB),
    "bmp palette": (with_palette("BMP"), PALETTE[GREY]),
    "gif": (with_palette("GIF"), PALETTE[GREY]),
    "webp": (saved(RGB, "WEBP", lossless=True), RGB),
    "jpeg lossless": (imagecodecs.jpeg8_encode(RGB, lossless=True), RGB),
    "jpeg lossless 16": (imagecodecs.jpeg8_encode(RGB16, lossless=True, bitspersample=16), RGB16),
    "jpeg 2000": (imagecodecs.jpeg2k_encode(RGB16, level=0), RGB16),
    "pgm": (saved(GREY, "PPM"), GREY),
    "pgm from Windows": (b"P5\r\n# note\r\n24 20\r\n255\r\n" + GREY.tobytes(), GREY),
    "pgm as text": (b"P2 24 20 255\n" + as_text(GREY) + b"\n", GREY),
    "ppm 16": (b"P6 24 20 65535\n" + RGB16.astype(">u2").tobytes(), RGB16),
    "pbm": (saved(BITS, "PPM"), BITS * np.uint8(255)),
    "pbm as text": (b"P1 24 20\n" + as_text(~BITS), BITS * np.uint8(255)),
    "pfm": (saved(FLOATS, "PPM"), FLOATS),
    "npy": (npy(RGB), RGB),
    "npy fortran big-endian": (npy(np.asfortranarray(FLOATS.astype(">f4"))), FLOATS),
}
LOSSY = {
    "jpeg": saved(SMOOTH, "JPEG", quality=95),
    "jpeg progressive": saved(SMOOTH, "JPEG", quality=95, progressive=True),
    "jpeg cmyk": saved(Image.fromarray(SMOOTH).convert("CMYK"), "JPEG", quality=95),
    "jpeg from a phone": saved(
        SMOOTH, "MPO", quality=95, save_all=True, append_images=[Image.new("RGB", (8, 8))]
    ),
    "tiff jpeg": tiff(SMOOTH, compression="jpeg"),
    "webp": saved(SMOOTH, "WEBP", quality=95),
    "avif": saved(SMOOTH, "AVIF", quality=95, speed=10),
}
EVERY_KIND = {**{name: bytes(data) for name, (data, _) in LOSSLESS.items()}, **LOSSY}


def animated(format, **options):
    later = [Image.fromarray(np.roll(SMOOTH, shift, 1)) for shift in (9, 18)]
    return saved(SMOOTH, format, save_all=True, append_images=later, **options)


def lossless_ycbcr_jpeg(samples):
    data = bytearray(imagecodecs.jpeg8_encode(samples, lossless=True))
    data[data.index(b"Adobe") + 11] = 1  # the segment's colour transform
    return bytes(data)


def _rare_kinds():
    """Every further codec that a file can reach."""
    deep = np.stack([RGB16 >> 6, RGB16 >> 7, RGB16 >> 8])
    kinds = {
        "png animated": animated("PNG"),
        "png animated 16": animated_png((RGB16, 0, 0, 0, 0), (RGB16[:5, :7], 3, 2, 2, 1)),
        "gif animated": animated("GIF", disposal=2),
        "webp animated": animated("WEBP"),
        "avif animated": animated("AVIF", speed=10),
        "avif animated 10": imagecodecs.avif_encode(deep, bitspersample=10, speed=10),
        "avif 12": imagecodecs.avif_encode(GREY12, bitspersample=12, speed=10),
        "jpeg 12": imagecodecs.jpeg8_encode(RGB16 >> 4, bitspersample=12),
        "jpeg lossless ycbcr": lossless_ycbcr_jpeg(RGB),
        "jpeg 2000 codestream": imagecodecs.jpeg2k_encode(RGB, codecformat="j2k"),
        "sun raster": np.array([0x59A66A95, 24, 20, 8, 480, 2, 0, 0], ">u4").tobytes()
        + (GREY.tobytes() * 2),
        "tiff pages": tiff(GREY, RGB, GREY16, rowsperstrip=4),
        "tiff big": written(lambda file: tifffile.imwrite(file, RGB16, bigtiff=True)),
        "tiff 12 bits": tiff(GREY12, bitspersample=12),
        "tiff predictor": tiff(GREY16, compression="lzw", predictor=True, tile=(16, 16)),
        "tiff float predictor": tiff(FLOATS, compression="zlib", predictor=True),
        "tiff group3": saved(BITS, "TIFF", compression="group3"),
        "tiff ccitt": saved(BITS, "TIFF", compression="tiff_ccitt"),
    }
    for name in ("packbits", "zstd", "lzma", "lerc", "png", "webp", "jpeg2000", "jpegxl", "jpegxr"):
        kinds[f"tiff {name}"] = tiff(SMOOTH, compression=name)
    with suppress(ImportError):
        import pillow_heif

        kinds["heic"] = written(pillow_heif.from_pillow(Image.fromarray(SMOOTH)).save)
    return {name: bytes(data) for name, data in kinds.items()}


RARE_KINDS = _rare_kinds()
