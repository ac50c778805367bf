"""A dataset as it was at one moment, as `Examples` that read their pixels on demand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from typing import Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.formats.columns import split_signatures
from fernery.images.npy import read_stack
from fernery.images.raster import Raster
from fernery.learning.examples import Examples
from fernery.service.packs import Index, split_keys
from fernery.store.blobs import Blobs
from fernery.store.tables import Pack

_LARGEST_STACK = 256 << 20


@dataclass(frozen=True)
class Snapshot:
    store: Blobs
    features: bool
    index: Index
    blobs: Sequence[str]
    keys: Sequence[str]
    signatures: Array | None = None
    stackable: bool = False
    """Whether `examples` may load patches at once, which only checking a request has no use for."""

    @classmethod
    def of(cls, store: Blobs, packs: Sequence[Pack], features: bool, stackable: bool) -> Self:
        index = Index.join([Index.from_bytes(pack.index) for pack in packs])
        blobs = [pack.blob for pack in packs for _ in range(pack.counts["items"])]
        keys = split_keys(b"".join(pack.keys for pack in packs))
        stored = [pack.signatures for pack in packs]
        signatures = signatures_of(packs) if any(stored) and None not in stored else None
        return cls(store, features, index, blobs, keys, signatures, stackable)

    def __len__(self) -> int:
        return len(self.keys)

    def pick(self, rows: Sequence[int]) -> Self:
        if len(rows) == len(self):
            return self
        return replace(
            self,
            index=self.index.pick(rows),
            blobs=[self.blobs[row] for row in rows],
            keys=[self.keys[row] for row in rows],
            signatures=None if self.signatures is None else self.signatures[rows],
        )

    @cached_property
    def examples(self) -> Examples:
        return self.index.examples(
            self.load,
            known_keys=self.keys,
            known_signatures=self.signatures,
            stack=self._stack() if self.stackable else None,
            features=self.features,
        )

    def load(self, row: int, color: bool) -> Raster:
        span = partial(self.store.get_span, self.blobs[row])
        return self.index.load(row, color, span, self.features)

    def _stack(self) -> Array | None:
        index = self.index
        shape, dtype = index.shapes[0], index.dtypes[0]
        alike = index.shapes.count(shape) == index.dtypes.count(dtype) == len(self)
        alike &= index.levels.count(index.levels[0]) == len(self)
        size = len(self) * math.prod(shape) * np.dtype(dtype).itemsize
        if not alike or None in index.frames or size > _LARGEST_STACK:
            return None
        frames, runs, start = np.array(index.frames), [], 0
        for piece, items in groupby(zip(self.blobs, index.offsets, index.sizes, strict=True)):
            end = start + len(list(items))
            runs.append(read_stack(self.store.get_span(*piece))[frames[start:end]])
            start = end
        return np.concatenate(runs)


def signatures_of(packs: Sequence[Pack]) -> Array:
    """All zero for the items that have none."""
    return np.concatenate([split_signatures(p.signatures or b"", p.counts["items"]) for p in packs])
