import numpy as np
import pytest

from fernery.errors import InvalidInputError
from fernery.learning.evaluation import EvaluationSpec
from fernery.learning.evaluation.faces import EYE_COLUMNS, EYE_ROW, align_face
from fernery.learning.evaluation.splits import Splits
from fernery.learning.examples import Examples


def examples(classes, each, prefix="", **known):
    """With keys and labels only: dividing images must read none."""
    labels = [f"class {index}" for index in range(classes) for _ in range(each)]
    known.setdefault("known_keys", [f"{prefix}{index}" for index in range(len(labels))])
    return Examples(len(labels), None, labels, **known)


def divide(protocol, train, test=None, repeat=0):
    splits = Splits(EvaluationSpec(protocol=protocol), train, test, reading=False)
    return splits.examples, splits.folds(repeat)[0]


def sizes(divided, fold):
    """Images a class, to learn from, to train on and to test."""
    return [set(np.bincount(divided.class_indices[images]).tolist()) for images in fold]


def test_curet_sets_23_aside_then_splits_23_from_46_ten_times():
    divided, folds = divide("CUReT", examples(61, 92))
    assert len(folds) == len({fold.train.tobytes() for fold in folds}) == 10
    for fold in folds:
        assert sizes(divided, fold) == [{23}, {23}, {46}]
        assert np.array_equal(fold.learn, folds[0].learn)
        assert len(set(np.concatenate(fold))) == 61 * 92


@pytest.mark.parametrize("shared_names", [True, False])
def test_kth_tips2a_tests_each_sample_once(shared_names):
    groups = [f"{'' if shared_names else c}{g}" for c in range(11) for g in "abcd" * 108]
    protocol = {"name": "leave-one-group-out", "learn": 0.085}
    divided, folds = divide(protocol, examples(11, 432, groups=groups))
    groups = np.array(divided.groups)
    assert [{name[-1] for name in groups[fold.test]} for fold in folds] == list(map(set, "abcd"))
    for fold in folds:
        assert not {*groups[fold.learn], *groups[fold.train]} & set(groups[fold.test])
        assert len(set(np.concatenate(fold))) == sum(map(len, fold)) > 0.97 * len(groups)
    pairs = np.column_stack([divided.labels, groups])[folds[0].learn]
    assert set(np.unique(pairs, axis=0, return_counts=True)[1]) <= {9, 10}


def test_images_of_groups_fixes_the_training_set_and_draws_the_rest():
    train, rest = examples(7, 500), examples(7, 450, "rest")
    (divided, [first]), (_, [second]) = (divide("drawn", train, rest, r) for r in (0, 1))
    assert sizes(divided, first) == [{100}, {500}, {100}]
    assert {divided.keys[index] for index in first.train} == set(train.keys)
    assert np.array_equal(first.train, second.train)
    assert not np.array_equal(first.test, second.test)
    assert len(set(np.concatenate(first))) == 7 * 700


def test_kfold_tests_each_image_once_and_keeps_groups_together():
    groups = [str(index // 2) for index in range(60)]
    divided, folds = divide({"name": "k-fold", "folds": 5}, examples(3, 20, groups=groups))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(60))
    for fold in folds:
        assert sizes(divided, fold) == [{16}, {16}, {4}]
        assert not {divided.groups[i] for i in fold.train} & {divided.groups[i] for i in fold.test}


def test_left_out_the_protocol_follows_the_data():
    assert len(divide(None, examples(2, 3))[1]) == 3
    divided, [fold] = divide(None, examples(2, 3, splits=["train", "validation", "test"] * 2))
    assert sizes(divided, fold) == [{2}, {2}, {1}]


@pytest.mark.parametrize("protocol", ["given", "random", "groups", "drawn", "kfold"])
def test_no_repeat_of_a_test_image_is_learned_from(protocol):
    keys = [str(index % 30 + index // 40 * 100) for index in range(80)]
    splits, groups = (["train"] * 30 + ["test"] * 10) * 2, list("abcd") * 20
    groups = groups if protocol == "groups" else None
    divided, folds = divide(
        protocol, examples(2, 40, known_keys=keys, splits=splits, groups=groups)
    )
    keys = np.array(divided.keys)
    for learn, train, test in folds:
        assert len(train)
        assert not set(keys[test]) & {*keys[learn], *keys[train]}


@pytest.mark.parametrize(
    ("protocol", "train", "test", "message"),
    [
        ("given", examples(2, 4), None, "needs a test_dataset"),
        ("given", examples(2, 4), examples(2, 4), "no training image of class 'class 0'"),
        ("given", examples(2, 4), examples(3, 1, "new"), "no training image of class 'class 2'"),
        ("kfold", examples(2, 4), examples(2, 4, "new"), "draws its own test images"),
        ("kfold", examples(2, 1), None, "2 different images"),
        ("kfold", examples(1, 4), None, "at least two classes"),
        ("groups", examples(2, 4), None, "a group for every image"),
        ("groups", examples(3, 2, groups=list("aabcde")), None, "2 groups in class 'class 0'"),
        ("kfold", examples(2, 2, groups=list("aabc")), None, "how 'class 0' would do on a new"),
        ({"name": "random", "train": 9}, examples(2, 8), None, "needs 9 images"),
        ({"name": "random", "learn": 4, "train": 4}, examples(2, 8), None, "no images to test"),
    ],
)
def test_a_protocol_that_does_not_fit_says_why(protocol, train, test, message):
    with pytest.raises(InvalidInputError, match=message):
        divide(protocol, train, test)


@pytest.mark.parametrize("eyes", [(40, 50, 60, 56), (60, 120, 170, 80)])
def test_alignment_puts_the_eyes_in_their_places(eyes):
    rows, columns = np.indices((200, 240))
    spots = [np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 40) for x, y in (eyes[:2], eyes[2:])]
    face = align_face(np.dstack([*spots, 0 * spots[0]]), eyes)
    assert face.shape == (64, 64, 3)
    for channel, column in enumerate(EYE_COLUMNS):
        assert divmod(face[..., channel].argmax(), 64) == (EYE_ROW, column)
