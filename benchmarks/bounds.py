"""Every route and job at ten times its usual size, and with the most lopsided shapes.

Each trial runs against a server on loopback whose processes have a cap on memory. It passes if it
succeeds within the time and the memory allowed, or is refused quickly by a message that says what
the limit is. A server that fails a trial is replaced before the next.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import httpx
import numpy as np
import orjson
import psutil

from benchmarks.harness import duration, table
from fernery.formats.outputs import png
from tests.faults.processes import family
from tests.formats.files import noise, npy, tiff, written, zipped
from tests.serving import Server, serve

ADDRESS_SPACE = 4 << 30
"""Of each process of the server."""
SECONDS, REFUSAL_SECONDS = 60, 5
CAPPED = (
    f"import resource, runpy; resource.setrlimit(resource.RLIMIT_AS, ({ADDRESS_SPACE},) * 2); "
    "runpy.run_module('fernery', run_name='__main__')"
)
_NAMES_A_LIMIT = re.compile(r"FERNERY_|limit|most|smallest|than")

Trial = Callable[[Server], httpx.Response]
TREE = "/v1/descriptors/natural-7x7-d8"


def post(route: str, body: Callable[[], bytes]) -> Trial:
    return lambda server: server.client.post(route, content=body(), timeout=SECONDS)


def get(route: str) -> Trial:
    return lambda server: server.client.get(route, timeout=SECONDS)


def image(*shape: int) -> Callable[[], bytes]:
    return lambda: npy(noise(*shape))


def archive(classes: int, each: int, *shape: int) -> Callable[[], bytes]:
    def write() -> bytes:
        seeds = range(classes * each)
        files = {f"c{n % classes}/{n}.png": png(noise(*shape, seed=n)) for n in seeds}
        return zipped(files, zipfile.ZIP_STORED)

    return write


def upload(name: str, body: Callable[[], bytes], file: str = "images.zip") -> Trial:
    return lambda server: server.client.post(
        "/v1/datasets", data={"name": name}, files={"files": (file, body())}, timeout=SECONDS
    )


def form(route: str, files: int) -> Trial:
    parts = [("files", (f"{n}.png", png(noise(16, 16, seed=n)))) for n in range(files)]
    return lambda server: server.client.post(route, files=parts, timeout=SECONDS)


def job(kind: str, then: str = "", **request: Any) -> Trial:
    """The reply that ends it, or that of the route `then` afterwards."""

    def run(server: Server) -> httpx.Response:
        reply = server.client.post(f"/v1/{kind}", json=request, timeout=SECONDS)
        if reply.status_code != 202:
            return reply
        id = reply.json()["id"]
        reply = server.client.get(f"/v1/jobs/{id}", params={"wait": SECONDS})
        ended = reply.json()
        if ended["status"] == "failed":
            is_ours = ended["error"]["code"] in ("limit_exceeded", "too_large", "image_too_small")
            failure = httpx.Response(422 if is_ours else 500, json=ended["error"])
            failure.elapsed = reply.elapsed
            return failure
        if ended["status"] != "succeeded":
            raise httpx.TimeoutException("the job has not ended")
        return get(then.format(id=id))(server) if then else reply

    return run


def learn(name: str, dataset: str | None = None, **spec: Any) -> Trial:
    return job("descriptors", name=name, dataset=dataset, spec=spec)


def again(kind: str, name: str) -> Trial:
    def run(server: Server) -> httpx.Response:
        exported = get(f"/v1/{kind}/{name}/export")(server)
        return post(f"/v1/{kind}/import?name={name}-again", exported.read)(server)

    return run


def model(members: int, depth: int, **fields: Any) -> Callable[[], bytes]:
    test = {"a": [0, 0], "b": [1, 2], "threshold": 0}
    member = {"structure": "tree", "support": [3, 3], "depth": depth} | fields
    member["tests"] = [test] * (2**depth - 1 if member["structure"] == "tree" else depth)
    return lambda: orjson.dumps({"format": 1, "members": [member] * members})


def patches(count: int) -> Callable[[], bytes]:
    return lambda: written(np.savez, x=noise(count, 7, 7), y=np.arange(count) % 10)


def image_trials() -> Iterator[tuple[str, Trial]]:
    shapes = (8192, 8192), (8, 2_000_000), (2_000_000, 8), (1, 10_000_000), (10_000_000, 1)
    for shape in shapes:
        size, body = "x".join(map(str, shape)), image(*shape)
        for format in ("npy", "png", "preview", "json"):
            route = f"{TREE}/codes?border=reflect&format={format}"
            yield f"codes as {format}, {size}", post(route, body)
        yield f"histogram, {size}", post(f"{TREE}/histograms?border=wrap", body)
        yield f"preview, {size}", post("/v1/previews?size=4096", body)
    yield "histogram of 10,000 cells", post(f"{TREE}/histograms?grid=100", image(999, 999))
    yield "histogram of 1x1 cells", post(f"{TREE}/histograms?cell=1", image(4000, 4000))
    crossed = f"{TREE}/histograms?pyramid=2000x1,1x2000&format=npy"
    yield "pyramid of 2000x1 and 1x2000", post(crossed, image(2100, 2100))
    many = archive(1, 20_000, 16, 16)
    for format in ("json", "csv", "npz"):
        yield f"20,000 histograms as {format}", post(f"{TREE}/histograms?format={format}", many)
    yield "form of 10,000 files", form(f"{TREE}/histograms?format=npy", 10_000)
    yield "last of 20,000 pages", post(f"{TREE}/histograms?frame=19999", _pages)


def _pages() -> bytes:
    return tiff(*noise(20_000, 8, 8))


def model_trials() -> Iterator[tuple[str, Trial]]:
    def imported(name: str, body: Callable[[], bytes]) -> Trial:
        return post(f"/v1/descriptors/import?name={name}", body)

    small = image(64, 64)
    yield "import of 100 depth-16 trees", imported("deep", model(100, 16))
    yield "their histogram", post("/v1/descriptors/deep/histograms?format=npy", small)
    yield "their export and import", again("descriptors", "deep")
    yield "import of 10,000 members", imported("many", model(10_000, 4))
    yield "their histogram as json", post("/v1/descriptors/many/histograms", small)
    yield "their codes as npz", post("/v1/descriptors/many/codes?format=npz", small)
    yield "their patches", get("/v1/descriptors/many/patches?member=9999&code=0")
    books = model(10_000, 24, structure="fern", codebook=[[0] * 24, [255] * 24])
    yield "import of 10,000 codebooks", imported("books", books)
    yield "import of 50 million empty lists", imported("x", lambda: b"[" + b"[]," * 50_000_000)
    yield "12 random depth-16 trees", learn("a", objective="random", depth=16, trees=12)
    yield "1,024 random depth-16 trees", learn("b", objective="random", depth=16, trees=1024)
    yield "1,024 random depth-8 trees", learn("c", objective="random", trees=1024)
    yield "a 32-bit fern", learn("d", kind="brief", depth=32)
    yield "its histogram", post("/v1/descriptors/d/histograms?format=npy", small)
    yield "list of descriptors", get("/v1/descriptors?limit=1000")


def dataset_trials() -> Iterator[tuple[str, Trial]]:
    yield "upload of 40,000 files", upload("files", archive(10, 4000, 16, 16))
    yield "list of its items", get("/v1/datasets/files/items?limit=1000")
    yield "a tree on them", learn("e", "files")
    for name in ("features.npz", "features.csv"):
        link = f"/v1/jobs/{{id}}/files/{name}"
        yield f"their {name}", job("extractions", link, dataset="files", descriptor="lbp-8-1")
    huge = {"dataset": "files", "descriptor": "natural-7x7-d10", "cell": 1}
    yield "their extraction by 1x1 cells", job("extractions", **huge)
    yield "their deletion", lambda server: server.client.delete("/v1/datasets/files")
    yield "upload of 20,000 pages", upload("pages", _pages, "pages.tif")
    yield "upload of a million patches", upload("patches", patches(1_000_000), "patches.npz")
    yield "a supervised tree on them", learn("f", "patches", objective="gain", patches=1_000_000)
    yield "upload of 2 million patches", upload("more", patches(2_000_000), "patches.npz")
    for name, shape in {
        "wide": (8, 1_000_000),
        "tall": (1_000_000, 8),
        "big": (4096, 4096),
    }.items():
        yield f"upload of {name} images", upload(name, archive(2, 3, *shape))
        yield f"preview of a {name} item", get(f"/v1/datasets/{name}/items/1/preview")
        yield f"a tree on {name} images", learn(name, name)
        yield f"its patches, {name}", get(f"/v1/descriptors/{name}/patches?code=0")
        quantizer = {"kind": "quantizer", "patch": 8, "trees": 1, "leaves": 8, "samples": 50_000}
        yield f"a quantizer on {name} images", learn(f"{name}-q", name, **quantizer)
        yield f"extraction of {name} images", job("extractions", dataset=name, descriptor=name)


def classifier_trials() -> Iterator[tuple[str, Trial]]:
    fit = partial(job, "classifiers")
    yield "upload of 12 images", upload("few", archive(2, 6, 64, 64))
    yield "a designed classifier", fit(name="designed", dataset="few")
    yield "a classifier on LBP", fit(name="plain", dataset="few", descriptor="lbp-8-1")
    for shape in ((8192, 8192), (32, 500_000), (500_000, 32)):
        for name in ("designed", "plain"):
            for call in ("predictions", "evidence", "evidence?format=png"):
                title = f"{call}, {name}, {shape[0]}x{shape[1]}"
                yield title, post(f"/v1/classifiers/{name}/{call}", image(*shape))
    yield "upload of 2,000 classes", upload("classes", archive(2000, 2, 16, 16))
    cheap = {"dataset": "classes", "descriptor": "lbp-8-1-riu2"}
    yield "ridge on them", fit(name="ridge", method="ridge", **cheap)
    batch = archive(1, 2000, 16, 16)
    yield "2,000 of its predictions", post("/v1/classifiers/ridge/predictions", batch)
    wide = {"dataset": "classes", "descriptor": "lbp-8-1", "method": "nn-l1"}
    yield "nearest neighbours, 330 MB", fit(name="nn", grid=9, **wide)
    yield "its export and import", again("classifiers", "nn")
    yield "nearest neighbours, 2.4 GB", fit(name="nn2", pyramid="14,13,12,9", **wide)
    yield "a quantizer for each class", learn("g", "classes", kind="quantizer", patch=8)


def evaluation_trials() -> Iterator[tuple[str, Trial]]:
    def evaluate(plot: str, **request: Any) -> Trial:
        return job("evaluations", f"/v1/evaluations/{{id}}/plots/{plot}", **request)

    yield "upload of 20 images", upload("some", archive(2, 10, 64, 64))
    specs = [
        {"objective": "random", "support": 3 + 2 * (n % 15), "tests": tests, "structure": structure}
        for n, tests, structure in product(
            range(32), ("pair", "center", "trio", "filter"), ("tree", "fern")
        )
    ]
    for plot in ("accuracy", "depth"):
        yield f"{plot} plot of 256 descriptors", evaluate(plot, dataset="some", descriptors=specs)
    repeated = {"dataset": "some", "descriptors": ["lbp-8-1"], "repeats": 1000}
    yield "1,000 repeats", evaluate("accuracy", **repeated)
    yield "upload of 2,000 classes", upload("kinds", archive(2000, 2, 16, 16))
    cheap = {"dataset": "kinds", "protocol": "kfold"}
    yield "confusion of 2,000 classes", evaluate("confusion", descriptors=["lbp-8-1-riu2"], **cheap)
    many = ["lbp-8-1-riu2"] * 32
    yield "32 descriptors on 2,000 classes", evaluate("accuracy", descriptors=many, **cheap)
    yield "list of jobs", get("/v1/jobs")


GROUPS = {
    "images": image_trials,
    "models": model_trials,
    "datasets": dataset_trials,
    "classifiers": classifier_trials,
    "evaluations": evaluation_trials,
}


class Outcome(NamedTuple):
    status: int | str
    seconds: float
    growth: int
    """The most that the server's processes together grew by, in bytes."""
    fault: str


