import numpy as np
import pytest

import fernery


@pytest.fixture(scope="session")
def stripes():
    """Noisy stripes in three directions: 18 images and their labels."""
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:48, :56]
    ramps = {"across": rows, "down": columns, "slanted": (rows + columns) * 0.7}
    images = [
        (128 + 40 * np.sin(ramp + rng.uniform(0, 6)) + rng.normal(0, 20, ramp.shape)).astype("u1")
        for ramp in ramps.values()
        for _ in range(6)
    ]
    return images, np.repeat(list(ramps), 6).tolist()


@pytest.fixture(scope="session", params=["image", "patch", "kmeans"])
def quantizer(request, stripes):
    return fernery.train(*stripes, kind="quantizer", method=request.param, trees=2, leaves=6)
