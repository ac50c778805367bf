import resource

import psutil
import pytest

from tests.api.helpers import ok
from tests.serving import serve


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """Default settings, a worker, and the dataset `samples`."""
    with serve(tmp_path_factory.mktemp("data")) as running:
        ok(running.client.post("/v1/samples"), 201)
        yield running


@pytest.fixture(scope="package")
def client(server):
    return server.client


@pytest.fixture(scope="package")
def classifier(server):
    """The route of a quickly fitted linear classifier."""
    options = {"descriptor": "natural-5x5-d8", "method": "ridge", "grid": "1x1"}
    server.run("/v1/classifiers", name="samples", dataset="samples", **options)
    return "/v1/classifiers/samples"


@pytest.fixture(scope="package")
def strict(tmp_path_factory):
    """An API key, low limits, no worker, and only 300 MB of memory to spare."""
    settings = {
        "api_key": "open-sesame",
        "allowed_origins": "https://lab.example",
        "max_upload_bytes": 20_000_000,
        "max_model_bytes": 100_000,
        "max_unpacked_bytes": 20_000_000,
        "max_output_bytes": 40_000_000,
        "max_files": 30,
        "max_running_requests": 1,
        "max_waiting_requests": 1,
        "max_waiting_jobs": 2,
    }
    with serve(tmp_path_factory.mktemp("data"), workers=0, **settings) as running:
        if psutil.LINUX:
            cap = psutil.Process(running.process.pid).memory_info().data + 300_000_000
            resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (cap, cap))
        ok(running.client.post("/v1/samples"), 201)
        yield running
