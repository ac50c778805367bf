"""Making a data folder and a database ready for use."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from sqlalchemy.exc import DatabaseError

from fernery.errors import FerneryError, UnavailableError
from fernery.service import queue
from fernery.settings import Settings
from fernery.store import schema
from fernery.store.database import Database, database_failures
from fernery.store.failures import cause_of
from fernery.store.postgres import migration_lock


def migrate(settings: Settings) -> None:
    """Safe to repeat, and to run in several processes at once."""
    folder = settings.data_dir
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            pass
    except OSError as error:
        raise FerneryError(
            f"Cannot write to the data folder {folder}: {error.strerror}. "
            "Choose another with --data-dir or FERNERY_DATA_DIR."
        ) from None
    with _alone_in(folder), closing(Database(settings)) as database:
        database.reserve.release_if_full()  # a service that cannot start cannot delete anything
        try:
            schema.upgrade(database)
            alone = nullcontext() if database.is_sqlite else migration_lock(database.engine)
            with database_failures(), alone:
                queue.create_tables(database)
        except (UnavailableError, DatabaseError) as error:
            where = database.url.set(query={})  # its text hides the password
            raise UnavailableError(
                f"Cannot use the database {where}: {cause_of(error.__cause__)}"
            ) from None


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """SQLite does not wait its turn to set up a new file, as it does to write."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
