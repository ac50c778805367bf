"""A real file system with no room left."""

import shutil
from itertools import count

import pytest

from fernery.store.failures import FullError
from tests.api.helpers import ok, refused
from tests.faults.isolation import SmallDisk, can_isolate, has_reserve, isolated
from tests.faults.processes import FOREST, QUICK, eventually, forest_file, parts_done, submit
from tests.service.helpers import noise, opened, orphans, png, samples, settings_in, two_classes
from tests.serving import serve

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not can_isolate(), reason="mounts a small disk in a user namespace"),
]

SIZE = 120 << 20
LARGE = {"large.png": png(noise(0, (2000, 2000)))}


def try_upload(server, name, files):
    parts = [("files", file) for file in files.items()]
    return server.client.post("/v1/datasets", data={"name": name}, files=parts)


def fill_to_the_last_page(disk, server):
    """SQLite's log has some room of its own, which the heartbeats use up."""
    disk.fill()
    eventually(lambda: "The database failed" in server.log())


def delete_frees_space(folder):
    disk = SmallDisk(folder, SIZE)
    data = disk.folder / "data"
    with serve(data, workers=0) as server:
        for name in "abc":
            server.upload(name, LARGE)
        eventually(lambda: has_reserve(data))
        fill_to_the_last_page(disk, server)
        assert refused(try_upload(server, "new", two_classes()), 503)["code"] == "storage_full"
        ok(server.client.delete("/v1/datasets/a"), 204)
        assert len(list(data.glob("blobs/blob_*"))) == 2
        assert server.upload("new", two_classes())["items"] == 6
        disk.clear()
        eventually(lambda: has_reserve(data))

    disk.fill()
    with serve(data, workers=0) as server:
        ok(server.client.delete("/v1/datasets/b"), 204)
        names = [dataset["name"] for dataset in server.client.get("/v1/datasets").json()["items"]]
        assert names == ["c", "new"]
        assert not orphans(settings_in(data))


def uploads_leave_room_to_delete(folder):
    data = SmallDisk(folder, SIZE).folder / "data"
    with serve(data, workers=0) as server:
        replies = (try_upload(server, f"d{number}", LARGE) for number in count())
        refusal = next(reply for reply in replies if not reply.is_success)
        assert refused(refusal, 503)["code"] == "storage_full"
        assert shutil.disk_usage(data).free > SIZE / 10
        ok(server.client.get("/readyz"))
        ok(server.client.delete("/v1/datasets/d0"), 204)
        server.upload("again", LARGE)


def a_smaller_blob_can_replace_a_larger(folder):
    disk = SmallDisk(folder, SIZE)
    data = disk.folder / "data"
    with opened(settings_in(data)) as service:
        eventually(lambda: has_reserve(data))
        disk.fill()
        with service._storage.draft(freeing=True) as draft:
            assert service._storage.blobs.get(draft.put(bytes(16 << 20))) == bytes(16 << 20)
        with pytest.raises(FullError), service._storage.draft() as draft:
            draft.put(b"anything else")


def a_job_waits_for_room(folder):
    disk = SmallDisk(folder, SIZE)
    with serve(disk.folder / "data", job_niceness=0, max_job_attempts=1) as server:
        server.upload("samples", samples())
        job = submit(server, "forest", FOREST)
        eventually(lambda: parts_done(server.log(), job))
        disk.fill()
        eventually(lambda: "A task failed" in server.log() or "The database failed" in server.log())
        disk.clear()
        assert server.wait(job)["status"] == "succeeded"
        assert server.client.get("/v1/descriptors/forest/export").content == forest_file()
        server.run("/v1/descriptors", name="after", dataset="samples", spec=QUICK)


@pytest.mark.parametrize(
    "case",
    [
        delete_frees_space,
        uploads_leave_room_to_delete,
        a_smaller_blob_can_replace_a_larger,
        a_job_waits_for_room,
    ],
)
def test_on_a_full_disk(case, tmp_path):
    assert isolated(__name__, case.__name__, str(tmp_path)) == 0
