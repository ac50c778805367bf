"""A database and a bucket prefix for each test, on the servers that .ci/cluster starts."""

import os
import secrets
from contextlib import closing

import psycopg
import pytest
from sqlalchemy import make_url

from tests.cluster.relay import Relay


@pytest.fixture
def cluster(monkeypatch):
    """The settings that name them. Every S3 client gets the test server's endpoint and keys."""
    server = make_url(os.environ["FERNERY_TEST_POSTGRES_URL"])
    keys = {name: os.environ[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    endpoint = {"AWS_ENDPOINT": os.environ["FERNERY_TEST_S3_ENDPOINT"], "AWS_ALLOW_HTTP": "true"}
    for name, value in (keys | endpoint).items():
        monkeypatch.setenv(name, value)

    name = f"test_{secrets.token_hex(4)}"
    with psycopg.connect(os.environ["FERNERY_TEST_POSTGRES_URL"], autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        # Not the usual default, so that nothing relies on that.
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_isolation=serializable")
    database_url = server.set(database=name).render_as_string(hide_password=False)
    return {"database_url": database_url, "blob_url": f"s3://fernery/{name}"}


@pytest.fixture
def pooled(cluster):
    """The same, by way of PgBouncer."""
    url = make_url(cluster["database_url"]).set(port=int(os.environ["FERNERY_TEST_PGBOUNCER_PORT"]))
    return cluster | {"database_url": url.render_as_string(hide_password=False)}


@pytest.fixture
def s3_relay(cluster, monkeypatch):
    """The way to the test server for every S3 client that is made from now on."""
    with closing(Relay(int(os.environ["AWS_ENDPOINT"].rpartition(":")[2]))) as relay:
        monkeypatch.setenv("AWS_ENDPOINT", f"http://127.0.0.1:{relay.port}")
        yield relay
