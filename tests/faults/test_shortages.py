import resource

import psutil
import pytest

from tests.faults.processes import QUICK, eventually, family, submit
from tests.service.helpers import noise, orphans, png, samples, settings_in, two_classes
from tests.serving import serve

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="limits another process with prlimit")


def limit(process, what, amount):
    psutil.Process(process.pid).rlimit(what, (amount, resource.RLIM_INFINITY))


def test_a_full_disk_refuses_writes_cleanly_and_recovers(tmp_path):
    """A cap on the size of files fails writes as a full disk does, and needs no privilege."""
    with serve(tmp_path, workers=0) as server:
        server.upload("kept", two_classes())
        large = [("files", (f"{i}.png", png(noise(i, (300, 300))))) for i in range(30)]
        small = [("files", file) for file in two_classes().items()]

        for room, files in ((2 << 20, large), (0, small)):
            limit(server.process, resource.RLIMIT_FSIZE, room)
            reply = server.client.post("/v1/datasets", data={"name": "new"}, files=files)
            assert reply.status_code in (503, 507)
            assert reply.json()["code"].startswith("storage_")
        eventually(lambda: server.client.get("/readyz").status_code == 503)
        encoded = server.client.post("/v1/descriptors/lbp-8-1/histograms", content=png(noise(0)))
        assert encoded.status_code == 200

        limit(server.process, resource.RLIMIT_FSIZE, resource.RLIM_INFINITY)
        assert [d["name"] for d in server.client.get("/v1/datasets").json()["items"]] == ["kept"]
        assert server.upload("new", two_classes())["items"] == 6
        eventually(lambda: server.client.get("/readyz").status_code == 200)
        eventually(lambda: not orphans(settings_in(tmp_path)))


@pytest.mark.slow
def test_a_job_that_runs_out_of_memory_says_so(tmp_path):
    with serve(tmp_path, job_niceness=0) as server:
        server.upload("samples", samples())
        server.run("/v1/descriptors", name="before", dataset="samples", spec=QUICK)
        (trainer,) = family(server.process, "trainer")
        limit(trainer, resource.RLIMIT_AS, trainer.memory_info().vms + (300 << 20))

        job = server.wait(submit(server, "huge", {"support": 9, "patches": 20_000_000}))
        assert job["error"]["code"] == "out_of_memory"
        server.run("/v1/descriptors", name="after", dataset="samples", spec=QUICK)
