"""Transactions that mean the same on SQLite and PostgreSQL.

A reader sees one moment. Writers take turns, so a check and the write that relies on it cannot be
parted. That costs little, because a write only ever moves a few rows: blobs are written before it.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import pydantic_core
from sqlalchemy import URL, create_engine, event, exc, make_url, text
from sqlalchemy.orm import Session

from fernery.errors import InvalidInputError
from fernery.settings import Settings
from fernery.store.failures import failing_as
from fernery.store.postgres import postgres_url
from fernery.store.reserve import Reserve

_WRITERS_LOCK = int.from_bytes(b"fernery")
_SQLITE_PRAGMAS = (
    "busy_timeout=30000",
    "foreign_keys=ON",
    "synchronous=FULL",  # a 2xx means stored
    "journal_size_limit=1048576",
)


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.absolute() / "fernery.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (exc.ArgumentError, ValueError):
        url = URL.create("unreadable")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return postgres_url(url)
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidInputError(
        "FERNERY_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
    )


def database_failures() -> AbstractContextManager[None]:
    return failing_as("database", exc.OperationalError, exc.InternalError, exc.TimeoutError)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # the driver's own BEGIN comes too late, and loses updates
    for pragma in _SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = database_url(settings)
        self.is_sqlite = self.url.drivername == "sqlite"
        self.reserve = Reserve(self.url.database if self.is_sqlite else None)
        self.engine = create_engine(
            self.url,
            pool_pre_ping=not self.is_sqlite,
            hide_parameters=True,
            json_serializer=lambda value: pydantic_core.to_json(
                value, inf_nan_mode="null"
            ).decode(),
            json_deserializer=pydantic_core.from_json,
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _prepare_sqlite)

    def read(self) -> AbstractContextManager[Session]:
        postgres = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        return self._transaction("BEGIN" if self.is_sqlite else postgres)

    def write(self) -> AbstractContextManager[Session]:
        postgres = f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        return self._transaction("BEGIN IMMEDIATE" if self.is_sqlite else postgres)

    def shrink(self) -> None:
        """SQLite's file gives back freed pages only when its log is folded into it."""
        if self.is_sqlite:
            with database_failures(), self.engine.connect() as connection:
                connection.execute(text("PRAGMA wal_checkpoint(PASSIVE)"))

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _transaction(self, opening: str) -> Iterator[Session]:
        with database_failures(), Session(self.engine, expire_on_commit=False) as session:
            session.connection().exec_driver_sql(opening)
            yield session
            session.commit()
