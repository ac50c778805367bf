"""The processes of a server that a test started, and a job long enough to interrupt."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import psutil
from PIL import Image

import fernery
from fernery.samples import sample_files
from tests.serving import PATIENCE, environment

QUICK = {"support": 3, "depth": 3, "patches": 500}
PARTS = 8
FOREST = {"support": 5, "depth": 6, "patches": 40_000, "trees": 32 * PARTS}
ENDLESS = {"support": 15, "depth": 14, "patches": 100_000, "candidates": 16_384, "trees": 64}


@cache
def forest_file():
    """FOREST as the library learns it from the samples, undisturbed."""
    files = sample_files("train")
    images = [np.asarray(Image.open(file)) for file in files]
    return fernery.train(images, [file.parent.name for file in files], **FOREST).to_json()


def eventually(condition):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def family(process, role=None):
    """The live descendants of a process: all, or each "worker" or "trainer"."""
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if is_alive(child) and role in (None, *child.cmdline()[-1:]):
                found.append(child)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def submit(server, name, spec, dataset="samples"):
    body = {"name": name, "dataset": dataset, "spec": spec}
    reply = server.client.post("/v1/descriptors", json=body)
    assert reply.status_code == 202, reply.text
    return reply.json()


def state(server, job):
    return server.client.get(f"/v1/jobs/{job['id']}").json()


def parts_done(log, job):
    """The numbers of a job's parts, as often as each was learned."""
    lines = map(json.loads, re.findall(r'^\{.*"Part done\.".*\}$', log, re.MULTILINE))
    return [line["part"] for line in lines if line["job"] == job["id"]]


@contextmanager
def worker(folder, env=None, **settings):
    """`fernery worker`, ready for jobs. Yields the process, with its log as `.log()`."""
    folder.mkdir(exist_ok=True)
    log = folder / f"worker-{time.monotonic_ns()}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-m", "fernery", "worker"],
            env=environment(data_dir=folder, **settings) | (env or {}),
            stderr=output,
        )
    process.log = log.read_text
    try:
        eventually(lambda: "Worker ready" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
        process.wait()
