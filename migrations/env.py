"""Runs migrations in the service's transaction or, from the `alembic` command, in a new one."""

from alembic import context
from sqlalchemy import Connection

from fernery.settings import Settings
from fernery.store.database import Database
from fernery.store.tables import Base


def is_ours(name: str | None, kind: str, parents: object) -> bool:
    """DBOS keeps its tables in the same SQLite file, and migrates them itself."""
    return kind != "table" or name in Base.metadata.tables


def run(connection: Connection) -> None:
    context.configure(
        connection, target_metadata=Base.metadata, include_name=is_ours, render_as_batch=True
    )
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with Database(Settings()).write() as session:
        run(session.connection())
