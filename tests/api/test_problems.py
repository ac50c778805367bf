"""Whatever goes wrong, the reply is a problem that names the cause."""

import errno
import resource

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fernery.api.problems import explain
from tests.api.helpers import HISTOGRAMS, noise, npy, ok, png, refused

FORM = {"content-type": "multipart/form-data; boundary=b"}
WHOLE_FORM = (
    b'--b\r\nContent-Disposition: form-data; name="grid"\r\n\r\n2\r\n'
    b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\n'
    + png(noise(6, 6))
    + b"\r\n--b--"
)


def spec(**fields):
    return {"json": {"name": "bad", "dataset": "samples", "spec": fields}}


@pytest.mark.parametrize(
    ("call", "sent", "status", "code", "words"),
    [
        ("GET /nowhere", {}, 404, "not_found", "/docs"),
        ("GET /static/nothing.js", {}, 404, "not_found", ""),
        ("PUT /v1/datasets", {}, 405, "method_not_allowed", ""),
        ("GET /v1/jobs/none", {}, 404, "not_found", "none"),
        ("GET /v1/jobs/none?wait=nan", {}, 422, "invalid_request", "wait"),
        ("GET /v1/datasets?limit=0", {}, 422, "invalid_request", "limit"),
        ("DELETE /v1/descriptors/lbp-8-1", {}, 409, "read_only", "lbp-8-1"),
        ("POST /v1/descriptors", {}, 422, "invalid_request", "body"),
        ("POST /v1/descriptors", {"content": b"{'a'}"}, 422, "invalid_request", "JSON"),
        ("POST /v1/descriptors", {"content": rb'"\ud800"'}, 422, "invalid_request", "JSON"),
        ("POST /v1/descriptors", {"content": b"\xff"}, 422, "invalid_request", "UTF-8"),
        ("POST /v1/descriptors", spec(depth=17), 422, "invalid_request", "depth"),
        ("POST /v1/descriptors", spec(dpeth=8), 422, "invalid_request", "dpeth"),
        ("POST /v1/descriptors/import?name=a", {"content": b"{}"}, 422, "invalid_model", "format"),
        ("POST /v1/classifiers/import?name=a", {"content": b"PK"}, 422, "invalid_model", ""),
        ("POST /v1/datasets", {"files": {"files": b"x"}}, 422, "invalid_request", "name"),
        ("POST /v1/datasets?name=a", {}, 422, "no_image", "'files'"),
        ("POST /v1/datasets", {"content": b"x", "headers": FORM}, 400, "malformed_form", ""),
    ],
)
def test_refusals(client, call, sent, status, code, words):
    assert refused(client.request(*call.split(), **sent), status, words)["code"] == code


def test_a_wrong_method_is_told_the_right_ones(client):
    assert set(client.put("/v1/datasets").headers["allow"].split(", ")) >= {"GET", "POST"}


@given(st.integers(0, len(WHOLE_FORM) - 1))
def test_a_cut_off_form_is_refused(client, length):
    refused(client.post(HISTOGRAMS, content=WHOLE_FORM[:length], headers=FORM), 400, "form")


@given(st.integers(0, len(WHOLE_FORM)), st.integers(0, 8), st.binary(max_size=8))
def test_a_garbled_form_is_never_the_server_s_fault(client, start, cut, inserted):
    garbled = WHOLE_FORM[:start] + inserted + WHOLE_FORM[start + cut :]
    assert client.post(HISTOGRAMS, content=garbled, headers=FORM).status_code < 500


@pytest.mark.skipif(not psutil.LINUX, reason="needs prlimit")
def test_a_body_that_the_disk_cannot_take_is_refused_until_there_is_room(strict):
    image, pid = npy(noise(4200, 4200)), strict.process.pid
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE, (2_000_000, resource.RLIM_INFINITY))
    try:
        reply = strict.client.post(HISTOGRAMS, content=image)
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)
    assert refused(reply, 503, "disk")["code"] == "storage_full"
    ok(strict.client.post(HISTOGRAMS, content=image))


def test_an_unforeseen_failure_is_logged_and_not_shown(caplog):
    reply = explain(OSError(errno.EIO, "a secret path"))
    assert reply.status_code == 500 and b"secret" not in reply.body
    assert "a secret path" in caplog.text
