import numpy as np
import pytest
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fernery.learning.classify.batched import fit_in_batches
from fernery.learning.classify.calibration import calibrate
from fernery.learning.classify.folds import balanced_sample, batches
from fernery.learning.classify.methods import lda_heads, scores_of
from fernery.learning.classify.ridge import Ridge
from fernery.learning.classify.tables import Rows
from fernery.learning.stages import run_here


def clouds(each, length, apart=1.0, classes=3, seed=0):
    labels = np.arange(classes).repeat(each)
    vectors = np.random.default_rng(seed).normal(size=(len(labels), length))
    return (vectors + apart * np.eye(classes, length)[labels]).astype(np.float32), labels


def test_ridge_and_its_held_out_outputs_equal_refitting():
    vectors, row_classes = clouds(8, 30)
    classes, units = row_classes[::2], np.array([0, 1, 2, 3, 0, 4, 4, 5, 6, 7, 8, 8])
    ridge = Ridge(Rows(vectors, classes, units))  # two rows an image; units span classes too
    solution = ridge.solve(0.1)
    targets = np.eye(3)[row_classes]
    reference = linear_model.Ridge(alpha=0.1 * vectors.var(axis=0).sum())

    fitted = reference.fit(vectors, targets).predict(vectors) - targets.mean(axis=0)
    assert scores_of(ridge.head(solution), vectors) == pytest.approx(fitted, abs=1e-3)
    for image, unit in enumerate(units):
        kept = units.repeat(2) != unit
        refitted = reference.fit(vectors[kept], targets[kept]).predict(vectors[[2 * image]])[0]
        expected = refitted - targets[kept].mean(axis=0)
        assert solution.held_out[image] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("length", [5, 80])
def test_lda_agrees_with_scikit_learn(length):
    vectors, labels = clouds(10, length)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.3).fit(vectors, labels)
    ours, expected = (
        scores_of(lda_heads(vectors, labels)(0.3), vectors),
        theirs.decision_function(vectors),
    )
    assert ours - ours[:, :1] == pytest.approx(expected - expected[:, :1], rel=1e-3, abs=1e-2)


def test_a_hidden_fold_has_no_part_in_the_outputs():
    vectors, classes = clouds(10, 30)
    ridge = Ridge(Rows(vectors, classes, np.arange(30)), hiding=True)
    shown = (ridge.folds != 2)[:, None]
    targets = np.where(shown, np.eye(3)[classes] - np.eye(3)[classes[shown[:, 0]]].mean(axis=0), 0)
    reference = linear_model.Ridge(alpha=0.1 * vectors.var(axis=0).sum())
    for image, found in enumerate(ridge.solve(0.1).hidden[2]):
        kept = np.arange(30) != image
        refitted = reference.fit(vectors[kept], targets[kept]).predict(vectors[[image]])[0]
        assert found == pytest.approx(refitted - targets[kept].mean(axis=0), abs=1e-3)


def test_calibration_recovers_a_class_between_two_others():
    labels = np.arange(3).repeat(50)
    position = labels - 1 + np.random.default_rng(0).normal(0, 0.15, len(labels))
    outputs = np.column_stack([-position, 0 * position, position])  # the middle one never wins
    assert (calibrate(outputs, labels).scores(outputs).argmax(axis=1) == labels).mean() > 0.97


def in_batches(vectors, sets, labels, units):
    def rows_of(batch):
        yield from ()
        return lambda: Rows(vectors[batch], labels[batch], units[batch])

    return run_here(fit_in_batches(rows_of, sets, labels, units))


def test_fitting_in_batches_does_as_well_as_one_fit():
    (vectors, labels), (unseen, truth) = clouds(300, 40, 2), clouds(300, 40, 2, seed=1)
    units = np.arange(len(labels))

    def accuracy(size):
        sets = batches(labels, size, np.random.default_rng(0))
        fitted = in_batches(vectors, sets, labels, units)
        return (scores_of(fitted.head, unseen).argmax(axis=1) == truth).mean()

    assert accuracy(150) > accuracy(900) - 0.02 > 0.75


def test_a_repeat_in_a_later_batch_does_not_count_as_held_out():
    vectors, labels = clouds(20, 200, apart=0)
    vectors, labels, units = np.tile(vectors, (2, 1)), np.tile(labels, 2), np.arange(120) % 60
    sets = np.split(np.arange(120), 2)
    fitted = in_batches(vectors, sets, labels, units)
    assert (fitted.guesses[60:] == -1).all()
    assert 0.1 < np.mean(fitted.guesses[:60] == labels[:60]) < 0.55


def test_batches_are_bounded_and_each_holds_every_class():
    classes = np.repeat([0, 1, 2], [5000, 700, 2])
    sets = batches(classes, 500, np.random.default_rng(0))
    assert set(np.concatenate(sets)) == set(range(len(classes)))
    assert all(len(batch) < 520 and np.bincount(classes[batch]).min() >= 2 for batch in sets)


def test_a_sample_is_balanced_and_avoids_repeats():
    classes, units = np.repeat([0, 1], [90, 10]), np.append(np.arange(90), [90] * 7 + [91, 92, 93])
    sample = balanced_sample(classes, units, 8, np.random.default_rng(0))
    assert np.bincount(classes[sample]).tolist() == [4, 4]
    assert len(set(units[sample])) == 8
