"""The service behind nginx with TLS, at the root and under a sub-path."""

from dataclasses import replace
from urllib.parse import quote

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from tests.api.helpers import ok, refused
from tests.cluster.nginx import nginx
from tests.service.helpers import noise, png, samples
from tests.serving import PATIENCE, serve
from tests.web.conftest import browser, page  # noqa: F401
from tests.web.test_page import card, expect_picture, expect_tidy, press, visit

pytestmark = pytest.mark.cluster

KEY = "a-key-for-this-test"


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("data"), api_key=KEY, max_upload_bytes=8 << 20) as server:
        server.upload("samples", samples())
        server.client.close()  # so that every connection is the proxy's
        yield server


@pytest.fixture(scope="module", params=["", "/tools/fernery"], ids=["root", "sub-path"])
def proxied(request, direct, tmp_path_factory):
    with (
        nginx(tmp_path_factory.mktemp("nginx"), direct.url, request.param) as (url, trust),
        httpx.Client(
            base_url=url,
            headers=direct.client.headers,
            verify=trust,
            timeout=PATIENCE,
            trust_env=False,
        ) as client,
    ):
        yield replace(direct, url=url, client=client)


def follow(server, link):
    target = server.client.base_url.join(link)
    assert str(target).startswith(f"{server.url}/v1/")
    return ok(server.client.get(target))


def test_locations_links_and_redirects_lead_back_through_the_proxy(proxied):
    client = proxied.client
    body = {"dataset": "samples", "descriptor": "lbp-8-1"}
    submitted = ok(client.post(f"/v1/extractions?wait={PATIENCE}", json=body), 202)
    job = follow(proxied, submitted.headers["location"]).json()
    assert job == submitted.json() == client.post(f"/v1/jobs/{job['id']}/cancel").json()
    for route in ("/v1/jobs", "/v1/extractions"):
        assert client.get(route).json()["items"][0] == job
    assert follow(proxied, job["result"]["csv"]).text.startswith("file,label")
    assert follow(proxied, job["result"]["npz"]).content.startswith(b"PK")

    sample = client.get("/v1/samples").json()["items"][0]
    assert follow(proxied, sample["url"]).content.startswith(b"\x89PNG")
    moved = ok(client.get("/v1/descriptors/?limit=1"), 307)
    assert len(follow(proxied, moved.headers["location"]).json()["items"]) == 1


def test_large_bodies_and_odd_names_get_through(proxied):
    name = "50% é?#"
    assert proxied.upload(name, {"a.png": png(noise(0, (2000, 2000)))})["items"] == 1
    ok(proxied.client.delete(f"/v1/datasets/{quote(name)}"), 204)
    too_large = proxied.client.post("/v1/previews", content=bytes(9 << 20))
    refused(too_large, 413, "FERNERY_MAX_UPLOAD_BYTES")


def test_the_proxy_reuses_its_connection(proxied):
    def peers():
        ok(proxied.client.get("/healthz"))
        connections = psutil.Process(proxied.process.pid).net_connections()
        return {each.raddr for each in connections if each.status == psutil.CONN_ESTABLISHED}

    assert peers() == peers() != set()


def test_the_guards_hold(proxied):
    refused(proxied.client.get("/v1/datasets", headers={"authorization": ""}), 401)
    other = {"origin": "https://a.example", "x-forwarded-host": "a.example"}
    refused(proxied.client.get("/v1/datasets", headers=other), 403)


def test_a_service_without_a_key_stays_closed(tmp_path):
    with (
        serve(tmp_path / "data", workers=0) as server,
        nginx(tmp_path, server.url, "") as (url, trust),
    ):
        headers = {"host": "lab.example"}
        reply = httpx.get(f"{url}/v1/datasets", headers=headers, verify=trust, trust_env=False)
        refused(reply, 403, "FERNERY_API_KEY")


def test_the_page_and_the_reference_work(proxied, page):  # noqa: F811
    failures = []
    page.goto(proxied.url)
    page.get_by_label("API key", exact=True).fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator(".classes strong")).to_have_text(["brick", "grass", "gravel"])
    page.on("response", lambda reply: reply.status >= 400 and failures.append(reply.url))
    visit(page, "Try")
    press(page, "gravel-09.png")
    expect_picture(card(page, "Code map"))
    expect(card(page, "Code map").locator(".curl")).to_contain_text(f"{proxied.url}/v1/samples/")
    expect_tidy(page)

    page.get_by_role("link", name="API reference").click()
    page.get_by_text("check_health").click()
    press(page, "Try it out")
    with page.expect_response(f"{proxied.url}/healthz") as answer:
        press(page, "Execute")
    assert answer.value.ok
    assert failures == []
