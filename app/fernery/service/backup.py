"""Copying a registry with its blobs while it serves: a backup, a restore or a move."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import Table, insert, select
from sqlalchemy.orm import Session

from fernery.errors import ConflictError, NotFoundError
from fernery.learning.progress import Progress, silent
from fernery.service.inputs import Pins
from fernery.service.lifecycle import is_active
from fernery.service.queue import Queue
from fernery.service.records import CopyReport
from fernery.service.setup import migrate
from fernery.settings import Settings
from fernery.store import holds
from fernery.store.database import database_url
from fernery.store.presence import Presence
from fernery.store.storage import PROCESS_PREFIX, Storage
from fernery.store.tables import Base, Blob, Dataset, Hold, Job, Model, Process

_Rows = dict[str, list[dict[str, Any]]]
"""By the name of their table, in an order that the foreign keys allow."""


def copy_registry(source: Settings, target: Settings, progress: Progress = silent) -> CopyReport:
    """The registry as it is at one moment appears in the empty target, all at once or not at all.

    Blobs get new keys, so that the two never erase each other's, even in one bucket.
    """
    url = database_url(source)
    if url.drivername == "sqlite" and not Path(url.database or "").is_file():
        raise NotFoundError(f"There is no registry at {url.database}.")
    with _opened(source) as origin, _opened(target) as copy, copy.draft() as draft:
        with copy.read() as session:
            _require_empty(session)
        rows, keys = _snapshot(origin)
        renamed, size = {}, 0
        for done, key in enumerate(keys):
            progress(done / len(keys), "copying blobs")
            data = origin.blobs.get(key)
            renamed[key] = draft.put(data)
            size += len(data)
        with copy.write() as session:
            _require_empty(session)
            for hold in rows.pop(Hold.__tablename__):
                draft.give(session, hold["holder"], [renamed[hold["blob"]]])
            _insert(session, rows, renamed)
            _queue_unfinished(session, Queue(copy.database))
    kinds = [row["kind"] for row in rows[Model.__tablename__]]
    return CopyReport(
        datasets=len(rows[Dataset.__tablename__]),
        descriptors=kinds.count("descriptor"),
        classifiers=kinds.count("classifier"),
        jobs=len(rows[Job.__tablename__]),
        blobs=len(keys),
        bytes=size,
    )


@contextmanager
def _opened(settings: Settings) -> Iterator[Storage]:
    migrate(settings)
    storage = Storage(settings)
    with closing(storage.database), Presence(storage, settings, reserving=False):
        yield storage


def _copied_tables() -> list[Table]:
    """The target lists its own blobs and processes."""
    own = Blob.__tablename__, Process.__tablename__
    return [table for table in Base.metadata.sorted_tables if table.name not in own]


def _require_empty(session: Session) -> None:
    ids = [table.c.id for table in _copied_tables() if "id" in table.c]
    if any(session.scalar(select(id).limit(1)) for id in ids):
        raise ConflictError("The target registry is not empty. Copy into a new one.")


def _snapshot(origin: Storage) -> tuple[_Rows, list[str]]:
    """Every row, and every blob that they name, held against deletion until this process ends."""
    with origin.write() as session:
        rows = {table.name: _lasting_rows(session, table) for table in _copied_tables()}
        keys = sorted({row["blob"] for row in rows[Hold.__tablename__]})
        holds.hold(session, origin.process_id, keys)
    return rows, keys


def _lasting_rows(session: Session, table: Table) -> list[dict[str, Any]]:
    """Leaves out the rows about blobs that are still being uploaded, or are about to be erased."""
    has_owner = ~Hold.holder.startswith(PROCESS_PREFIX)
    query = select(table)
    if table.name == Hold.__tablename__:
        query = query.where(has_owner)
    elif "blob" in table.c:
        query = query.where(table.c.blob.in_(select(Hold.blob).where(has_owner)))
    return [dict(row) for row in session.execute(query).mappings()]


def _insert(session: Session, rows: _Rows, renamed: dict[str, str]) -> None:
    for job in rows[Job.__tablename__]:
        job["inputs"] = Pins.model_validate(job["inputs"]).moved(renamed).model_dump()
    for name, contents in rows.items():
        for row in contents:
            if "blob" in row:
                row["blob"] = renamed[row["blob"]]
        if contents:
            session.execute(insert(Base.metadata.tables[name]), contents)


def _queue_unfinished(session: Session, queue: Queue) -> None:
    for job in session.scalars(select(Job).where(is_active)).all():
        job.status, job.stage = "queued", "waiting for a worker"
        queue.add_job(session, job.id, range(job.parts))
