"""A classifier's fit is saved in parts, shared between workers, and holds up no short job."""

import numpy as np
import pytest

import fernery
from tests.faults.processes import (
    ENDLESS,
    QUICK,
    eventually,
    family,
    kill,
    parts_done,
    state,
    submit,
)
from tests.service.helpers import orphans, samples, settings_in
from tests.serving import serve


def start_fit(server):
    server.upload("samples", samples())
    return server.client.post("/v1/classifiers", json={"name": "c", "dataset": "samples"}).json()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_fit_goes_on_from_its_parts_to_the_model_that_python_gives(tmp_path, workers):
    with serve(tmp_path, workers=workers, job_niceness=0) as server:
        eventually(lambda: server.log().count("Worker ready") == workers)
        job = start_fit(server)
        eventually(lambda: len(parts_done(server.log(), job)) > 4)
        kill(*family(server.process, "trainer"))
        assert server.wait(job)["status"] == "succeeded"
        done = parts_done(server.log(), job)
        assert len(done) == len(set(done)) > 15
        served = fernery.Classifier.from_bytes(
            server.client.get("/v1/classifiers/c/export").content
        )
        eventually(lambda: not orphans(settings_in(tmp_path)))
    paths = fernery.samples.sample_files("train")
    local = fernery.fit_classifier(paths, [path.parent.name for path in paths])
    assert served.info["accuracy"] == local.info["accuracy"]
    assert np.array_equal(served.head.weights, local.head.weights)


def test_a_short_job_ends_while_one_long_part_is_running(tmp_path):
    with serve(tmp_path, job_niceness=0) as server:
        server.upload("samples", samples())
        long = submit(server, "long", ENDLESS | {"trees": 1, "tests": "filter"})
        eventually(lambda: "growing" in state(server, long)["stage"])
        assert server.wait(submit(server, "short", QUICK))["status"] == "succeeded"
        flat = {"kind": "lqp", "words": 1024, "patches": 100}
        assert server.wait(submit(server, "bad", flat))["error"]["code"] == "too_little_variety"
        assert state(server, long)["status"] == "running"
        assert not parts_done(server.log(), long)
