import pytest

from fernery.engine.simd import permutes

PATHS = [permutes.Vbmi(), permutes.Avx2(), None]


@pytest.fixture(scope="module", params=PATHS, ids=["vbmi", "avx2", "portable"])
def cpu_path(request):
    """Run a test on each of the tile routines that this CPU has, and with none."""
    if PATHS.index(request.param) < PATHS.index(permutes.best_permutes()):
        pytest.skip(f"this CPU has no {request.param}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(permutes, "best_permutes", lambda: request.param)
        yield request.param
