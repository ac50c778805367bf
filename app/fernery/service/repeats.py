"""Which items of an upload repeat an earlier one, new or stored."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
from sqlalchemy.orm import undefer

from fernery.engine.arrays import Array
from fernery.images.copies import find_copies
from fernery.service.packs import Index, packs_of, split_keys
from fernery.service.snapshots import signatures_of
from fernery.store.failures import BlobGoneError, retried_on_change
from fernery.store.storage import Storage
from fernery.store.tables import Json, Pack

_LISTED = 1000


@retried_on_change
def repeats_among(storage: Storage, dataset_id: str, new: Sequence[Pack]) -> Json:
    with storage.read() as session:
        needed = packs_of(dataset_id).options(undefer(Pack.keys), undefer(Pack.signatures))
        stored = session.scalars(needed).all()
    packs = [*stored, *new]
    starts = np.cumsum([0, *(pack.counts["items"] for pack in packs)])
    keys, first_new = split_keys(b"".join(pack.keys for pack in packs)), int(starts[len(stored)])

    @cache
    def index_of(number: int) -> Index:
        """Loaded only for the packs that hold a repeat."""
        if number >= len(stored):
            return Index.from_bytes(packs[number].index)
        with storage.read() as session:
            if (pack := session.get(Pack, packs[number].blob)) is None:
                raise BlobGoneError(packs[number].blob)
            return Index.from_bytes(pack.index)

    def locate(item: int) -> tuple[int, int]:
        number = int(starts.searchsorted(item, "right")) - 1
        return number, int(item - starts[number])

    def read(item: int) -> Array:
        number, row = locate(item)
        span = partial(storage.blobs.get_span, packs[number].blob)
        return index_of(number).load(row, False, span).pixels

    def name(item: int) -> str:
        number, row = locate(item)
        return index_of(number).names[row]

    signed = any(pack.signatures for pack in new)
    firsts = find_copies(keys, signatures_of(packs) if signed else None, read, first_new).near
    repeats = first_new + np.flatnonzero(firsts[first_new:] != np.arange(first_new, len(keys)))
    listed = [
        {
            "file": name(item),
            "same_as": name(firsts[item]),
            "exact": keys[item] == keys[firsts[item]],
        }
        for item in repeats[:_LISTED].tolist()
    ]
    return {"repeats": listed, "repeat_count": len(repeats)}
