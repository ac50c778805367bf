"""The soak test's clients, and the check of all that they were told is stored."""

import io
import itertools
import threading
import time
from typing import Any

import httpx
import numpy as np
from PIL import Image

import fernery
from tests.service.helpers import noise, png
from tests.serving import PATIENCE, Server

SPEC = {"support": 5, "depth": 6, "patches": 10_000, "trees": 96}
"""Three parts."""
LABELS = "aaabbb"
MAX_UNFINISHED_JOBS = 3
PROBE = noise(0, (96, 96))


def images_of(number: int) -> list[Any]:
    return [noise([number, index], (96, 96)) for index in range(len(LABELS))]


def files_of(number: int) -> dict[str, bytes]:
    return {f"{LABELS[i]}/{i}.png": png(image) for i, image in enumerate(images_of(number))}


class Users:
    """Clients that retry with the same Idempotency-Key until they get an answer."""

    def __init__(self, url: str) -> None:
        self.client = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)
        self.done = threading.Event()
        self.kept: list[int] = []
        self.deleted: list[int] = []
        self.jobs: dict[int, str] = {}
        self.encodes = self.retries = self.refusals = 0

    def call(self, method: str, path: str, **options: Any) -> httpx.Response:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                reply = self.client.request(method, path, **options)
            except httpx.TransportError:
                self.retries += 1
            else:
                if reply.is_success or (method, reply.status_code) == ("DELETE", 404):
                    return reply
                assert reply.json()["code"] == "storage_full", reply.text
                self.refusals += 1
            time.sleep(0.1)
        raise AssertionError("The service did not come back.")

    def upload(self, name: str, files: dict[str, bytes]) -> None:
        parts, key = [("files", file) for file in files.items()], {"Idempotency-Key": name}
        self.call("POST", "/v1/datasets", data={"name": name}, files=parts, headers=key)

    def upload_and_train(self) -> None:
        for number in itertools.count():
            if self.done.wait(0.2):
                return
            self.upload(f"d{number}", files_of(number))
            if self.unfinished_jobs() < MAX_UNFINISHED_JOBS:
                self.submit(number, is_classifier=len(self.jobs) % 3 == 0)
            if number % 3 == 0:  # perhaps from under its job
                self.call("DELETE", f"/v1/datasets/d{number}")
            (self.kept if number % 3 else self.deleted).append(number)

    def submit(self, number: int, is_classifier: bool) -> None:
        route, spec = ("classifiers", {}) if is_classifier else ("descriptors", {"spec": SPEC})
        body = {"name": f"m{number}", "dataset": f"d{number}", **spec}
        key = {"Idempotency-Key": f"train {number}"}
        self.jobs[number] = self.call("POST", f"/v1/{route}", json=body, headers=key).json()["id"]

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


class Checker:
    """Compares a registry with what the library learns, and with an undisturbed service."""

    def __init__(self, undisturbed: Server) -> None:
        self._undisturbed = undisturbed
        self._models: dict[int, Any] = {}

    def datasets(self, server: Server) -> list[int]:
        """Checks each pixel by pixel, and returns their numbers."""
        numbers = [int(dataset["name"][1:]) for dataset in _listed(server, "/v1/datasets")]
        for number in numbers:
            path = f"/v1/datasets/d{number}/items"
            for item, image in zip(_listed(server, path), images_of(number), strict=True):
                preview = server.client.get(f"{path}/{item['id']}/preview")
                assert np.array_equal(Image.open(io.BytesIO(preview.content)), image)
        return numbers

    def jobs(self, server: Server) -> list[dict[str, Any]]:
        """Waits for each and checks its model."""
        jobs = [server.wait(job) for job in _listed(server, "/v1/jobs")]
        for job in jobs:
            kind, name = job["kind"], job["name"]
            assert job["status"] == "succeeded", job
            assert _model(server, kind, name) == self._expected(kind, int(name[1:])), job
        return jobs

    def _expected(self, kind: str, number: int) -> Any:
        if number in self._models:
            return self._models[number]
        if kind == "descriptor":
            model = fernery.train(images_of(number), list(LABELS), **SPEC).to_json()
        else:
            self._undisturbed.upload(f"d{number}", files_of(number))
            self._undisturbed.run("/v1/classifiers", name=f"m{number}", dataset=f"d{number}")
            model = _model(self._undisturbed, kind, f"m{number}")
        return self._models.setdefault(number, model)


def _model(server: Server, kind: str, name: str) -> Any:
    """A descriptor's file, or a classifier's answer, since its file holds timings."""
    if kind == "descriptor":
        return server.client.get(f"/v1/descriptors/{name}/export").content
    answer = server.client.post(f"/v1/classifiers/{name}/predictions", content=png(PROBE))
    return answer.json()["predictions"]


def _listed(server: Server, path: str) -> list[dict[str, Any]]:
    page = server.client.get(path).json()
    items = page["items"]
    while page["next_cursor"]:
        page = server.client.get(path, params={"cursor": page["next_cursor"]}).json()
        items += page["items"]
    return items