@contextmanager
def watching_memory(server: Server) -> Iterator[list[int]]:
    processes, done = (
        [psutil.Process(server.process.pid), *family(server.process)],
        threading.Event(),
    )

    def resident() -> int:
        total = 0
        for process in processes:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def watch() -> None:
        while not done.wait(0.01):
            samples.append(resident())

    samples, watcher = [resident()], threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()


def attempt(trial: Trial, server: Server) -> Outcome:
    start = time.perf_counter()
    with watching_memory(server) as samples:
        try:
            reply = trial(server)
        except httpx.TransportError as failure:
            reply, fault = None, str(failure) or "no reply"
    seconds = time.perf_counter() - start
    if reply is not None:
        fault = reply.text[:200] if reply.is_error else ""
        if reply.status_code in (413, 422) and _NAMES_A_LIMIT.search(reply.text):
            fault = "a slow refusal" if reply.elapsed.total_seconds() > REFUSAL_SECONDS else ""
    status = "none" if reply is None else reply.status_code
    return Outcome(status, seconds, max(samples) - samples[0], fault)


def run_group(trials: Iterator[tuple[str, Trial]], only: str) -> Iterator[tuple[str, Outcome]]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        server = None
        for title, trial in trials:
            if not re.search(only, title):
                continue
            server = server or running.enter_context(
                serve(folder, command=[sys.executable, "-c", CAPPED], threads=1)
            )
            yield title, (outcome := attempt(trial, server))
            if outcome.status == "none":
                with suppress(httpx.TransportError):
                    for stalled in server.client.get("/v1/jobs", timeout=5).json()["items"][:1]:
                        server.client.post(f"/v1/jobs/{stalled['id']}/cancel", timeout=5)
                os.killpg(server.process.pid, signal.SIGKILL)
                running.close()
                server = None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"some of: {', '.join(GROUPS)}")
    parser.add_argument("--only", default="", help="a pattern for the titles of the trials to run")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the server is ended too
    print(table(["Trial", "Status", "Time", "Memory", "Fault"], []))
    faults = 0
    for group in options.groups or GROUPS:
        for title, (status, seconds, growth, fault) in run_group(GROUPS[group](), options.only):
            cells = title, str(status), duration(seconds), f"{growth / 1e6:,.0f} MB", fault
            print("|", " | ".join(cells), "|", flush=True)
            faults += bool(fault)
    sys.exit(f"{faults} trial(s) failed" if faults else None)


if __name__ == "__main__":
    main()
