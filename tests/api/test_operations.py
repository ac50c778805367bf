"""Probes, metrics, logs, pages, and stopping."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.api.helpers import HISTOGRAMS, begin, noise, ok, png, wait_for_places
from tests.serving import serve

IMAGE = png(noise(16, 16))


def test_probes(strict):
    assert ok(strict.client.get("/healthz")).json() == {"status": "ok"}
    health = ok(strict.client.get("/readyz")).json()
    assert health == {"ready": True, "database": True, "blobs": True, "workers": 0}


def test_metrics_count_by_route_template_stage_and_refusal(client):
    def total(name, **labels):
        families = text_string_to_metric_families(client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def totals():
        route = "/v1/descriptors/{ref}/histograms"
        return [
            total("fernery_request_duration_seconds_count", route=route, status="200"),
            total("fernery_stage_duration_seconds_count", route=route, stage="decode"),
            total("fernery_refusals_total", code="not_found"),
        ]

    before = totals()
    ok(client.post(HISTOGRAMS, content=IMAGE))
    client.get("/no-such-route")
    assert totals() == [count + 1 for count in before]
    assert "no-such-route" not in client.get("/metrics").text


def test_each_request_is_one_json_line_with_its_id(server, client):
    given = client.get("/v1/datasets/a%0Ab", headers={"x-request-id": "trace-1"})
    made = client.get("/v1/datasets", headers={"x-request-id": "not a plain id"})
    client.get("/healthz")  # by its reply, the lines before it are written
    assert given.headers["x-request-id"] == "trace-1"
    lines = {line.get("request_id"): line for line in map(json.loads, server.log().splitlines())}
    assert {"path": "/v1/datasets/a\nb", "status": 404}.items() <= lines["trace-1"].items()
    assert lines[made.headers["x-request-id"]]["status"] == 200


def test_the_page_and_docs_load_nothing_from_elsewhere(client):
    for route in ("/", "/docs"):
        links = re.findall(r'(?:src|href)="([^"#]+)"', ok(client.get(route)).text)
        assert links and not [link for link in links if link.startswith(("http", "//"))]
        for link in links:
            assert link.startswith("data:") or client.get(link).is_success
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'self'" in policy and "unsafe" not in policy


def test_sigterm_finishes_requests_and_frees_those_that_wait(tmp_path):
    with serve(tmp_path, workers=0) as server:
        body = {"name": "never", "spec": {"kind": "lbp"}}
        job = ok(server.client.post("/v1/descriptors", json=body), 202).headers["location"]
        with (
            begin(server, f"{job}?wait=3600", 0, "GET") as waiting,
            begin(server, HISTOGRAMS, len(IMAGE)) as unfinished,
        ):
            wait_for_places(server, 1)
            server.process.terminate()
            assert json.load(waiting.getresponse())["status"] == "queued"
            unfinished.send(IMAGE)
            assert len(json.load(unfinished.getresponse())["histograms"][0]) == 256
        assert server.process.wait(60) == 0
