"""Taking datasets in, and how soon a job gives its model or gives up the CPU.

python -m benchmarks.service DATA_FOLDER [scenes] [form] [patches] [archive] [job]
"""

import io
import statistics
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
import psutil

from benchmarks.harness import duration, table
from fernery.images.files import decode
from tests.faults.processes import ENDLESS, eventually, family, state, submit
from tests.service.helpers import noise, npz, png
from tests.serving import Server, serve

Row = tuple[str, str, str]


@contextmanager
def fresh_server(workers: int = 0, **settings: object) -> Iterator[Server]:
    with (
        tempfile.TemporaryDirectory() as folder,
        serve(folder, workers=workers, **settings) as server,
    ):
        eventually(lambda: server.client.get("/readyz").json().get("workers") == workers)
        yield server


def upload(server: Server, name: str, files: dict[str, bytes | IO[bytes]], items: int) -> float:
    start = time.perf_counter()
    assert server.upload(name, files)["items"] == items
    return time.perf_counter() - start


def peak_memory(server: Server) -> str:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return f"{int(status.partition('VmHWM:')[2].split()[0]) / 1000:.0f} MB"


def scenes(data: Path) -> Iterator[Row]:
    archives = {path.name: path.read_bytes() for path in sorted(data.glob("scenes15-*.zip"))}
    images = []
    for contents in archives.values():
        with zipfile.ZipFile(io.BytesIO(contents)) as archive:
            images += [archive.read(entry) for entry in archive.infolist() if not entry.is_dir()]

    def decode_all() -> float:
        start = time.perf_counter()
        for image in images:
            decode(image)
        return time.perf_counter() - start

    decoding = min(decode_all() for _ in range(3))
    with fresh_server() as server:
        storing = statistics.median(upload(server, name, archives, len(images)) for name in "abc")
    found = f"{duration(storing)}, {storing / decoding:.2f}x decoding them on one thread"
    yield f"Upload the {len(images):,} scenes15 images", found, "2x"


def form(data: Path) -> Iterator[Row]:
    files = {f"{i % 10}/{i}.png": png(noise(i, (200, 200))) for i in range(10_000)}
    with fresh_server() as server:
        found = f"{duration(upload(server, 'd', files, len(files)))}, {peak_memory(server)}"
    yield "Upload 10,000 files of 40 kB in one form", found, "500 MB"


def patches(data: Path) -> Iterator[Row]:
    stack = npz(patches=noise(0, (200_000, 7, 7)), labels=np.arange(200_000) % 10)
    with fresh_server(workers=1) as server:
        took = upload(server, "d", {"patches.npz": stack}, 200_000)
        yield "Upload 200,000 labelled patches", f"{duration(took)}, {peak_memory(server)}", ""
        start = time.perf_counter()
        server.run("/v1/descriptors", name="m", dataset="d", spec={"objective": "gain"})
        yield "Learn a supervised tree from them", duration(time.perf_counter() - start), ""


def archive(data: Path) -> Iterator[Row]:
    image = png(noise(0, (1000, 1000)))
    with tempfile.TemporaryFile() as file, fresh_server() as server:
        with zipfile.ZipFile(file, "w") as writer:
            for i in range(2150):
                writer.writestr(f"{i % 10}/{i}.png", image)
        took = upload(server, "d", {"large.zip": file}, 2150)
        yield "Upload a zip of 2.15 GB", f"{duration(took)}, {peak_memory(server)}", "500 MB"


def job(data: Path) -> Iterator[Row]:
    with fresh_server(workers=1) as server:
        server.upload("samples", {"kth.zip": (data / "kth-tips-train.zip").read_bytes()})

        def train_and_encode(name: str) -> float:
            start = time.perf_counter()
            server.run("/v1/descriptors", name=name, dataset="samples")
            path = f"/v1/descriptors/{name}/histograms"
            server.client.post(path, content=png(noise(0))).raise_for_status()
            return time.perf_counter() - start

        times = list(map(train_and_encode, "abcdefg"))
        found = f"{duration(statistics.median(times))}; the first, {duration(times[0])}"
        yield "Default training on kth-tips, from submitting to a histogram", found, "2 s"

        endless = submit(server, "endless", ENDLESS)
        eventually(lambda: "growing" in state(server, endless)["stage"])
        (trainer,) = family(server.process, "trainer")
        start = time.perf_counter()
        server.client.post(f"/v1/jobs/{endless['id']}/cancel").raise_for_status()
        with suppress(psutil.NoSuchProcess):
            while trainer.cpu_percent(0.05) > 25:
                pass
        yield "From cancelling to a free CPU", duration(time.perf_counter() - start), "1 s"


def fits(data: Path) -> Iterator[Row]:
    def start_fit(server: Server, name: str) -> dict[str, object]:
        server.upload(name, {"set.zip": (data / f"{name}-train.zip").read_bytes()})
        return dict(
            server.client.post("/v1/classifiers", json={"name": name, "dataset": name}).json()
        )

    took = []
    for workers in (1, 2):
        with fresh_server(workers, threads=1) as server:
            fit, start = start_fit(server, "uiuc"), time.perf_counter()
            assert server.wait(fit)["status"] == "succeeded"
            took.append(duration(time.perf_counter() - start))
    yield "Fit uiuc on one and on two workers, of one thread each", " and ".join(took), ""

    with fresh_server(workers=1) as server:
        server.upload("samples", {"kth.zip": (data / "kth-tips-train.zip").read_bytes()})
        fit, waits = start_fit(server, "scenes15"), []
        while state(server, fit)["finished_at"] is None:
            start = time.perf_counter()
            server.run("/v1/descriptors", name=f"short-{len(waits)}", dataset="samples")
            waits.append(time.perf_counter() - start)
        assert state(server, fit)["status"] == "succeeded"
    found = (
        f"{duration(statistics.median(waits))}; the longest of {len(waits)}, {duration(max(waits))}"
    )
    yield "Default training during a fit of scenes15, on one worker", found, "5 s"


def main() -> None:
    data, *chosen = sys.argv[1:] or sys.exit(__doc__)
    parts = [
        part for part in (scenes, form, patches, archive, job, fits) if part.__name__ in chosen
    ]
    rows = [
        row
        for part in parts or (scenes, form, patches, archive, job, fits)
        for row in part(Path(data))
    ]
    print(table(["Work", "Measured", "Limit"], rows))


if __name__ == "__main__":
    main()
