import stat

import httpx
import pytest

from fernery.api.access import with_key_for
from fernery.settings import Settings
from tests.api.helpers import ok, refused


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "https://elsewhere.example"}, "forbidden_origin"),
        ({"origin": "http://127.0.0.1:1"}, "forbidden_origin"),
        ({"origin": "null"}, "forbidden_origin"),
        ({"sec-fetch-site": "cross-site"}, "forbidden_origin"),
        ({"host": "elsewhere.example"}, "forbidden_host"),
        ({"host": "127.0.0.1.elsewhere.example:8000"}, "forbidden_host"),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, "forbidden_host"),
    ],
)
def test_other_sites_are_refused(client, headers, code):
    for reply in (
        client.get("/v1/datasets", headers=headers),
        client.post("/v1/samples", json={"name": "forged"}, headers=headers),
    ):
        assert refused(reply, 403, "FERNERY_ALLOWED_")["code"] == code
    refused(client.get("/v1/datasets/forged"), 404)


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "127.0.0.1:9", "[::1]:8000"])
def test_the_service_s_own_page_is_welcome(client, host):
    headers = {"host": host, "origin": f"http://{host}", "sec-fetch-site": "same-origin"}
    ok(client.get("/v1/datasets", headers=headers))


def test_an_allowed_origin_may_read_replies_and_problems(strict):
    origin = {"origin": "https://lab.example"}
    asking = {"access-control-request-method": "POST", "authorization": ""}
    for reply in (
        ok(strict.client.options("/v1/datasets", headers=origin | asking)),
        ok(strict.client.get("/v1/datasets", headers=origin)),
        ok(strict.client.get("/v1/datasets/none", headers=origin), 404),
    ):
        assert reply.headers["access-control-allow-origin"] == origin["origin"]
    refused(strict.client.get("/v1/datasets", headers={"origin": "https://b.example"}), 403)


@pytest.mark.parametrize("offered", ["", "Bearer", "Bearer open", "Basic open-sesame", b"\xff"])
@pytest.mark.parametrize("route", ["/v1/datasets", "/metrics", "/nowhere"])
def test_the_key_is_required(strict, route, offered):
    reply = strict.client.get(route, headers={"authorization": offered})
    refused(reply, 401, "API key")
    assert reply.headers["www-authenticate"] == "Bearer"


def test_the_page_docs_and_probes_need_no_key(strict):
    for route in ("/", "/docs", "/openapi.json", "/healthz", "/readyz"):
        ok(httpx.get(strict.url + route, trust_env=False))


def test_the_key_opens_any_host_name_and_is_never_logged(strict):
    ok(strict.client.get("/v1/datasets", headers={"host": "fernery.lab.example"}))
    assert "open-sesame" not in strict.log()


def test_off_loopback_a_key_is_made_and_kept(tmp_path, caplog):
    settings, file = Settings(data_dir=tmp_path, api_key=None), tmp_path / "api-key"
    assert with_key_for("127.0.0.1", settings).api_key is None and not file.exists()
    key = with_key_for("0.0.0.0", settings).api_key.get_secret_value()
    assert len(key) >= 32 and file.read_text().strip() == key
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert str(file) in caplog.text and key not in caplog.text
    assert with_key_for("::", settings).api_key.get_secret_value() == key


def test_an_emptied_key_file_does_not_open_the_service(tmp_path):
    (tmp_path / "api-key").write_text("\n")
    with pytest.raises(ValueError, match="api-key"):
        with_key_for("0.0.0.0", Settings(data_dir=tmp_path, api_key=None))
