import pytest

from fernery.engine.simd import routines


@pytest.fixture(scope="module", params=["tiles", "portable"])
def cpu_path(request):
    """Run a test with the AVX-512 routine where it applies, and again without it."""
    if request.param == "tiles" and not routines.has_byte_permutes():
        pytest.skip("this CPU has no AVX-512 VBMI")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routines, "has_byte_permutes", lambda: request.param == "tiles")
        yield request.param
