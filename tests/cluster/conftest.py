"""A database and a bucket prefix for each test, on the servers that .ci/cluster starts."""

import os
import secrets

import psycopg
import pytest
from sqlalchemy import make_url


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
    database_url = server.set(database=name).render_as_string(hide_password=False)
    return {"database_url": database_url, "blob_url": f"s3://fernery/{name}"}
