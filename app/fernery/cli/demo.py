"""A tour of the main job, against a temporary service."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fernery.cli.terminal import progress_bar
from fernery.errors import FerneryError, UnavailableError
from fernery.samples import sample_archive, sample_files

if TYPE_CHECKING:
    import httpx

# The tour must not touch the user's own registry, and finds its service by a line of the log.
_SETTINGS = {"DATABASE_URL": "", "BLOB_URL": "", "API_KEY": "", "LOG_LEVEL": "info"}


def demo() -> None:
    """Learn, encode and classify the sample images on a temporary service, showing each call."""
    import httpx

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with (
        tempfile.TemporaryDirectory(prefix="fernery-demo-") as folder,
        _temporary_service(Path(folder)) as url,
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
    ):
        _tour(_Caller(client))
    typer.echo("\nRun `fernery serve` and open http://127.0.0.1:8000 to try your own images.")


def _tour(api: "_Caller") -> None:
    train, test = sample_archive("train"), sample_archive("test")
    image = sample_files("test")[0]
    pixels = image.read_bytes()

    _heading("Upload a zip of class folders")
    dataset = api.upload("/v1/datasets", "samples", "train.zip", train).json()
    typer.echo(f"{dataset['items']} images: {dataset['classes']}")

    _heading("Learn a tree of pixel tests")
    spec = {"support": 7, "depth": 8}
    descriptor = api.run("/v1/descriptors", name="tree", dataset="samples", spec=spec)
    typer.echo(f"{descriptor['bins']} codes, learned in {descriptor['seconds']:.2f} s")

    _heading("Turn an image into a code map, and into a histogram")
    codes = api.send("/v1/descriptors/tree/codes?format=json", image.name, pixels).json()
    typer.echo(f"A map of shape {codes['shape']}, which begins {codes['codes'][0][:8]}")
    pooled = api.send("/v1/descriptors/tree/histograms?grid=2x2", image.name, pixels).json()
    typer.echo(f"{len(pooled['histograms'][0])} values")

    _heading("Fit a classifier, and try it on images that it has not seen")
    api.run("/v1/classifiers", name="textures", dataset="samples")
    answers = api.send("/v1/classifiers/textures/predictions", "test.zip", test).json()
    right = 0
    for answer in answers["predictions"]:
        right += answer["label"] == Path(answer["file"]).parent.name
        note = "" if answer["familiar"] else " (unfamiliar)"
        typer.echo(f"{answer['file']:<24} {answer['label']}{note}")
    typer.echo(f"{right} of {len(answers['predictions'])} are right.")


def _heading(text: str) -> None:
    typer.secho(f"\n# {text}", bold=True)


class _Caller:
    """Makes calls, and prints a curl command to the same effect."""

    def __init__(self, client: "httpx.Client") -> None:
        self._client = client

    def upload(self, route: str, name: str, file: str, data: bytes) -> "httpx.Response":
        self._show(route, "-F", f"name={name}", "-F", f"files=@{file}")
        return self._post(route, data={"name": name}, files={"files": (file, data)})

    def send(self, route: str, file: str, data: bytes) -> "httpx.Response":
        self._show(route, "--data-binary", f"@{file}")
        return self._post(route, content=data)

    def run(self, route: str, **body: Any) -> Any:
        """Submit a job, watch it, and give its result."""
        self._show(f"{route}?wait=300", "-d", json.dumps(body))
        job = self._post(route, json=body).json()  # without waiting, so as to show progress
        with progress_bar(job["kind"].capitalize()) as progress:
            while job["status"] in ("queued", "running"):
                progress(job["progress"], job["stage"] or "")
                job = self._client.get(f"/v1/jobs/{job['id']}?wait=0.2").json()
            if job["status"] != "succeeded":
                raise FerneryError(f"The job {job['status']}: {job['error']}")
        return job["result"]

    def _post(self, route: str, **body: Any) -> "httpx.Response":
        reply = self._client.post(route, **body)
        if reply.is_error:
            raise FerneryError(reply.json()["detail"])
        return reply

    def _show(self, route: str, *arguments: str) -> None:
        url = str(self._client.base_url.join(route))
        typer.secho(shlex.join(["curl", url, *arguments]), fg="cyan")


@contextmanager
def _temporary_service(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "fernery", "serve", "--port=0", f"--data-dir={folder}/data"]
    environment = os.environ | {f"FERNERY_{name}": value for name, value in _SETTINGS.items()}
    log = folder / "log"
    with log.open("wb") as file, subprocess.Popen(command, env=environment, stderr=file) as server:
        try:
            typer.echo("Starting a temporary service. A first start compiles, for half a minute.")
            while not (serving := re.search(r"Serving on (http://[\d.:]+)", log.read_text())):
                if server.poll() is not None:
                    raise UnavailableError(f"The service did not start: {log.read_text()}")
                time.sleep(0.05)
            yield serving[1]
        finally:
            server.terminate()
