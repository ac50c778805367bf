"""A load generator light enough to share two cores with the server, and images to send."""

import io
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
from PIL import Image
from skimage import data

from fernery.engine.arrays import Array


def photograph(height: int, width: int) -> Array:
    """A colour photograph, repeated and never enlarged, so that each part has real detail."""
    return np.tile(data.astronaut(), (-(-height // 512), -(-width // 512), 1))[:height, :width]


def grey_photograph(height: int, width: int) -> Array:
    return np.asarray(Image.fromarray(photograph(height, width)).convert("L"))


def saved(pixels: Array, format: str, **options: int) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


class Caller:
    """One kept-alive connection that makes the same POST again and again."""

    def __init__(self, url: str, body: bytes, content_type: str = "application/octet-stream"):
        parts = urlsplit(url)
        self._socket = socket.create_connection((parts.hostname, parts.port), timeout=120)
        self._replies = self._socket.makefile("rb")
        self._request = (
            f"POST {parts.path}?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
            f"Content-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body

    def __enter__(self) -> "Caller":
        return self

    def __exit__(self, *failure: object) -> None:
        self._replies.close()
        self._socket.close()

    def __call__(self) -> bytes:
        self._socket.sendall(self._request)
        status, length = self._replies.readline(), 0
        while (line := self._replies.readline()).strip():
            if line.startswith(b"content-length:"):
                length = int(line[15:])
        reply = self._replies.read(length)
        if b" 200 " not in status:
            raise RuntimeError(f"{status!r}: {reply!r}")
        return reply


def latencies(url: str, body: bytes, duration: float, connections: int = 1) -> Array:
    """The seconds that each call took, with every connection calling for `duration` seconds."""

    def keep_calling(_: int) -> list[float]:
        with Caller(url, body) as call:
            moments = [time.perf_counter()]
            while moments[-1] < moments[0] + duration:
                call()
                moments.append(time.perf_counter())
        return list(np.diff(moments))

    with ThreadPoolExecutor(connections) as pool:
        return np.concatenate(list(pool.map(keep_calling, range(connections))))


def requests_a_second(url: str, body: bytes, duration: float, connections: int = 4) -> float:
    return connections / float(latencies(url, body, duration, connections).mean())
