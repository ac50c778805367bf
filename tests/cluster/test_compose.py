"""docker-compose.yml runs the main job, in the two ways that docs/deployment.md gives."""

import re
import subprocess
from pathlib import Path

import httpx
import pytest

from fernery.samples import sample_files
from tests.api.helpers import ok, refused
from tests.cluster.compose import compose_up
from tests.faults.isolation import ROOT, can_isolate, isolated
from tests.service.helpers import samples
from tests.serving import PATIENCE, Server

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.skipif(not can_isolate(), reason="needs a network namespace"),
]


def run_main_job(folder, clustered):
    with compose_up(Path(folder)) as containers:
        assert set(containers) == {"api", "worker", *["postgres", "s3"] * clustered}
        api, worker = containers["api"], containers["worker"]
        (port,) = api.service["ports"]
        url = f"http://api:{port['target']}"
        key = Path(api.path("/data/api-key")).read_text().strip()
        with httpx.Client(base_url=url, timeout=PATIENCE + 10, trust_env=False) as client:
            refused(client.get("/v1/descriptors"), 401)
            client.headers["Authorization"] = f"Bearer {key}"
            server = Server(url, client, api.process, None)
            server.upload("samples", samples())
            server.run("/v1/descriptors", name="tree", dataset="samples", spec={"depth": 8})
            image = sample_files("test")[0].read_bytes()
            reply = ok(client.post("/v1/descriptors/tree/histograms", content=image))
            assert len(reply.json()["histograms"][0]) == 256
            assert client.get("/readyz").json()["workers"] == 1

        for name in ("fernery.db", "blobs"):
            assert Path(api.path("/data"), name).exists() != clustered
        for container in (api, worker):
            container.process.terminate()
            assert container.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("clustered", [False, True], ids=["default", "cluster"])
def test_the_compose_file_runs_the_main_job(clustered, tmp_path):
    (tmp_path / ".env").touch()
    if clustered:
        guide = (ROOT / "docs/deployment.md").read_text()
        (write_secrets,) = re.findall(r"^\(umask.*?^END$", guide, re.MULTILINE | re.DOTALL)
        subprocess.run(["sh", "-c", write_secrets], cwd=tmp_path, check=True)
    assert isolated(__name__, "run_main_job", str(tmp_path), clustered, network=True) == 0
