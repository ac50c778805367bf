"""What a job reads, as it was when the job was submitted."""

from collections.abc import Collection, Mapping
from typing import Self

from pydantic import BaseModel
from sqlalchemy.orm import undefer

from fernery.errors import InvalidInputError
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.service.lookup import find
from fernery.service.packs import packs_of, split_keys
from fernery.service.registry import Descriptors
from fernery.service.snapshots import Snapshot
from fernery.store.failures import BlobGoneError
from fernery.store.storage import Storage
from fernery.store.tables import Dataset, Json, Model


class _DatasetPin(BaseModel):
    id: str
    name: str
    features: bool
    packs: list[str]


class _DescriptorPin(BaseModel):
    blob: str
    saw_inputs: bool


class Pins(BaseModel):
    """The blobs behind each name in a request. The job holds them until it ends."""

    datasets: dict[str, _DatasetPin] = {}
    descriptors: dict[str, _DescriptorPin] = {}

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
        self._descriptors: dict[str, Descriptor] = {}

    def dataset(self, ref: str) -> Snapshot:
        if ref not in self._snapshots:
            self._snapshots[ref] = self._take_snapshot(ref)
        return self._snapshots[ref]

    def training_set(self, ref: str, *, labelled: bool) -> Examples:
        """Never the items of a test split, and with `labelled` only those that have a label."""
        snapshot = self.dataset(ref).for_training
        return (snapshot.labelled if labelled else snapshot).examples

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
        if ref not in self._descriptors:
            load = Descriptors.shipped().get(ref)
            blobs = self._storage.blobs
            self._descriptors[ref] = (
                load() if load else Descriptors.parse(blobs.get(self._pin(ref).blob))
            )
        return self._descriptors[ref]

    def saw_inputs(self, ref: str) -> bool:
        """Whether a descriptor learned from any image of the datasets asked for so far."""
        return ref not in Descriptors.shipped() and self._pin(ref).saw_inputs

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
            # An imported descriptor comes with no keys, but may name its data.
            named = row.summary["spec"] and (row.summary["data"] or {}).get("fingerprint")
            saw = any(
                not seen.isdisjoint(data.keys)
                or (named and not seen and named == data.examples.fingerprint)
                for data in self._snapshots.values()
            )
            self.pins.descriptors[ref] = _DescriptorPin(blob=row.blob, saw_inputs=saw)
        return self.pins.descriptors[ref]
