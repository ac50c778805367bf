"""Each limit, on a server whose memory is capped far below what these calls ask for."""

import json
import struct
import zipfile
import zlib

import pytest

from tests.api.helpers import (
    CODES,
    HISTOGRAMS,
    begin,
    noise,
    ok,
    png,
    refused,
    wait_for_places,
    zipped,
)

SMALL = png(noise(16, 16))
UPLOADS = [HISTOGRAMS, "/v1/datasets?name=refused"]


def claiming(width, height, depth=8):
    """A PNG whose header gives this size."""
    header = b"IHDR" + struct.pack(">IIB", width, height, depth) + SMALL[25:29]
    return SMALL[:12] + header + struct.pack(">I", zlib.crc32(header)) + SMALL[33:]


@pytest.mark.parametrize(
    ("route", "setting"),
    [
        *((route, "FERNERY_MAX_UPLOAD_BYTES") for route in UPLOADS),
        ("/v1/descriptors/import?name=big", "FERNERY_MAX_MODEL_BYTES"),
        ("/v1/descriptors", "FERNERY_MAX_JSON_BYTES"),
    ],
)
def test_bytes(strict, route, setting):
    with begin(strict, route, 10**12) as connection:
        reply = connection.getresponse()
        assert reply.status == 413 and setting in json.load(reply)["detail"]
    unannounced = (b" " * 1_000_000 for _ in range(21))
    refused(strict.client.post(route, content=unannounced), 413, setting)


@pytest.mark.parametrize("route", UPLOADS)
@pytest.mark.parametrize(
    ("sent", "setting"),
    [
        ({"content": claiming(60_000, 60_000)}, "FERNERY_MAX_PIXELS"),
        ({"files": [("files", SMALL)] * 31}, "FERNERY_MAX_FILES"),
        ({"content": zipped({f"{i}.png": SMALL for i in range(31)})}, "FERNERY_MAX_FILES"),
        (
            {"content": zipped({"a.png": SMALL + bytes(21_000_000)}, zipfile.ZIP_DEFLATED)},
            "FERNERY_MAX_UNPACKED_BYTES",
        ),
    ],
    ids=["pixels", "form", "archive", "unpacked"],
)
def test_content(strict, route, sent, setting):
    refused(strict.client.post(route, **sent), 413, setting)
    refused(strict.client.get("/v1/datasets/refused"), 404)


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("grid=1000x1000", {"content": SMALL}),
        ("cell=1&format=npy", {"content": png(noise(200, 200))}),
        ("grid=50x50&format=npy", {"files": [("files", SMALL)] * 20}),
    ],
    ids=["grid", "cell", "images"],
)
def test_histogram_size(strict, query, sent):
    reply = strict.client.post(f"{HISTOGRAMS}?{query}", **sent)
    refused(reply, 422, "FERNERY_MAX_OUTPUT_BYTES", ",000 bytes", "extraction")


def test_code_map_size_is_known_from_the_header(strict):
    route = CODES.replace("lbp-8-1", "natural-7x7-d10")
    reply = strict.client.post(f"{route}?format=json", content=claiming(15_000, 15_000))
    refused(reply, 422, "FERNERY_MAX_OUTPUT_BYTES", "npy")
    refused(strict.client.post(route, content=claiming(60_000, 60_000)), 413, "FERNERY_MAX_PIXELS")


def test_running_out_of_memory_is_survived(strict):
    reply = strict.client.post(HISTOGRAMS, content=claiming(15_000, 15_000, depth=16))
    assert refused(reply, 503)["code"] == "out_of_memory"
    ok(strict.client.post(HISTOGRAMS, content=SMALL))


def test_unread_replies(strict):
    route, image = f"{HISTOGRAMS}?cell=1&format=npy", png(noise(180, 180))
    with begin(strict, route, len(image)) as slow:
        slow.send(image)
        unread = slow.getresponse()
        refused(strict.client.post(route, content=image), 503, "FERNERY_MAX_OUTPUT_BYTES")
        assert len(unread.read()) > 180 * 180 * 256 * 4
    ok(strict.client.post(route, content=image))


def test_spec_cost(strict):
    spec = {"support": 31, "depth": 16, "trees": 256, "patches": 2_000_000}
    body = {"dataset": "samples", "descriptors": [spec], "protocol": "random", "repeats": 100}
    refused(strict.client.post("/v1/evaluations", json=body), 422, "FERNERY_MAX_JOB_COST")


def test_waiting_jobs(strict):
    body = {"dataset": "samples", "descriptor": "lbp-8-1"}
    jobs = [ok(strict.client.post("/v1/extractions", json=body), 202).json() for _ in range(2)]
    reply = strict.client.post("/v1/extractions", json=body)
    refused(reply, 503, "FERNERY_MAX_WAITING_JOBS")
    assert int(reply.headers["retry-after"]) > 0
    assert "fernery_jobs_queued 2" in strict.client.get("/metrics").text
    for job in jobs:
        ok(strict.client.delete(f"/v1/jobs/{job['id']}"), 204)


def test_waiting_requests(strict):
    with begin(strict, HISTOGRAMS, len(SMALL)) as first, begin(strict, HISTOGRAMS, len(SMALL)):
        wait_for_places(strict, 2)
        reply = strict.client.post(HISTOGRAMS, content=SMALL)
        refused(reply, 503, "FERNERY_MAX_WAITING_REQUESTS")
        assert int(reply.headers["retry-after"]) > 0
        strict.upload("other-lane", {"a.png": SMALL})
        first.send(SMALL)
        assert first.getresponse().status == 200
    wait_for_places(strict, 0)  # the client that left gave its place back
