"""The wheel, installed outside the checkout, is the whole product."""

import subprocess
import sys
from pathlib import Path

import pytest

from fernery.samples import sample_archive, sample_files
from tests.serving import serve

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_runs_the_main_job_from_a_read_only_folder_with_no_home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def uv(*arguments):
        subprocess.run(["uv", "--quiet", *arguments], check=True)

    uv("build", "--out-dir=dist", ROOT)  # by way of the source archive
    uv("export", "--frozen", "--no-dev", "--no-emit-project", f"--project={ROOT}", "-o", "lock.txt")
    uv("venv", f"--python={sys.executable}", "venv")
    (wheel,) = tmp_path.glob("dist/*.whl")
    uv("pip", "install", "--python=venv", "--requirements=lock.txt", wheel)
    (package,) = tmp_path.glob("venv/lib/*/site-packages/fernery")
    subprocess.run(["chmod", "-R", "a-w", package], check=True)

    homeless = {"HOME": "/dev/null", "XDG_CACHE_HOME": ""}
    with serve("data", command=[tmp_path / "venv/bin/fernery"], env=homeless) as server:
        server.upload("samples", {"train.zip": sample_archive("train")})
        server.run("/v1/descriptors", name="tree", dataset="samples", spec={})
        image = sample_files("test")[0].read_bytes()
        for name in ("tree", "natural-7x7-d8"):
            reply = server.client.post(f"/v1/descriptors/{name}/histograms", content=image)
            assert len(reply.json()["histograms"][0]) == 256
        for route in ("/", "/docs", "/v1/samples/test.zip"):
            assert server.client.get(route).status_code == 200
        assert server.client.get("/v1/samples").json()["items"]
