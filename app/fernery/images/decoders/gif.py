"""The sizes of a GIF's frames. A frame that reaches past the screen enlarges it from then on."""

import re
import struct

_SCREEN = struct.Struct("<6xHHB2x")
_DESCRIPTOR = struct.Struct("<4HB")
_BLOCK = re.compile(rb"[!,;]")  # like browsers, pass over stray bytes between blocks


def gif_sizes(data: bytes) -> list[tuple[int, int]]:
    """The width and height of each frame."""
    width, height, flags = _SCREEN.unpack_from(data)
    sizes, at = [], _SCREEN.size + _palette_bytes(flags)
    while (block := _BLOCK.search(data, at)) and block[0] != b";":
        at = block.end()
        if block[0] == b",":
            left, top, columns, rows, flags = _DESCRIPTOR.unpack_from(data, at)
            width, height = max(width, left + columns), max(height, top + rows)
            sizes.append((width, height))
            at += _DESCRIPTOR.size + _palette_bytes(flags)
        at += 1  # an extension's label, or an image's code size
        while at < len(data) and data[at]:
            at += data[at] + 1
        at += 1
    if not sizes:
        raise ValueError("it ends early")
    return sizes


def _palette_bytes(flags: int) -> int:
    return 3 * (2 << (flags & 7)) if flags & 0x80 else 0
