"""The docs leave nothing out, and their examples work."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from fernery.settings import Settings
from tests.serving import environment, serve

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = re.compile(r"\bcurl |^fernery (train|encode|codes|fit|predict) ", re.MULTILINE)
ADDRESS = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")
STRICT_CURL = 'curl() { command curl --noproxy "*" -sS --fail-with-body "$@"; }'


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [(kind, code) for kind, code in blocks if kind == "python" or RUNNABLE.search(code)]


PAGES = [
    pytest.param(
        page, id=page.name, marks=() if page.stem in ("README", "api") else pytest.mark.slow
    )
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if examples(page)
]


def test_every_route_and_option_is_documented(client):
    text = (ROOT / "docs/api.md").read_text()
    paths = client.get("/openapi.json").json()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    documented = set(re.findall(r"^\| `((?:GET|POST|DELETE) /[^`?]*)`", text, re.MULTILINE))
    assert served == documented - {"GET /", "GET /docs", "GET /openapi.json"}
    calls = [call for path in paths.values() for call in path.values()]
    options = {option["name"] for call in calls for option in call.get("parameters", ())}
    assert not {name for name in options if not re.search(f"[`{{]{name}[`}}=]", text)}


def test_every_setting_is_documented():
    documented = set(re.findall(r"FERNERY_\w+", (ROOT / "docs/settings.md").read_text()))
    assert {f"FERNERY_{name.upper()}" for name in Settings.model_fields} <= documented


@pytest.fixture(scope="module")
def docs_server(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("data")) as running:
        yield running


@pytest.fixture
def new_registry(docs_server):
    for collection in ("jobs", "datasets", "classifiers", "descriptors"):
        for record in docs_server.client.get(f"/v1/{collection}").json()["items"]:
            if not record.get("read_only"):
                docs_server.client.delete(f"/v1/{collection}/{record['id']}")
    return docs_server


def run_shell(code, variables):
    """Run a block, and return the variables that it leaves for the next."""
    script = f"set -aeo pipefail\n{STRICT_CURL}\n{code}\nenv -0 > .variables"
    done = subprocess.run(["bash", "-c", script], env=variables, capture_output=True, timeout=600)
    assert done.returncode == 0, f"{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return dict(line.split("=", 1) for line in Path(".variables").read_text().split("\0") if line)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_work(page, new_registry, tmp_path, monkeypatch):
    for folder in ("app", "models"):  # as at the repository's root, which stays clean
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables, names = environment() | {"PATH": path}, {"__name__": "example"}
    for kind, code in examples(page):
        assert "://" not in ADDRESS.sub("", code), "An example may call only the local server."
        code = ADDRESS.sub(new_registry.url, code)
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            variables = run_shell(code, variables)
    for job in new_registry.client.get("/v1/jobs").json()["items"]:
        assert new_registry.wait(job)["status"] != "failed", new_registry.wait(job)
