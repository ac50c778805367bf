import json

import pytest
from sqlalchemy import event

from fernery.errors import ConflictError, InvalidInputError, NotFoundError
from fernery.service.model_cache import ModelCache
from fernery.service.records import Idempotency
from tests.service.helpers import opened, stored_blobs


def model_file(side=3, **more):
    test = {"a": [0, 0], "b": [1, 1], "threshold": 0}
    member = {"structure": "tree", "support": [side, side], "depth": 1, "tests": [test]}
    return json.dumps({"format": 1, "members": [member], **more}).encode()


def test_shipped_descriptors_are_read_only(service):
    assert service.descriptors.get("lbp-8-2-u2").bins == 59
    with pytest.raises(ConflictError, match="shipped"):
        service.descriptors.delete("lbp-8-2-u2")
    with pytest.raises(ConflictError, match="already"):
        service.descriptors.import_("lbp-8-2-u2", model_file())


def test_pages_run_from_shipped_to_stored(service):
    for name in "xy":
        service.descriptors.import_(name, model_file())
    names = [record.name for record in service.descriptors.list().items]
    assert names[-2:] == ["x", "y"]

    paged, cursor = [], None
    for _ in names:
        page = service.descriptors.list(cursor, limit=1)
        paged, cursor = [*paged, page.items[0].name], page.next_cursor
    assert (paged, cursor) == (names, None)


@pytest.mark.parametrize(
    "file", [b"{}", model_file(format=2), model_file(side=1), model_file(info={"usage": "even"})]
)
def test_a_malformed_or_newer_file_stores_nothing(service, settings, file):
    with pytest.raises(InvalidInputError):
        service.descriptors.import_("d", file)
    assert stored_blobs(settings) == set()


def test_a_repeated_import_makes_one_descriptor(service, settings):
    once = Idempotency("key", "request")
    first = service.descriptors.import_("d", model_file(), once)
    assert service.descriptors.import_("d", model_file(), once) == first
    assert len(stored_blobs(settings)) == 1


def test_loading_again_costs_no_query(service, monkeypatch):
    service.descriptors.import_("d", model_file())
    monkeypatch.setattr("fernery.service.model_cache.TRUSTED_SECONDS", 600)
    first = service.descriptors.load("d")

    statements = []
    engine = service._storage.database.engine
    event.listen(engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    assert service.descriptors.load("d") is first
    assert not [statement for statement in statements if "models" in statement]

    service.descriptors.delete("d")
    with pytest.raises(NotFoundError):
        service.descriptors.load("d")


def test_another_process_never_serves_a_deleted_model(service, settings):
    with opened(settings) as other:
        for name in ("deleted", "replaced"):
            service.descriptors.import_(name, model_file(3))
            other.descriptors.load(name)
            service.descriptors.delete(name)
        record = service.descriptors.import_("replaced", model_file(5))

        assert other.descriptors.serve("replaced").id == record.id
        assert other.descriptors.load("replaced").members[0].source.support == (5, 5)
        with pytest.raises(NotFoundError):
            other.descriptors.load("deleted")


def test_the_cache_keeps_to_its_size():
    fetched = []
    cache = ModelCache(
        lambda ref: (ref, ref.upper()), lambda blob: (fetched.append(blob) or blob, 10), 25
    )
    for ref in "abacab":
        assert cache.load(ref) == (ref, ref.upper())
    assert fetched == ["A", "B", "C", "B"]
