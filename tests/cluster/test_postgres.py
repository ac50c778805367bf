from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select, text

from fernery.service.setup import migrate
from fernery.store.database import Database
from fernery.store.tables import Process
from tests.service.helpers import settings_in

pytestmark = pytest.mark.cluster


@pytest.fixture(params=["cluster", "pooled"])
def database(request, tmp_path):
    places = request.getfixturevalue(request.param)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(migrate, [settings_in(tmp_path / name, **places) for name in "1234"]))
    with closing(Database(settings_in(tmp_path, **places))) as database:
        yield database


def test_writers_take_turns_whatever_the_servers_default(database):
    with database.write() as session:
        session.add(Process(id="counter", takes_jobs=False, beats=0))

    def count(_):
        with database.write() as session:
            session.get_one(Process, "counter").beats += 1

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(200)))
    with database.read() as session:
        assert session.get_one(Process, "counter").beats == 200


def test_a_reader_sees_one_moment_and_no_transaction_may_idle(database):
    with database.read() as reader:
        assert reader.scalars(select(Process.id)).all() == []
        with database.write() as writer:
            writer.add(Process(id="late", takes_jobs=False, beats=0))
            for session in (reader, writer):
                assert session.scalar(text("SHOW idle_in_transaction_session_timeout")) == "30s"
        assert reader.scalars(select(Process.id)).all() == []
