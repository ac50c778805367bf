"""Uploads, training and encodes through random kills, then a check of all that was acknowledged.

python -m benchmarks.soak [--kills 100] [--seed 0]
"""

import argparse
import io
import itertools
import random
import socket
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
from PIL import Image

import fernery
from tests.faults.processes import eventually, family, is_alive, kill
from tests.service.helpers import noise, orphans, png, settings_in
from tests.serving import PATIENCE, serve

SPEC = {"support": 5, "depth": 6, "patches": 10_000, "trees": 96}
"""Three parts."""
VICTIMS = ("api", "worker", "trainer", "all")
MAX_UNFINISHED_JOBS = 3


def images_of(number: int) -> list[Any]:
    return [noise([number, index], (96, 96)) for index in range(6)]


class Users:
    """Clients that retry with the same Idempotency-Key until they get an answer."""

    def __init__(self, url: str) -> None:
        self.client = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)
        self.done = threading.Event()
        self.kept: list[int] = []
        self.deleted: list[int] = []
        self.jobs: dict[int, str] = {}
        self.encodes = 0
        self.retries = 0

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                reply = self.client.request(method, path, **options)
            except httpx.TransportError:
                assert time.monotonic() < deadline, "The service did not come back."
                self.retries += 1
                time.sleep(0.1)
                continue
            assert reply.is_success or (method, reply.status_code) == ("DELETE", 404), reply.text
            return reply

    def upload_and_train(self) -> None:
        for number in itertools.count():
            if self.done.wait(0.2):
                return
            files = [("files", (f"{i}.png", png(x))) for i, x in enumerate(images_of(number))]
            name, key = f"d{number}", {"Idempotency-Key": f"upload {number}"}
            self.call("POST", "/v1/datasets", data={"name": name}, files=files, headers=key)
            if self.unfinished_jobs() < MAX_UNFINISHED_JOBS:
                body = {"name": f"m{number}", "dataset": name, "spec": SPEC}
                key = {"Idempotency-Key": f"train {number}"}
                job = self.call("POST", "/v1/descriptors", json=body, headers=key).json()
                self.jobs[number] = job["id"]
            if number % 3 == 0:  # perhaps from under its job
                self.call("DELETE", f"/v1/datasets/{name}")
            (self.kept if number % 3 else self.deleted).append(number)

    def unfinished_jobs(self) -> int:
        latest = self.call("GET", "/v1/jobs", params={"limit": 20}).json()["items"]
        return sum(job["finished_at"] is None for job in latest)

    def encode(self) -> None:
        image, path = noise(0, (200, 200)), "/v1/descriptors/natural-7x7-d8/codes"
        expected = fernery.load("natural-7x7-d8").codes(image)
        while not self.done.wait(0.05):
            reply = self.call("POST", path, content=png(image))
            assert np.array_equal(np.load(io.BytesIO(reply.content)), expected)
            self.encodes += 1

    def listed(self, path: str) -> list[dict[str, Any]]:
        page = self.call("GET", path).json()
        items = page["items"]
        while page["next_cursor"]:
            page = self.call("GET", path, params={"cursor": page["next_cursor"]}).json()
            items += page["items"]
        return items

    def check(self) -> None:
        """Each object is there once and whole; each model is what the library learns."""
        assert [d["name"] for d in self.listed("/v1/datasets")] == [f"d{n}" for n in self.kept]
        for number in self.kept:
            items = self.listed(f"/v1/datasets/d{number}/items")
            for item, image in zip(items, images_of(number), strict=True):
                preview = self.call("GET", f"/v1/datasets/d{number}/items/{item['id']}/preview")
                assert np.array_equal(Image.open(io.BytesIO(preview.content)), image)
        assert sorted(job["id"] for job in self.listed("/v1/jobs")) == sorted(self.jobs.values())
        for number, job_id in self.jobs.items():
            job = self.call("GET", f"/v1/jobs/{job_id}", params={"wait": PATIENCE - 1}).json()
            assert job["status"] == "succeeded", job
            stored = self.call("GET", f"/v1/descriptors/m{number}/export").content
            assert stored == fernery.train(images_of(number), **SPEC).to_json()


def soak(folder: Path, kills: int, seed: int) -> None:
    rng, tally, seen = random.Random(seed), Counter[str](), list[psutil.Process]()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as running, ThreadPoolExecutor(2) as pool:
        server = running.enter_context(serve(folder, port=port, job_niceness=0))
        users = Users(server.url)
        clients = [pool.submit(users.upload_and_train), pool.submit(users.encode)]
        try:
            while tally.total() < kills and not any(client.done() for client in clients):
                time.sleep(rng.uniform(0, 6))
                victim, children = rng.choice(VICTIMS), family(server.process)
                seen += children
                if victim in ("api", "all"):
                    kill(server.process, *(children if victim == "all" else ()))
                    eventually(lambda children=children: not any(map(is_alive, children)))
                    running.close()
                    server = running.enter_context(serve(folder, port=port, job_niceness=0))
                elif targets := family(server.process, victim):
                    kill(*targets)
                else:
                    continue
                tally[victim] += 1
        finally:
            users.done.set()
        for client in clients:
            client.result()
        users.check()
        eventually(lambda: not orphans(settings_in(folder)))
        seen += family(server.process)
    assert not any(map(is_alive, seen))
    print(f"{tally.total()} kills: {dict(sorted(tally.items()))}")
    print(
        f"Checked {len(users.kept)} datasets, {len(users.deleted)} deletions, {len(users.jobs)} "
        f"jobs with their models and {users.encodes} encodes; {users.retries} calls were retried."
    )
    print("Nothing was lost, doubled or wrong, and no blob or process was left behind.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        soak(Path(folder), options.kills, options.seed)


if __name__ == "__main__":
    main()
