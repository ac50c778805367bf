"""Histograms over HTTP, beside a FastAPI and scikit-image service.

    python -m benchmarks.http

Both get four connections and share the machine's cores with the load generator. Turns alternate,
and each side keeps its median.
"""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import fernery
from benchmarks.harness import table
from benchmarks.http_client import Caller, grey_photograph, photograph, requests_a_second, saved
from fernery.images.files import decode
from tests.serving import serve

DESCRIPTOR = "natural-7x7-d8"
TURNS, SECONDS_A_TURN = 3, 1.5


@contextmanager
def baseline() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-m", "uvicorn", "benchmarks.baseline_service:app"]
        options = ["--log-level=warning", f"--fd={listener.fileno()}"]
        with subprocess.Popen(command + options, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/histograms"
            finally:
                process.terminate()


def check_answers(ours: str, peer: str, image: bytes) -> None:
    with Caller(ours, image) as call_ours, Caller(peer, image) as call_peer:
        found, theirs = (json.loads(call())["histograms"][0] for call in (call_ours, call_peer))
    assert np.array_equal(np.float32(found), fernery.load(DESCRIPTOR).histogram(decode(image)))
    assert len(theirs) == len(found) and np.isclose(sum(theirs), 1)


def report() -> str:
    inputs = [
        ("HTTP histogram, 200x200 PNG", saved(grey_photograph(200, 200), "PNG"), 3, 6),
        ("HTTP histogram, 1 Mpx JPEG", saved(photograph(1000, 1000), "JPEG", quality=90), 18, 35),
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder, serve(folder) as server, baseline() as peer:
        ours = f"{server.url}/v1/descriptors/{DESCRIPTOR}/histograms"
        server.run("/v1/descriptors", name="warm", spec={"kind": "lbp"})  # its worker is now idle
        for name, image, floor, goal in inputs:
            check_answers(ours, peer, image)
            turns = [
                [requests_a_second(url, image, SECONDS_A_TURN) for url in (ours, peer)]
                for _ in range(TURNS)
            ]
            rate, peer_rate = map(statistics.median, zip(*turns, strict=True))
            ratio = f"**{rate / peer_rate:.3g}x**"
            rows.append([name, f"{rate:,.0f}", f"{peer_rate:,.1f}", ratio, f"{floor}x", f"{goal}x"])
    return table(["Work", "Fernery, requests/s", "Peer", "Ratio", "Floor", "Goal"], rows)


if __name__ == "__main__":
    print(report())
