import http.client
import io
import time
import zipfile
from contextlib import closing

import imagecodecs
import numpy as np

HISTOGRAMS = "/v1/descriptors/lbp-8-1/histograms"
CODES = "/v1/descriptors/lbp-8-1/codes"


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def png(pixels):
    return bytes(imagecodecs.png_encode(pixels))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def zipped(files, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return file.getvalue()


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return reply


def arrays(reply):
    """The array, or the arrays by name, in a reply."""
    loaded = np.load(io.BytesIO(ok(reply).content))
    return loaded if isinstance(loaded, np.ndarray) else dict(loaded)


def refused(reply, status, *words):
    """The problem in a reply, which must have this status and these words in its detail."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    assert problem["code"] and problem["title"]
    assert problem["request_id"] == reply.headers["x-request-id"]
    for word in words:
        assert word in problem["detail"], problem
    return problem


def begin(server, route, length, method="POST"):
    """A connection that has sent a request's headers, and none of its body."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.putrequest(method, route)
    connection.putheader("Authorization", server.client.headers.get("authorization", ""))
    connection.putheader("Content-Length", length)
    connection.endheaders()
    return closing(connection)


def wait_for_places(server, taken):
    """Until this many encoding requests are running or waiting."""
    line, deadline = f'requests_in_lane{{lane="encode"}} {taken}', time.monotonic() + 60
    while line not in server.client.get("/metrics").text:
        assert time.monotonic() < deadline
