from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psutil
import pytest

from fernery.store.database import Database
from tests.faults.processes import (
    ENDLESS,
    FOREST,
    QUICK,
    eventually,
    family,
    forest_file,
    is_alive,
    kill,
    parts_done,
    state,
    submit,
    worker,
)
from tests.service.helpers import noise, orphans, png, samples, settings_in, stored_blobs
from tests.serving import serve


def start(folder, **settings):
    """At full priority, so that a loaded machine does not starve the jobs."""
    return serve(folder, job_niceness=0, **settings)


def after_next_part(server, job):
    done = len(parts_done(server.log(), job))
    eventually(lambda: len(parts_done(server.log(), job)) > done)


def test_a_job_survives_the_death_of_each_process_with_its_parts(tmp_path):
    with start(tmp_path) as server:
        dataset = server.upload("samples", samples())
        job = submit(server, "forest", FOREST)
        for role in ("trainer", "worker"):
            after_next_part(server, job)
            kill(*family(server.process, role))
        after_next_part(server, job)
        children = family(server.process)
        kill(server.process, *children)
        log = server.log()

    with start(tmp_path) as server:
        assert server.wait(job)["status"] == "succeeded"
        assert server.client.get("/v1/descriptors/forest/export").content == forest_file()
        assert server.client.get("/v1/datasets/samples").json() == dataset
        done = parts_done(log + server.log(), job)
        assert len(done) == len(set(done)) > len(parts_done(log, job)), "redone, or never cut short"

        eventually(lambda: not orphans(settings_in(tmp_path)))
        children += family(server.process)
        server.process.kill()
        eventually(lambda: not any(map(is_alive, children)))


def test_cancelling_crashing_and_stopping_leave_the_queue_moving(tmp_path):
    with start(tmp_path, max_job_attempts=2) as server:
        server.upload("samples", samples())
        cancelled, crashing = submit(server, "a", ENDLESS), submit(server, "b", ENDLESS)
        eventually(lambda: "growing" in state(server, cancelled)["stage"])
        reply = server.client.post(f"/v1/jobs/{cancelled['id']}/cancel")
        assert reply.json()["status"] == "cancelled"

        eventually(lambda: "growing" in state(server, crashing)["stage"])
        while state(server, crashing)["status"] == "running":
            for trainer in family(server.process, "trainer"):
                kill(trainer)
                eventually(lambda trainer=trainer: not is_alive(trainer))
        error = state(server, crashing)["error"]
        assert error["code"] == "crashed"
        assert "SIGKILL" in error["detail"] and "2 times" in error["detail"]

        assert server.run("/v1/descriptors", name="a", dataset="samples", spec=QUICK)["bins"] == 8
        children = family(server.process)
        server.process.terminate()
        assert server.process.wait() == 0
        assert not any(map(is_alive, children))
    assert len(stored_blobs(settings_in(tmp_path))) == 2
    assert list((tmp_path / "run").iterdir()) == []


@pytest.mark.slow
def test_sigterm_hands_a_job_back_without_counting_a_death(tmp_path):
    settings = {"job_niceness": 0, "max_job_attempts": 1}
    with serve(tmp_path, workers=0) as server:
        server.upload("samples", samples())
        job, done = submit(server, "forest", FOREST), []
        for _ in range(5):  # one more than the deaths allowed
            with worker(tmp_path, **settings) as process:
                eventually(lambda: parts_done(process.log(), job) or state(server, job)["result"])
                process.terminate()
                assert process.wait() == 0
                assert "Traceback" not in process.log()
                done += parts_done(process.log(), job)
        with worker(tmp_path, **settings) as process:
            assert server.wait(job)["status"] == "succeeded"
            done += parts_done(process.log(), job)
        assert len(done) == len(set(done))
        assert server.client.get("/v1/descriptors/forest/export").content == forest_file()


@pytest.mark.slow
def test_a_job_that_takes_its_worker_down_every_time_fails(tmp_path):
    with start(tmp_path, max_job_attempts=1) as server:
        server.upload("samples", samples())
        job = submit(server, "a", ENDLESS | {"trees": 2, "depth": 16, "patches": 1_000_000})
        deaths = 0
        while state(server, job)["error"] is None:
            eventually(lambda deaths=deaths: server.log().count("Worker ready") > deaths)
            if server.client.get(f"/v1/jobs/{job['id']}?wait=2").json()["error"] is None:
                kill(*family(server.process, "worker"))
                deaths += 1
        assert "worker died" in state(server, job)["error"]["detail"]
        assert deaths >= 4
        server.run("/v1/descriptors", name="a", dataset="samples", spec=QUICK)


@pytest.mark.slow
def test_a_frozen_workers_job_is_taken_over_and_its_waking_harms_nothing(tmp_path):
    settings = {"job_niceness": 0, "heartbeat_timeout": 2}
    with serve(tmp_path, workers=0, **settings) as server, worker(tmp_path, **settings) as first:
        server.upload("samples", samples())
        job = submit(server, "forest", FOREST)
        eventually(lambda: parts_done(first.log(), job))
        frozen = [psutil.Process(first.pid), *family(first)]
        with closing(Database(settings_in(tmp_path))) as database, database.write():
            for process in frozen:  # not while it has SQLite's one lock
                process.suspend()
        try:
            with worker(tmp_path, **settings):
                assert server.wait(job)["status"] == "succeeded"
        finally:
            for process in frozen:
                process.resume()
        server.run("/v1/descriptors", name="next", dataset="samples", spec=QUICK)
        assert server.client.get("/v1/descriptors/forest/export").content == forest_file()
        eventually(lambda: not orphans(settings_in(tmp_path)))


@pytest.mark.slow
def test_an_upload_cut_by_a_kill_leaves_no_blob(tmp_path):
    image = png(noise(0, (2000, 2000)))
    with start(tmp_path, workers=0) as server, ThreadPoolExecutor(1) as pool:
        upload = pool.submit(server.upload, "big", {f"{i}.png": image for i in range(60)})
        eventually(lambda: stored_blobs(settings_in(tmp_path)))
        server.process.kill()
        assert isinstance(upload.exception(), httpx.TransportError)
    with start(tmp_path, workers=0) as server:
        eventually(lambda: not stored_blobs(settings_in(tmp_path)))
        assert server.client.get("/v1/datasets").json()["items"] == []
