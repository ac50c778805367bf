"""A real `fernery serve` process on a free loopback port."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

PATIENCE = 300  # seconds: a loaded machine may be compiling every kernel

_SERVING = re.compile(r"Serving on http://\S+:(\d+)")


@dataclass
class Server:
    url: str
    client: httpx.Client
    process: subprocess.Popen
    log_file: Path

    def log(self):
        return self.log_file.read_text()

    def upload(self, name, files, **fields):
        """A new dataset of {file name: bytes}."""
        parts = [("files", file) for file in files.items()]
        reply = self.client.post("/v1/datasets", data={"name": name, **fields}, files=parts)
        assert reply.status_code == 201, reply.text
        return reply.json()

    def wait(self, job):
        """The job as it is when it has ended."""
        return self.client.get(f"/v1/jobs/{job['id']}", params={"wait": PATIENCE}).json()

    def run(self, route, **body):
        """The result of a job that must succeed."""
        reply = self.client.post(route, json=body)
        assert reply.status_code == 202, reply.text
        job = self.wait(reply.json())
        assert job["status"] == "succeeded", job
        return job["result"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**settings):
    """This process's environment, with these settings and without the developer's own store."""
    private = {f"FERNERY_{name}" for name in ("API_KEY", "DATABASE_URL", "BLOB_URL", "DATA_DIR")}
    inherited = {name: value for name, value in os.environ.items() if name not in private}
    return inherited | {f"FERNERY_{name.upper()}": str(value) for name, value in settings.items()}


@contextmanager
def serve(data_dir, *, workers=1, port=0, env=None, command=None, **settings):
    """Keywords beyond these become FERNERY_* settings. The server leads a process group."""
    arguments = ["serve", f"--port={port}", f"--workers={workers}", f"--data-dir={data_dir}"]
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        process = subprocess.Popen(
            [*(command or [sys.executable, "-m", "fernery"]), *arguments],
            env=environment(**settings) | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            url = f"http://127.0.0.1:{_port_when_ready(process, Path(log.name))}"
            key = settings.get("api_key")
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            with httpx.Client(
                base_url=url, headers=headers, timeout=PATIENCE + 10, trust_env=False, verify=False
            ) as client:
                yield Server(url, client, process, Path(log.name))
        finally:
            _stop(process)


def _port_when_ready(process, log_file):
    deadline = time.monotonic() + PATIENCE
    while not (serving := _SERVING.search(log_file.read_text())):
        assert process.poll() is None and time.monotonic() < deadline, log_file.read_text()
        time.sleep(0.02)
    return serving[1]


def _stop(process):
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(60)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
