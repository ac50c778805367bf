"""Each input, interface and output format over HTTP, beside what it cannot do without.

    python -m benchmarks.http_formats [--sides 64 200 1000 3464 10000]

A cell gives one connection's best time, then in brackets that of the same decoding and encoding
in this process, with no HTTP and no output format.
"""

import argparse
import io
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import httpx
import imagecodecs
import numpy as np

import fernery
from benchmarks.harness import duration, seconds, table
from benchmarks.http_client import Caller, grey_photograph, photograph, saved
from fernery.engine.threads import thread_map
from fernery.formats.outputs import npy
from fernery.images.files import decode
from tests.serving import serve

DESCRIPTOR = "natural-7x7-d8"
SIDES = (64, 200, 1000, 3464, 10_000)


class Case(NamedTuple):
    name: str
    route: str
    body: bytes
    alone: Callable[[], object]
    content_type: str = "application/octet-stream"


def as_form(images: Sequence[bytes]) -> tuple[bytes, str]:
    request = httpx.Request("POST", "/", files=[("files", ("a.png", data)) for data in images])
    return request.read(), request.headers["content-type"]


def as_zip(images: Sequence[bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for index, data in enumerate(images):
            archive.writestr(f"{index}.png", data)
    return file.getvalue()


def cases(side: int) -> Iterator[Case]:
    descriptor, grey = fernery.load(DESCRIPTOR), grey_photograph(side, side)
    png, array = bytes(imagecodecs.png_encode(grey, level=1)), b"".join(npy(grey))

    def pool(data: bytes, grid: int = 1) -> object:
        return descriptor.histogram(decode(data), grid)

    for name, make in {
        "8-bit PNG": lambda: png,
        "16-bit TIFF": lambda: saved(grey * np.uint16(257), "TIFF"),
        "colour JPEG": lambda: saved(photograph(side, side), "JPEG", quality=90),
        "float npy": lambda: b"".join(npy(grey / np.float32(255))),
    }.items():
        body = make()
        yield Case(f"Histogram of a raw {name}", "histograms", body, partial(pool, body))

    body, content_type = as_form([png])
    yield Case("Histogram of a PNG in a form", "histograms", body, partial(pool, png), content_type)
    if side <= 1000:
        batch = [png] * 32
        pool_all = partial(thread_map, pool, batch)
        body, content_type = as_form(batch)
        yield Case("32 PNGs in a form", "histograms", body, pool_all, content_type)
        yield Case("32 PNGs in a zip", "histograms", as_zip(batch), pool_all)

    for format in ("npy", "npz", "json", "csv"):
        route = f"histograms?grid=8x8&format={format}"
        yield Case(f"8x8 grid of an npy, as {format}", route, array, partial(pool, array, 8))
    for format in ("npy", "npz", "png", "preview", "json"):
        name, route = f"Codes of an npy, as {format}", f"codes?format={format}"
        yield Case(name, route, array, lambda: descriptor.codes(decode(array)))


def report(sides: Sequence[int] = SIDES) -> str:
    cells: dict[str, dict[int, str]] = {}
    with tempfile.TemporaryDirectory() as folder, serve(folder, workers=0) as server:
        for side in sides:
            for case in cases(side):
                url = f"{server.url}/v1/descriptors/{DESCRIPTOR}/{case.route}"
                with Caller(url, case.body, case.content_type) as call:
                    over_http, alone = seconds(call, 0.1), seconds(case.alone, 0.05)
                cells.setdefault(case.name, {})[side] = f"{duration(over_http)} ({duration(alone)})"
    rows = ([name, *(row.get(side, "") for side in sides)] for name, row in cells.items())
    return table(["Call", *(f"{side}x{side}" for side in sides)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=SIDES)
    print(report(parser.parse_args().sides))
