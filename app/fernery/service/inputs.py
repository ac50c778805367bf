"""What a job reads, as it was when the job was submitted."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Self, TypeVar, cast

from pydantic import BaseModel
from sqlalchemy.orm import undefer

from fernery.errors import InvalidInputError
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.seen import Seen
from fernery.service.lookup import find
from fernery.service.packs import packs_of, split_keys
from fernery.service.registry import Descriptors
from fernery.service.snapshots import Snapshot
from fernery.store.failures import BlobGoneError
from fernery.store.storage import Storage
from fernery.store.tables import Dataset, Json, Model

Made = TypeVar("Made")


class _DatasetPin(BaseModel):
    id: str
    name: str
    features: bool
    packs: list[str]


class _DescriptorPin(BaseModel):
    blob: str
    saw_inputs: bool | None
    """By the registry's own list, for a file that has none. An import has no such list."""


class Pins(BaseModel):
    """The blobs behind each name in a request. The job holds them until it ends."""

    datasets: dict[str, _DatasetPin] = {}
    descriptors: dict[str, _DescriptorPin] = {}
    cost: float | None = None
    """Of the job, in rough CPU seconds."""

    @property
    def blobs(self) -> Collection[str]:
        packs = {pack for dataset in self.datasets.values() for pack in dataset.packs}
        return packs | {descriptor.blob for descriptor in self.descriptors.values()}

    def moved(self, renamed: Mapping[str, str]) -> Self:
        """The same pins in a copy of the registry, where blobs have other keys."""
        pins = self.model_copy(deep=True)
        for dataset in pins.datasets.values():
            dataset.packs = [renamed[pack] for pack in dataset.packs]
        for descriptor in pins.descriptors.values():
            descriptor.blob = renamed[descriptor.blob]
        return pins


class Inputs:
    """A name is pinned when it is first used, which is while its request is being planned."""

    def __init__(self, storage: Storage, job_id: str | None = None, pins: Pins | None = None):
        self.pins = pins or Pins()
        self._storage = storage
        self._job_id = job_id
        self._snapshots: dict[str, Snapshot] = {}
        self._made: dict[Hashable, object] = {}

    def dataset(self, ref: str) -> Snapshot:
        if ref not in self._snapshots:
            self._snapshots[ref] = self._take_snapshot(ref)
        return self._snapshots[ref]

    def training_set(self, ref: str, *, labelled: bool, testing_too: bool = False) -> Examples:
        """Not the items of a test split, and with `labelled` only those that have a label."""

        def pick() -> Examples:
            snapshot = self.dataset(ref)
            return snapshot.pick(snapshot.index.rows_to_learn_from(labelled, testing_too)).examples

        return self.once((ref, labelled, testing_too), pick)

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """For what several parts of a job need."""
        if key not in self._made:
            self._made[key] = make()
        return cast(Made, self._made[key])

    def training_facts(self, ref: str, used: Examples) -> Json:
        pin = self.pins.datasets[ref]
        left_out = len(self.dataset(ref)) - len(used)
        return {
            "dataset": pin.name,
            "dataset_id": pin.id,
            "fingerprint": used.fingerprint,
            "left_out": left_out,
        }

    def descriptor(self, ref: str) -> Descriptor:
        """Ask for the datasets first: it then knows whether it has learned from any of them."""
        return self.once(("descriptor", ref), lambda: self._load_descriptor(ref))

    def _load_descriptor(self, ref: str) -> Descriptor:
        if load := Descriptors.shipped().get(ref):
            return load()
        pin = self._pin(ref)
        descriptor = Descriptors.parse(self._storage.blobs.get(pin.blob))
        if descriptor.seen or pin.saw_inputs is None:
            return descriptor
        keys = [key for data in self._snapshots.values() for key in data.keys if pin.saw_inputs]
        return Descriptor(
            descriptor.members, descriptor.info, descriptor.levels, Seen.of_keys(keys)
        )

    def _take_snapshot(self, ref: str) -> Snapshot:
        with self._storage.read() as session:
            if pin := self.pins.datasets.get(ref):
                held = session.scalars(packs_of(self._job_id or "").options(undefer("*")))
                by_blob = {pack.blob: pack for pack in held}
                if gone := set(pin.packs) - set(by_blob):
                    raise BlobGoneError(min(gone))
                packs = [by_blob[blob] for blob in pin.packs]
            else:
                row = find(session, Dataset, ref)
                packs = [*session.scalars(packs_of(row.id).options(undefer("*")))]
                if not packs:
                    raise InvalidInputError(f"The dataset {ref!r} is empty.", code="empty_dataset")
                pin = self.pins.datasets[ref] = _DatasetPin(
                    id=row.id,
                    name=row.name,
                    features=row.kind == "features",
                    packs=[pack.blob for pack in packs],
                )
        return Snapshot.of(self._storage.blobs, packs, pin.features, stackable=bool(self._job_id))

    def _pin(self, ref: str) -> _DescriptorPin:
        if ref not in self.pins.descriptors:
            with self._storage.read() as session:
                row = find(session, Model, ref, Descriptors.kind)
                seen = set(split_keys(row.seen))
            saw = any(not seen.isdisjoint(data.keys) for data in self._snapshots.values())
            self.pins.descriptors[ref] = _DescriptorPin(
                blob=row.blob, saw_inputs=saw if seen else None
            )
        return self.pins.descriptors[ref]
