"""A dataset's files lie end to end in blobs called packs, each with an index of its items.

So 200,000 patches take a few blobs and rows, and a list of packs is a snapshot: to remove an item,
its pack is replaced by a new one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import orjson
from sqlalchemy import Select, select

from fernery.formats.columns import Columns, join_signatures
from fernery.formats.datasets import Item
from fernery.images.copies import SIGNATURE
from fernery.service.records import ItemRecord
from fernery.store.storage import Draft
from fernery.store.tables import Hold, Json, Pack

KEY_BYTES = 16
_PACK_BYTES = 16 << 20


class Span(NamedTuple):
    """Where a file is: the pack's number within its upload, and the place in it."""

    pack: int
    offset: int
    size: int


@dataclass(frozen=True)
class Index(Columns):
    numbers: Sequence[int]
    """An item's id is its pack's `first_item` plus this."""

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        columns = {"levels": [None]} | orjson.loads(data)  # format 1 has none
        count = len(columns["numbers"])
        return cls(**{name: cells * (count // len(cells)) for name, cells in columns.items()})

    def to_bytes(self) -> bytes:
        """A column whose cells are all alike is stored as one cell."""
        columns = vars(self).items()
        return orjson.dumps({n: c[:1] if c.count(c[0]) == len(c) else c for n, c in columns})

    def counts(self) -> Json:
        def tally(cells: Sequence[str | None]) -> dict[str, int]:
            return {value: count for value, count in Counter(cells).items() if value is not None}

        return {
            "items": len(self.numbers),
            "classes": tally(self.labels),
            "groups": tally(self.groups),
            "splits": tally(self.splits),
        }

    def record(self, row: int, first_item: int) -> ItemRecord:
        return ItemRecord(
            id=first_item + self.numbers[row],
            file=self.names[row],
            label=self.labels[row],
            group=self.groups[row],
            split=self.splits[row],
            eyes=self.eyes[row],
            shape=list(self.shapes[row]),
            dtype=self.dtypes[row],
            levels=self.levels[row],
        )


def split_keys(keys: bytes) -> list[str]:
    return keys.hex(" ", KEY_BYTES).split()


def new_pack(
    blob: str,
    size: int,
    index: Index,
    keys: Iterable[str],
    signatures: bytes | None,
    first_item: int = 0,
) -> Pack:
    return Pack(
        blob=blob,
        first_item=first_item,
        last_item=first_item + index.numbers[-1],
        size=size,
        counts=index.counts(),
        keys=bytes.fromhex("".join(keys)),
        index=index.to_bytes(),
        signatures=signatures,
    )


def packs_of(dataset_id: str) -> Select[Pack]:
    held = select(Pack).join(Hold, Hold.blob == Pack.blob).where(Hold.holder == dataset_id)
    return held.order_by(Pack.first_item)


class PackWriter:
    """Stores an upload's files as they come, with one pack in memory at most."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._written: list[tuple[str, int]] = []
        self._files: list[bytes] = []
        self._size = 0

    def keep(self, data: bytes) -> Span:
        if self._size + len(data) > _PACK_BYTES:
            self._flush()
        span = Span(len(self._written), self._size, len(data))
        self._files.append(data)
        self._size += len(data)
        return span

    def finish(self, items: Sequence[Item[Span]]) -> list[Pack]:
        self._flush()
        contents: list[list[Item[Span]]] = [[] for _ in self._written]
        for item in items:
            contents[item.stored.pack].append(item)
        return [
            new_pack(
                blob,
                size,
                Index.of(held, numbers=list(range(len(held)))),
                (item.key for item in held),
                join_signatures(held),
            )
            for (blob, size), held in zip(self._written, contents, strict=True)
            if held
        ]

    def _flush(self) -> None:
        if self._files:
            self._written.append((self._draft.put(b"".join(self._files)), self._size))
            self._files, self._size = [], 0


def without_item(draft: Draft, pack: Pack, data: bytes, row: int) -> Pack | None:
    """A copy of a pack, less one item, and less its file unless other items share that."""
    index, keys = Index.from_bytes(pack.index), split_keys(pack.keys)
    start, size = index.offsets[row], index.sizes[row]
    rest = index.pick([other for other in range(len(keys)) if other != row])
    del keys[row]
    if not keys:
        return None
    if start not in rest.offsets:
        data = data[:start] + data[start + size :]
        moved = [offset - size if offset > start else offset for offset in rest.offsets]
        rest = replace(rest, offsets=moved)
    if signatures := pack.signatures:
        signatures = np.delete(np.frombuffer(signatures, SIGNATURE), row).tobytes()
    return new_pack(draft.put(data), len(data), rest, keys, signatures, pack.first_item)
