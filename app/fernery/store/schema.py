"""Bringing a database to the present format."""

from sqlalchemy import Connection, inspect, text

from fernery.errors import FerneryError
from fernery.paths import shipped_folder
from fernery.store.database import Database, database_failures

REVISIONS = ("0001", "0002")
"""Those in migrations/, oldest first. Listed so that an ordinary start need not import Alembic."""


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def upgrade(database: Database) -> None:
    """Apply the migrations, all or none. A newer format is refused before anything is written."""
    with database.read() as session:
        revision = _revision(session.connection())
    if revision == REVISIONS[-1]:
        return
    if revision not in (None, *REVISIONS):
        raise FerneryError(
            f"The registry has format {revision}, but this Fernery knows only up to "
            f"{REVISIONS[-1]}. Nothing was changed: upgrade Fernery.",
            code="newer_format",
        )
    from alembic import command
    from alembic.config import Config

    if database.is_sqlite:
        with database_failures(), database.engine.connect() as connection:
            connection.execute(text("PRAGMA auto_vacuum=FULL"))  # only an empty file takes this
            connection.execute(text("PRAGMA journal_mode=WAL"))
    with database.write() as session:
        config = Config(attributes={"connection": session.connection()})
        config.set_main_option(
            "script_location", str(shipped_folder("migrations")).replace("%", "%%")
        )
        command.upgrade(config, "head")
