"""Descriptors and classifiers by name. A model's file is a blob, and its summary a row."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import ClassVar, Generic

from pydantic import ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from fernery.errors import ConflictError, InvalidInputError, NotFoundError
from fernery.images.levels import Levels
from fernery.learning import shipped
from fernery.learning.classify import Classifier
from fernery.learning.descriptor import Descriptor
from fernery.limits import check_model_bytes
from fernery.service.idempotency import remember, replay
from fernery.service.lifecycle import is_active
from fernery.service.lookup import find, page, rows_after
from fernery.service.model_cache import TRUSTED_SECONDS, Loaded, ModelCache, Served
from fernery.service.records import (
    ClassifierRecord,
    DescriptorRecord,
    Idempotency,
    Page,
    Record,
    check_name,
)
from fernery.store import holds
from fernery.store.failures import retried_on_change
from fernery.store.storage import Draft, Storage
from fernery.store.tables import Job, Json, Model, Process, new_id, now

_PARSED_BYTES = 1 << 16
"""What the smallest model takes in memory, whatever the size of its file."""


class Registry(ABC, Generic[Loaded, Record]):
    kind: ClassVar[str]
    record_type: type[Record]

    @staticmethod
    @abstractmethod
    def parse(data: bytes) -> Loaded: ...

    @staticmethod
    @abstractmethod
    def serialize(model: Loaded) -> bytes: ...

    @staticmethod
    @abstractmethod
    def summarise(model: Loaded) -> Json: ...

    @staticmethod
    def for_serving(model: Loaded) -> Loaded:
        return model

    @staticmethod
    def shipped() -> Mapping[str, Callable[[], Loaded]]:
        """The read-only models of every registry, each loaded when first needed."""
        return {}

    def __init__(self, storage: Storage, cache_bytes: int = 0) -> None:
        self._storage = storage
        self._shipped = self.shipped()
        self._cache = ModelCache(self._look_up, self._fetch, cache_bytes)

    def cached(self, ref: str) -> Served[Loaded] | None:
        """The model with its id, if the database need not be asked."""
        return Served(ref, load()) if (load := self._shipped.get(ref)) else self._cache.peek(ref)

    @retried_on_change
    def serve(self, ref: str) -> Served[Loaded]:
        return self.cached(ref) or self._cache.load(ref)

    def load(self, ref: str) -> Loaded:
        return self.serve(ref).model

    def get(self, ref: str) -> Record:
        if load := self._shipped.get(ref):
            return self.record_type(id=ref, name=ref, read_only=True, **self.summarise(load()))
        return self._record(self._row(ref))

    def list(self, cursor: str | None = None, limit: int = 100) -> Page[Record]:
        """Those shipped, then the stored ones from the oldest."""
        names = [*self._shipped]
        if cursor in names:
            names, cursor = names[names.index(cursor) + 1 :], None
        elif cursor:
            names = []
        with self._storage.read() as session:
            ours = select(Model).where(Model.kind == self.kind)
            rows = rows_after(session, Model, ours, cursor, limit)
        return page([*map(self.get, names[: limit + 1]), *map(self._record, rows)], limit)

    def delete(self, ref: str) -> None:
        if ref in self._shipped:
            raise ConflictError(f"{ref!r} is shipped, and cannot be deleted.", code="read_only")
        with self._storage.freeing() as session:
            row = find(session, Model, ref, self.kind)
            holds.release(session, row.id)
            session.delete(row)
            others = Process.id != self._storage.process_id, ~Process.takes_jobs
            cached_elsewhere = session.scalar(select(Process.id).where(*others).limit(1))
        self._cache.forget(row.blob)
        if cached_elsewhere:  # once this returns, no API may answer with it
            time.sleep(TRUSTED_SECONDS)

    @retried_on_change
    def export(self, ref: str) -> bytes:
        if load := self._shipped.get(ref):
            return self.serialize(load())
        return self._storage.blobs.get(self._row(ref).blob)

    def import_(self, name: str, data: bytes, once: Idempotency | None = None) -> Record:
        check_name(name)
        model = self.parse(data)
        with self._storage.draft() as draft:
            row = self.prepare(draft, name, model, {})
            with self._storage.write() as session:
                if first_answer := replay(session, once, self.record_type):
                    return first_answer
                self.require_free(session, name)
                return remember(session, once, self.insert(session, draft, row))

    def require_free(self, session: Session, name: str) -> None:
        stored = select(Model.id).where(Model.kind == self.kind, Model.name == name)
        if name in self._shipped or session.scalar(stored):
            raise ConflictError(f"There is a {self.kind} {name!r} already.", code="name_taken")
        if job := self._job_making(session, name):
            raise ConflictError(f"Job {job} is making a {self.kind} {name!r}.", code="name_taken")

    def prepare(
        self, draft: Draft, name: str, model: Loaded, facts: Json, seen: Iterable[str] = ()
    ) -> Model:
        """Write the file, and return the row that `insert` makes visible."""
        row = Model(
            id=new_id(self.kind[:4]),
            kind=self.kind,
            name=name,
            summary=self.summarise(model) | facts,
            seen=bytes.fromhex("".join(seen)),
            created_at=now(),
        )
        try:
            self._record(row)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"The model file's info.{fault['loc'][0]} is malformed: {fault['msg']}."
            raise InvalidInputError(message, code="invalid_model") from None
        data = self.serialize(model)
        check_model_bytes(len(data), "Use fewer cells, codes or images.")
        row.blob = draft.put(data)
        return row

    def insert(self, session: Session, draft: Draft, row: Model) -> Record:
        draft.give(session, row.id, [row.blob])
        session.add(row)
        return self._record(row)

    def _row(self, ref: str) -> Model:
        with self._storage.read() as session:
            try:
                return find(session, Model, ref, self.kind)
            except NotFoundError:
                if ref.isprintable() and (job := self._job_making(session, ref)):
                    raise NotFoundError(f"{ref!r} is not ready: wait for job {job}.") from None
                raise

    def _look_up(self, ref: str) -> tuple[str, str]:
        row = self._row(ref)
        return row.id, row.blob

    def _job_making(self, session: Session, name: str) -> str | None:
        making = select(Job.id).where(is_active, Job.kind == self.kind, Job.name == name)
        return session.scalar(making)

    def _fetch(self, blob: str) -> tuple[Loaded, int]:
        data = self._storage.blobs.get(blob)
        return self.for_serving(self.parse(data)), len(data) + _PARSED_BYTES

    def _record(self, row: Model) -> Record:
        return self.record_type(id=row.id, name=row.name, created_at=row.created_at, **row.summary)


def _stated(levels: Levels | None) -> Json | None:
    return levels.model_dump(exclude={"recorded"}) if levels and levels.recorded else None


def _among(info: Json, *names: str) -> Json:
    return {name: info.get(name) for name in names}


class Descriptors(Registry[Descriptor, DescriptorRecord]):
    kind = "descriptor"
    record_type = DescriptorRecord

    @staticmethod
    def parse(data: bytes) -> Descriptor:
        return Descriptor.from_json(data)

    @staticmethod
    def serialize(model: Descriptor) -> bytes:
        return model.to_json()

    @staticmethod
    def summarise(model: Descriptor) -> Json:
        return {
            "members": len(model.members),
            "bins": model.bins,
            "color": model.color,
            "levels": _stated(model.levels),
            **_among(model.info, "spec", "data", "usage"),
        }

    @staticmethod
    def shipped() -> Mapping[str, Callable[[], Descriptor]]:
        return {name: cache(partial(shipped.load, name)) for name in shipped.shipped_names()}


class Classifiers(Registry[Classifier, ClassifierRecord]):
    kind = "classifier"
    record_type = ClassifierRecord

    @staticmethod
    def parse(data: bytes) -> Classifier:
        return Classifier.from_bytes(data)

    @staticmethod
    def serialize(model: Classifier) -> bytes:
        return model.to_bytes()

    @staticmethod
    def for_serving(model: Classifier) -> Classifier:
        """Over HTTP a label is always text."""
        return model.with_labels(model.names)

    @staticmethod
    def summarise(model: Classifier) -> Json:
        known = _among(model.with_labels(model.names).info, "method", "choice", "accuracy", "data")
        levels = _stated(model.extractor.levels)
        return {"classes": model.names, "color": model.color, "levels": levels, **known}
