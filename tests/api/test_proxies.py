"""What a proxy's headers change, and what they cannot. tests/cluster has a real nginx."""

import pytest

from tests.api.helpers import ok, refused

PREFIXED = {"x-forwarded-prefix": "/tools/fernery/"}
FORWARDED = {
    "forwarded": "host=localhost;proto=http",
    "x-forwarded-host": "localhost",
    "x-forwarded-for": "127.0.0.1",
}


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"host": "elsewhere.example"}, "forbidden_host"),
        ({"host": "rebound.example", "sec-fetch-site": "same-origin"}, "forbidden_host"),
        ({"origin": "http://a.example", "x-forwarded-host": "a.example"}, "forbidden_origin"),
        ({"origin": "chrome-extension://abc", "sec-fetch-site": "none"}, "forbidden_origin"),
        (
            {"host": "localhost", "origin": "http://localhost", "sec-fetch-site": "cross-site"},
            "forbidden_origin",
        ),
    ],
)
def test_forwarded_headers_open_no_guard(client, headers, code):
    reply = client.get("/v1/datasets", headers=FORWARDED | PREFIXED | headers)
    assert refused(reply, 403)["code"] == code


@pytest.mark.parametrize("prefix", ["/static", "/docs"])
def test_a_prefix_cannot_make_a_route_look_open(strict, prefix):
    headers = {"authorization": "", "x-forwarded-prefix": prefix}
    refused(strict.client.get("/v1/datasets", headers=headers), 401)
    refused(strict.client.get(f"{prefix}/v1/datasets", headers=headers), 404)


@pytest.mark.parametrize("prefix", ["//a.example", "https://a.example", "/a'b", "/a/../b", "a"])
def test_a_prefix_must_be_a_plain_path(client, prefix):
    refused(client.get("/docs", headers={"x-forwarded-prefix": prefix}), 400, "X-Forwarded-Prefix")


def test_the_page_is_welcome_when_a_proxy_rewrites_the_host(strict):
    headers = {"origin": "https://fernery.example:8443", "sec-fetch-site": "same-origin"}
    ok(strict.client.get("/v1/datasets", headers=headers))


def test_a_redirect_names_no_host_or_scheme(client):
    assert ok(client.get("/v1/jobs/?limit=1"), 307).headers["location"] == "/v1/jobs?limit=1"
    moved = ok(client.get("/v1/jobs/", headers=PREFIXED), 307)
    assert moved.headers["location"] == "/tools/fernery/v1/jobs"


def test_a_prefix_holds_for_one_request_only(client):
    document = client.get("/openapi.json", headers=PREFIXED).json()
    assert document["servers"] == [{"url": "/tools/fernery"}]
    assert "servers" not in client.get("/openapi.json").json()
    assert client.put("/v1/datasets", headers=PREFIXED).headers["allow"] == "GET, POST"


def test_a_retry_may_come_by_another_way(client):
    body, key = {"name": "by either way"}, {"idempotency-key": "by either way"}
    first = ok(client.post("/v1/samples", json=body, headers=key | PREFIXED), 201).json()
    assert ok(client.post("/v1/samples", json=body, headers=key), 201).json() == first
    ok(client.delete(f"/v1/datasets/{first['id']}"), 204)
