"""The registry's tables. A change here needs a migration."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, ForeignKey, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from sqlalchemy.types import TypeDecorator

Json = dict[str, Any]


def new_id(prefix: str) -> str:
    """Ids sort by age, so the last one of a page is the cursor to the next."""
    return f"{prefix}_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}"


def now() -> datetime:
    return datetime.now(UTC)


class UtcTime(TypeDecorator[datetime]):
    """Stored without a zone, since SQLite has none."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Base(DeclarativeBase):
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        Json: JSON(none_as_null=True),
        datetime: UtcTime,
        int: BigInteger,
    }


class Blob(Base):
    """Listed before it is written and until it is erased, so that none is ever lost track of."""

    __tablename__ = "blobs"

    key: Mapped[str] = mapped_column(primary_key=True)


class Hold(Base):
    """A dataset, model, job or process needs this blob."""

    __tablename__ = "holds"

    holder: Mapped[str] = mapped_column(primary_key=True)
    blob: Mapped[str] = mapped_column(ForeignKey(Blob.key), primary_key=True, index=True)


class Pack(Base):
    """Items whose files lie end to end in one blob. It never changes."""

    __tablename__ = "packs"

    blob: Mapped[str] = mapped_column(ForeignKey(Blob.key, ondelete="CASCADE"), primary_key=True)
    first_item: Mapped[int]
    last_item: Mapped[int]
    size: Mapped[int]
    counts: Mapped[Json]
    keys: Mapped[bytes] = mapped_column(deferred=True)
    index: Mapped[bytes] = mapped_column(deferred=True)
    signatures: Mapped[bytes | None] = mapped_column(deferred=True)
    """To find copies by. A pack of format 1 has None, and one of patches has no bytes."""


class Dataset(Base):
    """Its items are those of the packs that it holds."""

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    kind: Mapped[str]
    size: Mapped[int]
    counts: Mapped[Json]
    latest_upload: Mapped[Json]
    next_item: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)


class Model(Base):
    """A descriptor or a classifier."""

    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("kind", "name"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str]
    blob: Mapped[str]
    summary: Mapped[Json]
    seen: Mapped[bytes] = mapped_column(deferred=True)
    """The pixel keys of the images that it learned from."""
    created_at: Mapped[datetime] = mapped_column(default=now)


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    name: Mapped[str | None]
    """Of the model that it makes: reserved until the job ends."""
    request: Mapped[Json]
    request_id: Mapped[str | None]
    inputs: Mapped[Json] = mapped_column(deferred=True)
    parts: Mapped[int]
    status: Mapped[str] = mapped_column(default="queued", index=True)
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str] = mapped_column(default="waiting for a worker")
    result: Mapped[Json | None]
    error: Mapped[Json | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]


class Part(Base):
    """A finished piece of a job, which a restart need not do again."""

    __tablename__ = "parts"

    job: Mapped[str] = mapped_column(ForeignKey(Job.id, ondelete="CASCADE"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    blob: Mapped[str]


class Reply(Base):
    """The first answer to a request with an idempotency key."""

    __tablename__ = "replies"

    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    record: Mapped[Json]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class Process(Base):
    """A live API, worker or copy. Others watch `beats` rise, so no two clocks need agree."""

    __tablename__ = "processes"

    id: Mapped[str] = mapped_column(primary_key=True)
    takes_jobs: Mapped[bool]
    beats: Mapped[int]
