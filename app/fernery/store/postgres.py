"""Connections to PostgreSQL that behave the same under any server defaults, and through PgBouncer.

A pooler may give each transaction another connection to the server, so nothing is set for longer
than a transaction. DBOS makes engines of its own from our URL, so the URL names a SQLAlchemy
plugin that sets all of them up.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, CreateEnginePlugin, Engine, event, func, select
from sqlalchemy.dialects import plugins

_PLUGIN = "fernery"
_IDLE_LIMIT = "SET LOCAL idle_in_transaction_session_timeout ="
_MIGRATION_LOCK = int.from_bytes(b"migrate")
_TIMEOUTS = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}


def postgres_url(url: URL) -> URL:
    # Without the encoding, a database in SQL_ASCII would give its text as bytes.
    query = {**_TIMEOUTS, **url.query, "client_encoding": "utf8", "plugin": _PLUGIN}
    return url.set(drivername="postgresql+psycopg", query=query)


@contextmanager
def migration_lock(engine: Engine) -> Iterator[None]:
    """For DBOS's migrations, whose own lock belongs to a connection that a pooler shares.

    They build indexes concurrently, which waits for every snapshot. So this polls, since a waiting
    query has a snapshot, and its last statement is one that takes none.
    """
    while True:
        with engine.begin() as connection:
            if connection.scalar(select(func.pg_try_advisory_xact_lock(_MIGRATION_LOCK))):
                connection.exec_driver_sql(f"{_IDLE_LIMIT} '10min'")
                yield
                return
        time.sleep(0.05)


class EngineSetup(CreateEnginePlugin):
    def __init__(self, url: URL, kwargs: dict[str, Any]) -> None:
        # A writer that has waited for its turn must see what the one before it wrote.
        kwargs["isolation_level"] = "READ COMMITTED"
        # psycopg would prepare a frequent statement on one connection, and run it on another.
        kwargs["connect_args"] = {**kwargs.get("connect_args", {}), "prepare_threshold": None}

    def update_url(self, url: URL) -> URL:
        return url

    def engine_created(self, engine: Engine) -> None:
        event.listen(engine, "begin", _limit_idling)


def _limit_idling(connection: Connection) -> None:
    """A frozen process must not keep its locks."""
    if connection.get_execution_options().get("isolation_level") != "AUTOCOMMIT":
        connection.exec_driver_sql(f"{_IDLE_LIMIT} '30s'")


plugins.register(_PLUGIN, __name__, EngineSetup.__name__)
