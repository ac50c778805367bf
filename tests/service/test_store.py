import sqlite3
from contextlib import closing

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import select

from fernery.errors import FerneryError, UnavailableError
from fernery.paths import shipped_folder
from fernery.service.setup import migrate
from fernery.store import schema
from fernery.store.failures import BlobGoneError
from fernery.store.storage import Storage
from fernery.store.tables import Process
from tests.faults.processes import eventually
from tests.service.helpers import opened, query, settings_in, stored_blobs, two_classes, uploads


def test_the_migrations_make_the_tables_of_the_code(service):
    with service._storage.write() as session:
        config = Config(attributes={"connection": session.connection()})
        config.set_main_option("script_location", str(shipped_folder("migrations")))
        command.check(config)
    revisions = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    assert revisions[::-1] == list(schema.REVISIONS)


def test_a_newer_format_is_refused_untouched(settings):
    with closing(sqlite3.connect(settings.data_dir / "fernery.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")

    def contents():
        return {path: path.read_bytes() for path in settings.data_dir.iterdir()}

    before = contents()
    with pytest.raises(FerneryError, match="upgrade Fernery"):
        migrate(settings)
    assert contents() == before


def test_a_wrong_place_gets_one_clear_line(tmp_path):
    (tmp_path / "fernery.db").write_text("Not a database, though long enough to have a header.")
    with pytest.raises(FerneryError, match="Cannot write to the data folder"):
        migrate(settings_in(tmp_path / "fernery.db" / "below"))
    with pytest.raises(FerneryError, match="not a database"):
        migrate(settings_in(tmp_path))
    with pytest.raises(FerneryError, match="FERNERY_DATABASE_URL"):
        migrate(settings_in(tmp_path, database_url="nonsense"))


def test_a_silent_process_loses_its_drafts_and_cannot_commit_them(settings):
    silent = Storage(settings)
    with closing(silent.database), silent.draft() as draft:
        with silent.write() as session:
            session.add(Process(id=silent.process_id, takes_jobs=True, beats=1))
        key = draft.put(b"half an upload")

        with opened(settings.model_copy(update={"heartbeat_timeout": 0.2})):
            eventually(lambda: not stored_blobs(settings))
        assert query(settings, select(Process.id)) == []
        with pytest.raises(BlobGoneError), silent.write() as session:
            draft.give(session, "data_1", [key])


def test_a_blob_store_that_comes_back_needs_no_restart(service, settings):
    blobs = settings.data_dir / "blobs"
    blobs.rmdir()
    blobs.write_text("in the way")
    with pytest.raises(UnavailableError, match="blob store"):
        service.datasets.create("d", uploads(two_classes()))
    assert not service.health().ready

    blobs.unlink()
    blobs.mkdir()
    assert service.health().ready
    assert service.datasets.create("d", uploads(two_classes())).items == 6
