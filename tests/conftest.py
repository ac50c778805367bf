import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of public image sets (`data/`) and conformance files (`formats/`)."""
    if "FERNERY_TEST_DATA" not in os.environ:
        pytest.skip("FERNERY_TEST_DATA is not set")
    return Path(os.environ["FERNERY_TEST_DATA"])
