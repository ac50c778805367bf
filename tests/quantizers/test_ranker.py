import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score
from sklearn.svm import LinearSVC

from fernery.engine.vectors.ranker import average_precision, cold_start, fit_ranker
from tests.quantizers import naive

POSITIVES, TOLERANCE = 12, 1e-4


def overlapping_classes(seed):
    rows = np.random.default_rng(seed).normal(size=(45, 7)).astype(np.float32)
    rows[:POSITIVES] += 0.4
    return rows


def liblinear_weights(rows, penalty):
    """The same problem, as an SVM on every pair's difference and its opposite."""
    differences = naive.pair_differences(rows, POSITIVES)
    both, signs = np.vstack([differences, -differences]), np.repeat([1, -1], len(differences))
    svm = LinearSVC(
        C=penalty / len(both), loss="hinge", fit_intercept=False, max_iter=10**6, random_state=0
    )
    return svm.fit(both, signs).coef_[0]


@pytest.mark.parametrize("penalty", [0.1, 10, 300])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("warm", [False, True])
def test_cutting_planes_reach_liblinears_optimum(penalty, seed, warm):
    rows = overlapping_classes(seed)
    start = cold_start(len(rows), penalty)
    if warm:
        start = fit_ranker(rows.T[:4].copy(), POSITIVES, start, TOLERANCE).planes
    ours = fit_ranker(rows.T.copy(), POSITIVES, start, TOLERANCE).weights
    theirs = liblinear_weights(rows, penalty)
    objectives = [naive.ranking_objective(w, rows, POSITIVES, penalty) for w in (ours, theirs)]
    assert objectives[0] == pytest.approx(objectives[1], abs=2 * penalty * TOLERANCE)
    np.testing.assert_allclose(ours, theirs, atol=0.05 * np.linalg.norm(theirs))


@given(st.lists(st.integers(0, 6), min_size=2, max_size=80), st.data())
def test_average_precision_equals_scikit_learns_with_ties(scores, data):
    positives = data.draw(st.integers(1, len(scores) - 1))
    expected = average_precision_score(np.arange(len(scores)) < positives, scores)
    assert average_precision(np.float32(scores), positives) == pytest.approx(expected)
