import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import average_precision_score, confusion_matrix
from sklearn.neighbors import KNeighborsClassifier

import fernery
from fernery.errors import InvalidInputError
from fernery.learning import evaluation
from fernery.learning.evaluation import Comparison, running
from fernery.learning.evaluation.results import average_precision
from fernery.learning.examples import Examples
from tests.classify.makers import drawn, noise, stripes, to_bytes

SMALL = {"support": 3, "depth": 4, "patches": 500}


def faint(label, rng):
    """Hard enough that some are mistaken."""
    return to_bytes(0.12 * stripes(label, rng) + 0.88 * noise(label, rng))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=30))
def test_average_precision_agrees_with_scikit_learn(pairs):
    relevant, scores = map(np.array, zip((True, 3), (False, 3), *pairs, strict=True))
    expected = average_precision_score(relevant, scores)
    assert average_precision(relevant, scores) == pytest.approx(expected)


def test_the_figures_equal_those_worked_out_apart():
    train, test = drawn(faint, 3, 6), drawn(faint, 3, 10, seed=1)
    [result] = fernery.evaluate(*train, ["lbp-8-1-u2"], test=test).descriptors
    histograms = fernery.load("lbp-8-1-u2").histograms
    nearest = KNeighborsClassifier(1, p=1).fit(histograms(train[0]), train[1])
    expected = confusion_matrix(test[1], nearest.predict(histograms(test[0])))
    assert result.confusion == expected.tolist()
    assert result.accuracy.mean == pytest.approx(expected.trace() / 30)
    assert result.accuracy.mean < 1
    assert result.per_class[1].accuracy == expected[1, 1] / 10
    assert result.per_class[1].precision == expected[1, 1] / expected[:, 1].sum()
    assert (result.length, result.relearned) == (59, False)
    assert result.encode_ms > 0


@pytest.mark.parametrize("method", ["nn-l1", "nn-chi2", "svm", "lda", "ridge"])
def test_every_method_separates_stripes(method):
    result = fernery.evaluate(*drawn(stripes, 3, 5), [SMALL], method=method)
    assert result.descriptors[0].accuracy.min == 1
    assert result.descriptors[0].mean_average_precision.mean == 1


def test_each_repeat_learns_anew_on_the_same_splits_and_never_from_test_images(monkeypatch):
    lessons = []

    def watched(spec, examples, progress, to_keep):
        lessons.append((spec.seed, set(examples.keys)))
        return fernery.load("lbp-8-1-u2")

    monkeypatch.setattr(running, "learn", watched)
    images, labels = drawn(faint, 2, 12)
    result = fernery.evaluate(images, labels, [SMALL, {}], protocol="random", repeats=3)
    assert lessons[:3] == lessons[3:]
    assert [seed for seed, _ in lessons[:3]] == [0, 1, 2]
    first, second = result.descriptors
    assert first.confusion == second.confusion
    assert first.accuracy.min < first.accuracy.mean < first.accuracy.max

    test = images[::3], labels[::3]
    assert fernery.evaluate(images, labels, test=test).repeats_withheld == 8
    assert not lessons[-1][1] & set(Examples.from_arrays(test[0]).keys)


def test_parts_run_in_any_order_and_travel_as_json():
    examples = Examples.from_arrays(*drawn(faint, 2, 6))
    spec = evaluation.EvaluationSpec(descriptors=[SMALL, {"kind": "lbp"}], repeats=2)
    parts = {p: json.dumps(Comparison(spec, examples, None, {}).run_part(p)) for p in (3, 1, 0, 2)}
    apart = evaluation.summarise(spec, [json.loads(parts[part]) for part in range(4)])
    together = Comparison(spec, examples.subset(range(11, -1, -1)), None, {}).run()
    for ours, theirs in zip(apart.descriptors, together.descriptors, strict=True):
        assert (ours.accuracy, ours.per_class) == (theirs.accuracy, theirs.per_class)


def test_each_class_is_told_from_the_background_alone():
    def twins(label, rng):
        return stripes(0, rng) if label else noise(label, rng)

    [result] = fernery.evaluate(*drawn(twins, 3, 5), ["lbp-8-1"], background="0").descriptors
    assert result.confusion == [[10, 0, 0], [0, 5, 0], [0, 0, 5]]
    assert [figures.average_precision for figures in result.per_class.values()] == [None, 1, 1]


def test_faces_with_eyes_are_aligned_and_cut_into_36_cells():
    images, labels = drawn(stripes, 1, 8)
    eyes = [(8, 16, 24, 16)] * 4 + [(16, 8, 16, 24)] * 4  # only the eyes differ between classes
    examples = Examples.from_arrays(images, labels + np.repeat([0, 1], 4), eyes=eyes)
    result = Comparison(evaluation.EvaluationSpec(descriptors=[SMALL]), examples, None, {}).run()
    assert result.aligned
    assert (result.descriptors[0].length, result.descriptors[0].accuracy.mean) == (36 * 16, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"protocol": "bootstrap"}, "protocol"),
        ({"method": "auto"}, "method"),
        ({"descriptors": [{"depth": 99}]}, "depth"),
        ({"background": "sky"}, "not a class"),
        ({"align": True}, "eye coordinates"),
        ({"descriptors": ["lbp-8-1"], "grid": 40}, r"images\[\d\]: .*smallest size"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.evaluate(*drawn(noise, 2, 2), **options)


def test_plots_are_pictures_whatever_the_labels_say():
    images, labels = drawn(faint, 2, 4)
    specs = ["lbp-8-1", "natural-3x3-d8", SMALL, SMALL | {"depth": 2, "objective": "gain"}]
    result = fernery.evaluate(images, np.array([r"$\bad{$", "苔"])[labels], specs)
    for kind in ("accuracy", "depth", "confusion"):
        picture = Image.open(io.BytesIO(evaluation.plot(result, kind, 3)))
        assert picture.format == "PNG"
        assert len(picture.getcolors(2**24)) > 50
    with pytest.raises(InvalidInputError, match="No descriptor 4"):
        evaluation.plot(result, "confusion", 4)


def test_the_cost_of_nearest_neighbours_grows_with_the_square():
    def cost(count):
        keys = [f"{index:012x}" for index in range(count)]
        examples = Examples(count, None, ["a", "b"] * (count // 2), known_keys=keys)
        spec = evaluation.EvaluationSpec(descriptors=["lbp"], grid=4)
        return Comparison(spec, examples, None, {"lbp": fernery.load("lbp-8-1")}).cost()

    assert cost(100_000) > 80 * cost(10_000)
