"""Datasets: uploaded whole or not at all, and changed only by adding or replacing packs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from fernery.engine.arrays import Array
from fernery.errors import ConflictError, NotFoundError
from fernery.formats.datasets import read_dataset
from fernery.formats.uploads import Upload
from fernery.images.raster import AS_STORED, ReadOptions
from fernery.limits import Limits
from fernery.service.idempotency import remember, replay
from fernery.service.lookup import find, invalid_cursor, page, rows_after
from fernery.service.packs import Index, PackWriter, packs_of, without_item
from fernery.service.records import DatasetRecord, Idempotency, ItemRecord, Page, check_name
from fernery.service.repeats import repeats_among
from fernery.service.snapshots import Snapshot
from fernery.store import holds
from fernery.store.failures import BlobGoneError, retried_on_change
from fernery.store.storage import Storage
from fernery.store.tables import Dataset, Pack, new_id

_LARGEST_ID = 2**63 - 1


class Datasets:
    def __init__(self, storage: Storage, limits: Limits) -> None:
        self._storage = storage
        self._limits = limits

    def create(
        self,
        name: str,
        uploads: Iterable[Upload],
        *,
        label: str | None = None,
        features: bool = False,
        options: ReadOptions = AS_STORED,
        once: Idempotency | None = None,
    ) -> DatasetRecord:
        check_name(name)

        def new_dataset(session: Session) -> Dataset:
            if session.scalar(select(Dataset.id).where(Dataset.name == name)):
                raise ConflictError(f"There is a dataset {name!r} already.", code="name_taken")
            kind = "features" if features else "images"
            return Dataset(id=new_id("data"), name=name, kind=kind, counts={}, next_item=1)

        return self._ingest(new_dataset, uploads, label, options, once)

    def add(
        self,
        ref: str,
        uploads: Iterable[Upload],
        *,
        label: str | None = None,
        options: ReadOptions = AS_STORED,
        once: Idempotency | None = None,
    ) -> DatasetRecord:
        def same_dataset(session: Session) -> Dataset:
            nonlocal ref
            dataset = find(session, Dataset, ref)
            ref = dataset.id  # not another that takes its name during the upload
            return dataset

        return self._ingest(same_dataset, uploads, label, options, once)

    def get(self, ref: str) -> DatasetRecord:
        with self._storage.read() as session:
            return _record(find(session, Dataset, ref))

    def list(self, cursor: str | None = None, limit: int = 100) -> Page[DatasetRecord]:
        with self._storage.read() as session:
            rows = rows_after(session, Dataset, select(Dataset), cursor, limit)
        return page([_record(row) for row in rows], limit)

    def delete(self, ref: str) -> None:
        with self._storage.freeing() as session:
            dataset = find(session, Dataset, ref)
            holds.release(session, dataset.id)
            session.delete(dataset)

    def items(
        self, ref: str, cursor: str | None = None, limit: int = 100, label: str | None = None
    ) -> Page[ItemRecord]:
        if cursor and not (cursor.isdecimal() and len(cursor) < 19):
            raise invalid_cursor()
        with self._storage.read() as session:
            items = _items_after(session, find(session, Dataset, ref), int(cursor or 0), label)
            return page([*islice(items, limit + 1)], limit)

    def item(self, ref: str, item_id: int) -> ItemRecord:
        _, pack, index, row = self._locate(ref, item_id)
        return index.record(row, pack.first_item)

    @retried_on_change
    def read_item(self, ref: str, item_id: int) -> Array:
        dataset, pack, index, row = self._locate(ref, item_id)
        features = dataset.kind == "features"
        one = Snapshot(self._storage.blobs, features, index.pick([row]), [pack.blob], [""])
        return np.asarray(one.load(0, color=True).pixels)

    @retried_on_change
    def remove_item(self, ref: str, item_id: int) -> None:
        dataset, old, _, row = self._locate(ref, item_id)
        with self._storage.draft(freeing=True) as draft:
            new = without_item(draft, old, self._storage.blobs.get(old.blob), row)
            with self._storage.write() as session:
                if not session.scalar(packs_of(dataset.id).where(Pack.blob == old.blob)):
                    raise BlobGoneError(old.blob)
                holds.release(session, dataset.id, [old.blob])
                if new:
                    draft.give(session, dataset.id, [new.blob])
                    session.add(new)
                _recount(session, find(session, Dataset, dataset.id))

    def _ingest(
        self,
        target: Callable[[Session], Dataset],
        uploads: Iterable[Upload],
        label: str | None,
        options: ReadOptions,
        once: Idempotency | None,
    ) -> DatasetRecord:
        """`target` is asked first, to refuse early, and again in the transaction that stores."""
        with self._storage.read() as session:
            if first_answer := replay(session, once, DatasetRecord):
                return first_answer
            dataset = target(session)

        with self._storage.draft() as draft:
            writer = PackWriter(draft)
            contents = read_dataset(
                uploads,
                writer.keep,
                self._limits,
                label=label,
                features=dataset.kind == "features",
                known_labels=dataset.counts.get("classes", ()),
                options=options,
            )
            packs = writer.finish(contents.items)
            report = repeats_among(self._storage, dataset.id, packs)
            report["skipped"] = [{"file": s.file, "reason": s.reason} for s in contents.skipped]

            with self._storage.write() as session:
                if first_answer := replay(session, once, DatasetRecord):
                    return first_answer
                dataset = target(session)
                draft.give(session, dataset.id, [pack.blob for pack in packs])
                for pack in packs:
                    pack.first_item = dataset.next_item
                    pack.last_item += dataset.next_item
                    dataset.next_item = pack.last_item + 1
                session.add_all(packs)
                dataset.latest_upload = report
                _recount(session, dataset)
                return remember(session, once, _record(dataset))

    def _locate(self, ref: str, item_id: int) -> tuple[Dataset, Pack, Index, int]:
        with self._storage.read() as session:
            dataset = find(session, Dataset, ref)
            bounded = min(max(item_id, 0), _LARGEST_ID)
            around = packs_of(dataset.id).where(Pack.last_item >= bounded).limit(1)
            pack = session.scalar(around.options(undefer("*")))
        if pack:
            index = Index.from_bytes(pack.index)
            if item_id - pack.first_item in index.numbers:
                return dataset, pack, index, index.numbers.index(item_id - pack.first_item)
        raise NotFoundError(f"The dataset {dataset.name!r} has no item {item_id}.")


def _record(dataset: Dataset) -> DatasetRecord:
    return DatasetRecord(
        id=dataset.id,
        name=dataset.name,
        kind=dataset.kind,
        bytes=dataset.size,
        created_at=dataset.created_at,
        **dataset.counts,
        **dataset.latest_upload,
    )


def _recount(session: Session, dataset: Dataset) -> None:
    packs = session.execute(packs_of(dataset.id).with_only_columns(Pack.size, Pack.counts)).all()

    def total(column: str) -> dict[str, int]:
        summed = Counter[str]()
        for _, counts in packs:
            summed.update(counts[column])
        return dict(sorted(summed.items()))

    items, classes = sum(counts["items"] for _, counts in packs), total("classes")
    dataset.size = sum(size for size, _ in packs)
    dataset.counts = {
        "items": items,
        "classes": classes,
        "unlabelled": items - sum(classes.values()),
        "groups": len(total("groups")),
        "splits": total("splits"),
    }
    session.add(dataset)
    session.flush()


def _items_after(
    session: Session, dataset: Dataset, after: int, label: str | None
) -> Iterator[ItemRecord]:
    for pack in session.scalars(packs_of(dataset.id).where(Pack.last_item > after)).all():
        if label is None or label in pack.counts["classes"]:
            index = Index.from_bytes(pack.index)
            for row, number in enumerate(index.numbers):
                if pack.first_item + number > after and label in (None, index.labels[row]):
                    yield index.record(row, pack.first_item)
