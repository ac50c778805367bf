from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from fernery.errors import ConflictError, InvalidInputError, NotFoundError, TooLargeError
from fernery.images.npy import write_array
from fernery.service import packs
from fernery.service.inputs import Inputs
from fernery.service.records import Idempotency
from tests.faults.processes import eventually
from tests.service.helpers import (
    noise,
    npz,
    opened,
    orphans,
    png,
    stored_blobs,
    two_classes,
    uploads,
)


def all_items(service, ref, limit=100, **options):
    page = service.datasets.items(ref, limit=limit, **options)
    items = page.items
    while page.next_cursor:
        page = service.datasets.items(ref, page.next_cursor, limit, **options)
        items += page.items
    return items


@pytest.fixture
def small_packs(monkeypatch):
    monkeypatch.setattr(packs, "_PACK_BYTES", 1500)


def test_items_are_listed_in_pages_and_read_back(service, small_packs):
    dataset = service.datasets.create("d", uploads(two_classes()))
    assert (dataset.items, dataset.classes) == (6, {"a": 3, "b": 3})
    assert service.datasets.get(dataset.id) == service.datasets.get("d") == dataset

    items = all_items(service, "d", limit=4)
    assert [item.file for item in items] == list(two_classes())
    assert all_items(service, "d", limit=1, label="b") == items[3:]
    assert service.datasets.item("d", items[4].id) == items[4]
    assert np.array_equal(service.datasets.read_item("d", items[4].id), noise([ord("b"), 1]))


def test_skipped_files_and_repeats_are_reported(service):
    files = {"1.png": png(noise(1)), "2.png": png(noise(1)), "cut.png": png(noise(2))[:100]}
    first = service.datasets.create("d", uploads(files))
    assert [skipped.file for skipped in first.skipped] == ["cut.png"]
    assert [(repeat.file, repeat.same_as) for repeat in first.repeats] == [("2.png", "1.png")]

    second = service.datasets.add("d", uploads({"3.npy": write_array(noise(1))}), label="x")
    assert [(repeat.file, repeat.same_as) for repeat in second.repeats] == [("3.npy", "1.png")]
    assert (second.items, second.unlabelled, second.skipped) == (3, 2, [])


def test_a_refused_upload_stores_nothing(settings, small_packs):
    with opened(settings.model_copy(update={"max_pixels": 1000})) as service:
        files = {f"{i}.png": png(noise(i)) for i in range(300)} | {"z.png": png(noise(0, (40, 40)))}
        with pytest.raises(TooLargeError, match="FERNERY_MAX_PIXELS"):
            service.datasets.create("d", uploads(files))
        assert service.datasets.list().items == []
    assert stored_blobs(settings) == set()


def test_removing_an_item_frees_its_bytes_and_keeps_the_other_ids(service, settings):
    files = two_classes()
    before = service.datasets.create("d", uploads(files))
    first, gone, *rest = all_items(service, "d")
    service.datasets.remove_item("d", gone.id)

    after = service.datasets.get("d")
    assert (after.classes, after.bytes) == ({"a": 2, "b": 3}, before.bytes - len(files[gone.file]))
    assert all_items(service, "d") == [first, *rest]
    assert np.array_equal(service.datasets.read_item("d", rest[-1].id), noise([ord("b"), 2]))
    assert [blob.stat().st_size for blob in (settings.data_dir / "blobs").iterdir()] == [
        after.bytes
    ]
    for item_id in (gone.id, -1, 10**30):
        with pytest.raises(NotFoundError):
            service.datasets.remove_item("d", item_id)


def test_deleting_frees_the_disk_and_the_name(service, settings):
    service.datasets.create("d", uploads(two_classes()))
    with pytest.raises(ConflictError):
        service.datasets.create("d", uploads(two_classes()))
    service.datasets.delete("d")
    assert stored_blobs(settings) == set()
    assert service.datasets.create("d", uploads(two_classes(1))).items == 2


@pytest.mark.parametrize("order", "CF")
def test_a_stack_of_patches_is_one_blob(service, settings, order):
    patches, labels = np.array(noise(0, (5000, 7, 7)), order=order), np.arange(5000) % 10
    dataset = service.datasets.create("p", uploads({"p.npz": npz(patches=patches, labels=labels)}))
    assert (dataset.items, dataset.classes["7"], len(stored_blobs(settings))) == (5000, 500, 1)
    service.datasets.remove_item("p", service.datasets.items("p").items[0].id)

    examples = replace(Inputs(service._storage).dataset("p"), stackable=True).examples
    assert np.array_equal(examples.stack, patches[1:])
    assert np.array_equal(examples.read(4321, False), patches[4322])
    assert examples.labels == [str(label) for label in labels[1:]]


def test_deleting_shrinks_the_database_too(service, settings):
    file = settings.data_dir / "fernery.db"
    service.datasets.create("p", uploads({"p.npz": npz(patches=noise(0, (20_000, 7, 7)))}))
    service._storage.database.shrink()
    full = file.stat().st_size
    service.datasets.delete("p")
    eventually(lambda: service._storage.database.shrink() or file.stat().st_size < full / 2)


def test_concurrent_writers_lose_no_update(service, settings):
    service.datasets.create("d", uploads(two_classes(4)))
    doomed = [item.id for item in all_items(service, "d", label="a")]

    with opened(settings) as other, ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(service.datasets.remove_item, "d", item) for item in doomed]
        for i, each in enumerate([service, other] * 6):
            new = uploads({f"{i}.png": png(noise(i))})
            calls.append(pool.submit(each.datasets.add, "d", new, label="c"))
        for call in calls:
            call.result()

    assert service.datasets.get("d").classes == {"b": 4, "c": 12}
    assert len({item.id for item in all_items(service, "d")}) == 16
    assert orphans(settings) == set()


def test_a_repeated_key_stores_once(service, settings):
    def create(_):
        return service.datasets.create("d", uploads(two_classes()), once=Idempotency("k", "same"))

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(create, range(4))
    assert others == [first] * 3
    assert len(stored_blobs(settings)) == 1

    for _ in range(2):
        added = service.datasets.add("d", uploads(two_classes()), once=Idempotency("k2", "more"))
    assert added.items == service.datasets.get("d").items == 12
    with pytest.raises(InvalidInputError, match="another request"):
        service.datasets.create("e", uploads(two_classes()), once=Idempotency("k", "other"))


@pytest.mark.parametrize("name", ["", "a/b", "..", " a", "a\n", "a\0", "x" * 101, "d_" + "0" * 24])
def test_a_name_must_fit_in_a_url(service, name):
    with pytest.raises(InvalidInputError, match="A name"):
        service.datasets.create(name, uploads(two_classes()))
    with pytest.raises(NotFoundError):
        service.datasets.get(name)


def test_datasets_are_listed_oldest_first(service):
    for name in ("z", "木 'x'; --", "a"):
        service.datasets.create(name, uploads(two_classes(1)))
    first = service.datasets.list(limit=2)
    second = service.datasets.list(first.next_cursor, limit=2)
    assert [dataset.name for dataset in first.items + second.items] == ["z", "木 'x'; --", "a"]
    assert second.next_cursor is None
    with pytest.raises(InvalidInputError, match="cursor"):
        service.datasets.list("nonsense")
