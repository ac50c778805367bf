"""How the service holds up: start-up, latency during training, and memory over many requests.

python -m benchmarks.http_steady [start] [cold] [training] [memory]
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import psutil

from benchmarks.harness import duration, table
from benchmarks.http_client import Caller, grey_photograph, latencies, saved
from tests.serving import Server, serve

ROUTE = "/v1/descriptors/natural-7x7-d8/histograms"
IMAGE = saved(grey_photograph(200, 200), "PNG")
REQUESTS = 100_000

Row = tuple[str, str, str]


@contextmanager
def fresh_server(**options: object) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, serve(folder, **options) as server:
        yield server


def time_to_ready(what: str, target: str, **environment: str) -> Iterator[Row]:
    started = time.perf_counter()
    with fresh_server(env=environment) as server:
        server.client.get("/readyz").raise_for_status()
        ready = time.perf_counter()
        server.client.post(ROUTE, content=IMAGE).raise_for_status()
        first = time.perf_counter() - ready
    yield f"Ready, with {what}", duration(ready - started), target
    yield "The first encode after that", duration(first), ""


def start() -> Iterator[Row]:
    with fresh_server() as server:
        server.run("/v1/descriptors", name="warm", spec={"kind": "lbp"})
    yield from time_to_ready("compiled kernels", "3 s")


def cold() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        yield from time_to_ready("nothing compiled", "45 s", NUMBA_CACHE_DIR=cache)


def training() -> Iterator[Row]:
    spec = {"support": 15, "depth": 16, "trees": 64, "objective": "gain", "patches": 1_000_000}
    with fresh_server() as server:
        client = server.client
        client.post("/v1/samples").raise_for_status()
        server.run("/v1/descriptors", name="warm", dataset="samples", spec={"objective": "gain"})
        idle = np.percentile(latencies(server.url + ROUTE, IMAGE, 4), 99)
        body = {"name": "long", "dataset": "samples", "spec": spec}
        job = client.post("/v1/descriptors", json=body).headers["location"]
        assert client.get(job, params={"wait": 2}).json()["status"] == "running"
        busy = np.percentile(latencies(server.url + ROUTE, IMAGE, 4), 99)
        assert client.get(job).json()["status"] == "running"
    yield "Encode p99, idle", duration(idle), ""
    yield "Encode p99, during training", f"{duration(busy)} ({busy / idle:.2g}x)", "3x"


def memory() -> Iterator[Row]:
    with fresh_server(workers=0) as server, ThreadPoolExecutor(4) as pool:

        def send(count: int) -> None:
            with Caller(server.url + ROUTE, IMAGE) as call:
                for _ in range(count):
                    call()

        def megabytes_after(count: int) -> str:
            list(pool.map(send, [count // 4] * 4))
            return f"{psutil.Process(server.process.pid).memory_info().rss / 1e6:.1f} MB"

        yield "The API's memory after 2,000 encodes", megabytes_after(2000), ""
        yield f"After {REQUESTS:,} more", megabytes_after(REQUESTS), "flat"


MEASURES = {measure.__name__: measure for measure in (start, cold, training, memory)}


def report(*names: str) -> str:
    rows = [row for name in names or MEASURES for row in MEASURES[name]()]
    return table(["Measure", "Fernery", "Target"], rows)


if __name__ == "__main__":
    print(report(*sys.argv[1:]))
