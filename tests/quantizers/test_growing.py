import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score, mutual_info_score

import fernery
from fernery.engine.vectors import judges
from fernery.engine.vectors.answers import Answers
from fernery.engine.vectors.growing import Candidates, grow
from fernery.engine.vectors.ranker import cold_start, fit_ranker
from fernery.learning.quantizers.kmeans import cluster
from tests.quantizers import naive


def bags(seed, count=60):
    """Bags of vectors. In every third, the high values of dimension 2 are high in 4 as well."""
    rng = np.random.default_rng(seed)
    members = np.arange(count) % 3 == 0
    arrays = [rng.random((rng.integers(90, 150), 6), np.float32) for _ in members]
    for array, member in zip(arrays, members, strict=True):
        if member:
            planted = array[: len(array) // 6]
            planted[:, [2, 4]] = 0.7 + 0.3 * planted[:, [2, 4]]
    return arrays, members


def first_splits(arrays, count):
    """Candidates at the root, with each bag's answers to them."""
    rng = np.random.default_rng(1)
    dimensions, thresholds = rng.integers(6, size=count), rng.uniform(0.1, 0.9, count)
    answers = [array[:, dimensions] >= thresholds for array in arrays]
    yes = np.array([answer.sum(axis=0) for answer in answers], np.float32).T.copy()
    return Candidates(np.zeros(count, int), yes, np.float32([list(map(len, arrays))])), answers


def test_a_judge_sees_the_true_histograms():
    arrays, _ = bags(0, count=9)
    rng = np.random.default_rng(0)
    answers = Answers.blank(rng.integers(6, size=40), rng.random(40, np.float32), 9, 300)
    for index, array in enumerate(arrays):
        answers.record(index, array.T)

    class TakesTheLast:
        def choose(self, candidates):
            self.counts, self.moved = candidates.counts, candidates.yes[-1]
            return len(candidates.leaves) - 1

    judge = TakesTheLast()
    leaves, asked = grow(answers.trimmed(), judge, 12, 5, rng)
    tree = leaves, answers.dimensions[asked], answers.thresholds[asked]
    codes = [[naive.leaf_of(vector, *tree) for vector in array] for array in arrays]
    expected = np.transpose([np.bincount(found, minlength=12) for found in codes])
    np.testing.assert_array_equal(np.vstack([judge.counts, judge.moved]), expected)
    assert expected.sum(axis=1).all()


def test_the_screen_equals_fitting_a_ridge_regression_again():
    rng = np.random.default_rng(0)
    members, columns = rng.random((2, 70)) < 0.3, rng.random((9, 70), np.float32) / 20
    ridge = judges.RIDGE * 70

    def error(chosen):
        fit = Ridge(ridge).fit(np.float64(columns[chosen].T), members.T)
        residuals = fit.predict(columns[chosen].T) - members.T
        return (residuals**2).sum() + ridge * (fit.coef_**2).sum()

    screen = judges.Screen(members, leaves=5)
    for column in columns[:3]:
        screen.add(column)
    expected = [error([0, 1, 2]) - error([0, 1, 2, c]) for c in range(3, 9)]
    np.testing.assert_allclose(screen.gains(columns[3:]), expected, rtol=1e-2)


def test_without_screening_the_split_of_best_validation_ap_is_kept():
    arrays, members = bags(0)
    candidates, _ = first_splits(arrays, 25)
    sizes = candidates.counts[0]
    judge = judges.ImageJudge(members[None], sizes, 2, 25, np.random.default_rng(0))
    training, validation = judge.trials[0].halves
    assert sorted([*training, *validation]) == list(range(len(arrays)))

    def precision(yes):
        bins = np.stack([sizes - yes, yes]) * (1 / sizes)
        start, positives = cold_start(len(training), judges.PENALTY), int(members[training].sum())
        ranker = fit_ranker(bins.take(training, axis=1), positives, start, judges.TOLERANCE)
        return average_precision_score(members[validation], ranker.weights @ bins[:, validation])

    precisions = list(map(precision, candidates.yes))
    assert precisions[judge.choose(candidates)] == pytest.approx(max(precisions))
    assert np.median(precisions) < max(precisions) - 0.2


def test_the_patch_judge_keeps_the_split_of_best_normalised_information():
    arrays, members = bags(0)
    arrays = [array[:90] for array in arrays]
    candidates, answers = first_splits(arrays, 25)

    def score(c):
        sides = np.array([np.bincount(answer[:, c], minlength=2) for answer in answers])
        table = np.array([2 * sides[members].sum(axis=0), sides[~members].sum(axis=0)])
        information = mutual_info_score(None, None, contingency=table)
        return 2 * information / (entropy(table.sum(axis=0)) + entropy(table.sum(axis=1)))

    judge = judges.PatchJudge(members[None], candidates.counts[0])
    assert judge.choose(candidates) == np.argmax(list(map(score, range(25))))


@pytest.mark.parametrize(
    "spec", [{}, {"shortlist": 100}, {"method": "patch"}], ids=["screened", "unscreened", "patch"]
)
def test_a_planted_region_is_found_and_ranks_new_bags(spec):
    (arrays, members), (unseen, truth) = bags(0), bags(1)
    tree = fernery.train(
        arrays, members, kind="quantizer", features="own", trees=1, leaves=3, **spec
    )
    assert tree.members[0].dimensions[0] in (2, 4)
    ridge = Ridge(1e-3).fit(tree.histograms(arrays), members)
    assert average_precision_score(truth, ridge.predict(tree.histograms(unseen))) > 0.9


def test_kmeans_ends_with_each_center_the_mean_of_its_vectors():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(150, 5)) + rng.integers(4, size=(150, 1)) * 9
    centers = cluster(vectors.T.astype(np.float32, order="C"), 4, rng)
    codes = np.linalg.norm(vectors[:, None] - centers, axis=2).argmin(axis=1)
    np.testing.assert_allclose(centers, [vectors[codes == k].mean(0) for k in range(4)], atol=1e-4)
