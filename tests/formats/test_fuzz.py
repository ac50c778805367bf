"""The first cases of `benchmarks.fuzz`, in a child process."""

import pytest

from benchmarks.fuzz import fuzz


@pytest.mark.parametrize(
    ("target", "cases"),
    [
        ("images", 1000),
        ("forms", 1000),
        ("descriptors", 300),
        ("classifiers", 300),
        pytest.param("images", 20_000, marks=pytest.mark.slow),
        pytest.param("descriptors", 5000, marks=pytest.mark.slow),
        pytest.param("classifiers", 5000, marks=pytest.mark.slow),
    ],
)
def test_a_mutated_file_is_read_or_refused(target, cases):
    counts, faults = fuzz(target, range(cases))
    assert faults == []
    assert counts["read"] and counts["refused"]
