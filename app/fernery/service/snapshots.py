"""A dataset as it was at one moment, as `Examples` that read their pixels on demand."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self, TypeVar, cast

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.images.files import decode
from fernery.images.npy import read_features, read_header, read_stack
from fernery.learning.examples import Examples
from fernery.service.packs import Index, split_keys
from fernery.store.blobs import Blobs
from fernery.store.tables import Pack

Cell = TypeVar("Cell")

_LARGEST_STACK = 256 << 20
_NPY_HEADER_BYTES = 128


def _unless_empty(cells: Sequence[Cell | None]) -> Sequence[Cell | None] | None:
    return None if cells.count(None) == len(cells) else cells


@dataclass(frozen=True)
class Snapshot:
    store: Blobs
    features: bool
    index: Index
    blobs: Sequence[str]
    keys: Sequence[str]
    stackable: bool = False
    """Whether `examples` may load patches at once, which only checking a request has no use for."""

    @classmethod
    def of(cls, store: Blobs, packs: Sequence[Pack], features: bool, stackable: bool) -> Self:
        index = Index.join([Index.from_bytes(pack.index) for pack in packs])
        blobs = [pack.blob for pack in packs for _ in range(pack.counts["items"])]
        keys = split_keys(b"".join(pack.keys for pack in packs))
        return cls(store, features, index, blobs, keys, stackable)

    def __len__(self) -> int:
        return len(self.keys)

    def pick(self, rows: Sequence[int]) -> Self:
        blobs, keys = [self.blobs[row] for row in rows], [self.keys[row] for row in rows]
        return replace(self, index=self.index.pick(rows), blobs=blobs, keys=keys)

    def where(self, wanted: Sequence[bool]) -> Self:
        """The wanted items or, if there is none, all."""
        if all(wanted) or not any(wanted):
            return self
        return self.pick([row for row, is_wanted in enumerate(wanted) if is_wanted])

    @cached_property
    def labelled(self) -> Self:
        return self.where([label is not None for label in self.index.labels])

    @cached_property
    def for_training(self) -> Self:
        """Without the items that the user set aside for testing."""
        return self.where([split != "test" for split in self.index.splits])

    @cached_property
    def examples(self) -> Examples:
        index = self.index
        return Examples(
            count=len(self),
            read=self.read,
            labels=None if None in index.labels else cast(Sequence[str], index.labels),
            groups=_unless_empty(index.groups),
            splits=_unless_empty(index.splits),
            eyes=_unless_empty(index.eyes),
            names=index.names,
            known_keys=self.keys,
            shapes=index.shapes,
            stack=self._stack() if self.stackable else None,
            features=self.features,
        )

    def read(self, row: int, color: bool) -> Array:
        index, blob = self.index, self.blobs[row]
        if (frame := index.frames[row]) is not None:
            image = self._read_from_stack(blob, index.offsets[row], frame)
            return image if color else to_grey(image)
        data = self.store.get_span(blob, index.offsets[row], index.sizes[row])
        if self.features:
            return read_features(data)
        return decode(data, color=color, max_pixels=sys.maxsize)  # it passed the limit of its day

    def _read_from_stack(self, blob: str, offset: int, frame: int) -> Array:
        """Only one patch's bytes, of a file that may hold 100,000."""
        stack = read_header(self.store.get_span(blob, offset, _NPY_HEADER_BYTES))
        patch = stack._replace(shape=stack.shape[1:], offset=0)
        offset += stack.offset + frame * patch.nbytes
        return as_image(patch.view(self.store.get_span(blob, offset, patch.nbytes)))

    def _stack(self) -> Array | None:
        index = self.index
        shape, dtype = index.shapes[0], index.dtypes[0]
        alike = index.shapes.count(shape) == index.dtypes.count(dtype) == len(self)
        size = len(self) * math.prod(shape) * np.dtype(dtype).itemsize
        if not alike or None in index.frames or size > _LARGEST_STACK:
            return None
        frames, runs, start = np.array(index.frames), [], 0
        for piece, items in groupby(zip(self.blobs, index.offsets, index.sizes, strict=True)):
            end = start + len(list(items))
            runs.append(read_stack(self.store.get_span(*piece))[frames[start:end]])
            start = end
        return np.concatenate(runs)
