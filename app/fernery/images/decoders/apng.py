"""The frames of an animated PNG at their full depth. Each is drawn over what the last one left."""

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.images.decoders.frame import Picture, row_bands

_CONTROL = struct.Struct(">4x4I4xBB")
_KEEP, _CLEAR, _RESTORE = range(3)


class _Drawing(NamedTuple):
    stream: bytearray
    width: int
    height: int
    left: int = 0
    top: int = 0
    disposal: int = _CLEAR
    blends: int = False


class Animation:
    """`samples(width, height, stream)` decodes one frame's own HxWxC pixels.

    The still image that a file may hold for older viewers counts as its first frame.
    """

    def __init__(
        self,
        width: int,
        height: int,
        chunks: Iterable[tuple[bytes, memoryview]],
        samples: Callable[[int, int, bytearray], Array],
    ) -> None:
        self._shape, self._samples = (height, width), samples
        self._drawings: list[_Drawing] = []
        for kind, body in chunks:
            if kind == b"fcTL":
                drawing = _Drawing(bytearray(), *_CONTROL.unpack_from(body))
                if drawing.left + drawing.width > width or drawing.top + drawing.height > height:
                    raise ValueError("a frame lies outside the image")
                self._drawings.append(drawing)
            elif kind in (b"IDAT", b"fdAT"):
                self._drawings = self._drawings or [_Drawing(bytearray(), width, height)]
                self._drawings[-1].stream.extend(body[4:] if kind == b"fdAT" else body)
        self._playing, self._shown = self._play(), -1

    def __len__(self) -> int:
        return len(self._drawings)

    def read(self, index: int, _color: bool) -> Picture:
        """Reading the frames in order draws each of them once."""
        if index <= self._shown:
            self._playing, self._shown = self._play(), -1
        while self._shown < index:
            self._shown += 1
            canvas = next(self._playing)
        return Picture(canvas.copy())

    def _play(self) -> Iterator[Array]:
        canvas = None
        for stream, width, height, left, top, disposal, blends in self._drawings:
            samples = self._samples(width, height, stream)
            if is_first := canvas is None:
                canvas = np.zeros((*self._shape, samples.shape[2]), samples.dtype)
            assert canvas is not None
            region = canvas[top : top + height, left : left + width]
            before = region.copy() if disposal == _RESTORE else 0
            if blends and not is_first and samples.shape[2] in (2, 4):
                _draw_over(samples, region)
            else:
                region[:] = samples
            yield canvas
            if disposal != _KEEP:
                region[:] = before


def _draw_over(samples: Array, region: Array) -> None:
    opaque = np.iinfo(samples.dtype).max
    for rows in row_bands(samples):
        new, old = samples[rows], region[rows]
        upper = new[..., -1:] / opaque
        lower = old[..., -1:] / opaque * (1 - upper)
        alpha = upper + lower
        mixed = (new * upper + old * lower) / np.where(alpha > 0, alpha, 1)
        mixed[..., -1:] = alpha * opaque
        np.copyto(old, np.rint(mixed), "unsafe", where=upper > 0)
