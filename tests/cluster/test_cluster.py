"""Each process has a data folder of its own, as it would on a machine of its own."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import make_url

from fernery.service.setup import migrate
from tests.cluster.relay import Relay
from tests.faults.processes import (
    FOREST,
    PARTS,
    eventually,
    family,
    forest_file,
    kill,
    parts_done,
    state,
    submit,
    worker,
)
from tests.service.helpers import noise, orphans, png, samples, settings_in, two_classes
from tests.serving import environment, serve

pytestmark = pytest.mark.cluster

EVALUATION = {
    "dataset": "samples",
    "descriptors": [{"depth": 5}],
    "protocol": "random",
    "repeats": 6,
}
EXTRACTION = {"dataset": "samples", "descriptor": "natural-7x7-d10", "grid": "24x24"}


def results(server):
    """Three jobs of several parts each, and what they give, less their timings."""
    forest = server.wait(submit(server, "forest", FOREST))
    evaluation = server.wait(server.client.post("/v1/evaluations", json=EVALUATION).json())
    extraction = server.wait(server.client.post("/v1/extractions", json=EXTRACTION).json())
    return (forest, evaluation, extraction), (
        server.client.get("/v1/descriptors/forest/export").content,
        evaluation["result"]["descriptors"][0] | {"encode_ms": None, "learn_seconds": None},
        server.client.get(extraction["result"]["csv"]).content,
    )


def test_jobs_spread_over_workers_with_the_results_of_one(cluster, tmp_path):
    with serve(tmp_path / "alone", job_niceness=0) as alone:
        alone.upload("samples", samples())
        _, expected = results(alone)

    with (
        serve(tmp_path / "api", workers=0, **cluster) as api,
        worker(tmp_path / "1", job_niceness=0, **cluster) as first,
        worker(tmp_path / "2", job_niceness=0, **cluster) as second,
    ):
        api.upload("samples", samples())
        jobs, found = results(api)
        assert found == expected
        for job in jobs:
            assert parts_done(first.log(), job) and parts_done(second.log(), job), job["kind"]

        listed = api.client.get("/v1/jobs").json()["items"]
        assert [job["result"] for job in listed[:2]] == [job["result"] for job in jobs[:0:-1]]

        api.run("/v1/classifiers", name="c", dataset="samples", descriptor="lbp-8-1", method="lda")
        reply = api.client.post("/v1/classifiers/c/predictions", content=png(noise(0, (64, 64))))
        assert reply.status_code == 200


def test_a_live_worker_takes_over_from_a_dead_one(pooled, tmp_path):
    settings = pooled | {"heartbeat_timeout": 3, "job_niceness": 0}
    with serve(tmp_path / "api", workers=0, **settings) as api:
        api.upload("samples", samples())
        with worker(tmp_path / "1", **settings) as first:
            job = submit(api, "forest", FOREST)
            eventually(lambda: parts_done(first.log(), job))
            kill(first, *family(first))
        with worker(tmp_path / "2", **settings) as second:
            assert api.wait(job)["status"] == "succeeded"
            assert "Taking over" in second.log()
            assert 0 < len(parts_done(second.log(), job)) < PARTS
        assert api.client.get("/v1/descriptors/forest/export").content == forest_file()
        eventually(lambda: not orphans(settings_in(tmp_path, **pooled)))


def test_two_apis_agree(pooled, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(migrate, [settings_in(tmp_path / name, **pooled) for name in "12"]))
    with (
        serve(tmp_path / "1", workers=0, **pooled) as one,
        serve(tmp_path / "2", workers=0, **pooled) as two,
        ThreadPoolExecutor(8) as pool,
    ):
        one.upload("d", two_classes())

        def add(i):
            files = {"files": (f"{i}.png", png(noise(i)))}
            return (one, two)[i % 2].client.post("/v1/datasets/d/items", files=files).is_success

        assert all(pool.map(add, range(24)))
        assert two.client.get("/v1/datasets/d").json()["items"] == 30

        def train(server):
            body, key = {"name": "m", "dataset": "d"}, {"Idempotency-Key": "once"}
            return server.client.post("/v1/descriptors", json=body, headers=key).json()["id"]

        assert len(set(pool.map(train, [one, two] * 4))) == 1

        file = one.client.get("/v1/descriptors/lbp-8-1/export").content
        one.client.post("/v1/descriptors/import?name=gone", content=file).raise_for_status()
        encode = {"url": "/v1/descriptors/gone/histograms", "content": png(noise(0))}
        assert two.client.post(**encode).status_code == 200
        one.client.delete("/v1/descriptors/gone").raise_for_status()
        time.sleep(0.9)
        assert two.client.post(**encode).status_code == 404
        assert two.client.get("/v1/datasets/%00").status_code in (404, 422)


@pytest.mark.parametrize("store", ["database", "blob store"])
def test_an_outage_gives_503_and_ends_without_a_restart(cluster, s3_relay, tmp_path, store):
    url = make_url(cluster["database_url"])
    with (
        closing(Relay(url.port)) as database,
        serve(
            tmp_path,
            database_url=url.set(port=database.port).render_as_string(hide_password=False),
            blob_url=cluster["blob_url"],
            job_niceness=0,
            max_job_attempts=1,
        ) as server,
    ):
        server.upload("samples", samples())
        job = submit(server, "forest", FOREST)
        eventually(lambda: parts_done(server.log(), job))

        with (database if store == "database" else s3_relay).cut():
            files = [("files", file) for file in two_classes().items()]
            reply = server.client.post("/v1/datasets", data={"name": "new"}, files=files)
            assert (reply.status_code, reply.json()["code"]) == (503, "storage_unavailable")
            assert store in reply.json()["detail"]
            eventually(lambda: server.client.get("/readyz").status_code == 503)
            assert server.client.get("/healthz").status_code == 200
            eventually(lambda: "A task failed" in server.log())

        eventually(lambda: server.client.get("/readyz").status_code == 200)
        assert server.client.get("/v1/datasets/new").status_code == 404
        assert server.wait(job)["status"] == "succeeded"
        assert server.client.get("/v1/descriptors/forest/export").content == forest_file()
        eventually(lambda: not orphans(settings_in(tmp_path, **cluster)))
        assert url.password not in server.log()


def test_a_registry_moves_to_the_cluster_and_back_with_its_queue(cluster, tmp_path):
    def copy(*target, **source):
        command = [sys.executable, "-m", "fernery", "copy", *map(str, target)]
        subprocess.run(command, env=environment(**source), check=True)

    with serve(tmp_path / "old", workers=0) as old:
        dataset = old.upload("samples", samples())
        job = submit(old, "forest", FOREST)
        target = [f"--to-{name.replace('_', '-')}={url}" for name, url in cluster.items()]
        copy(*target, data_dir=tmp_path / "old")

    with serve(tmp_path / "new", job_niceness=0, **cluster) as new:
        assert new.wait(job)["status"] == "succeeded"
        finished = state(new, job)
        copy(tmp_path / "backup", data_dir=tmp_path / "new", **cluster)

    with serve(tmp_path / "backup", workers=0) as restored:
        assert restored.client.get("/v1/datasets/samples").json() == dataset
        assert state(restored, job) == finished
        assert restored.client.get("/v1/descriptors/forest/export").content == forest_file()
