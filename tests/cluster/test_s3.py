from datetime import timedelta

import pytest

from fernery.store import blobs, s3
from fernery.store.failures import OutageError
from tests.service.helpers import noise, settings_in, stored_blobs

pytestmark = pytest.mark.cluster

MEBIBYTE = 1 << 20


@pytest.fixture
def settings(cluster, s3_relay, tmp_path, monkeypatch):
    settings = settings_in(tmp_path, **cluster)
    blobs.Blobs(settings).probe()  # a new SeaweedFS holds up its first write
    monkeypatch.setattr(s3, "_PATIENCE", timedelta(seconds=2))
    return settings


def test_a_blob_may_take_longer_than_the_timeout_on_a_slow_link(settings, s3_relay):
    store, data = blobs.Blobs(settings), noise(0, 6 * MEBIBYTE).tobytes()
    s3_relay.bytes_a_second = 2 * MEBIBYTE
    store.put("large", data)
    assert store.get("large") == data


def test_a_store_that_stops_answering_is_an_outage(settings, s3_relay, monkeypatch):
    monkeypatch.setitem(s3._RETRIES, "max_retries", 0)
    store = blobs.Blobs(settings)
    s3_relay.swallows = lambda data: True
    with pytest.raises(OutageError):
        store.get("any")
    with pytest.raises(OutageError):
        store.put("any", b"data")


def test_blobs_are_deleted_from_a_store_without_bulk_deletes(settings, s3_relay):
    store = blobs.Blobs(settings)
    s3_relay.swallows = lambda data: data.startswith(b"POST /fernery?delete")
    for key in "abc":
        store.put(key, b"data")
    store.delete(["a", "b", "never stored"])
    store.probe()
    assert stored_blobs(settings) == {"c"}
