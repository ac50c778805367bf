import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data

import fernery
from fernery.engine import threads
from fernery.errors import InvalidInputError
from fernery.learning.examples import Examples
from fernery.learning.progress import silent
from fernery.learning.sampling import Draw, Sampler
from tests import naive

PAIRS = [{"a": list(a), "b": list(b)} for a, b in itertools.combinations(np.ndindex(3, 3), 2)]
CENTRE_PAIRS = [{"a": list(a), "b": [1, 1]} for a in np.ndindex(3, 3) if a != (1, 1)]


def members_of(descriptor):
    return json.loads(descriptor.to_json())["members"]


@pytest.fixture(scope="module")
def textures():
    """Two crops of each of three textures, and their labels."""
    sources = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
    crops = [
        (image[at:, at:][:70, :90], name) for name, image in sources.items() for at in (0, 200)
    ]
    return tuple(map(list, zip(*crops, strict=True)))


def first_best(tests, patches, labels, codes):
    """By brute force, the test that best refines `codes`; None if no test splits anything."""
    parts = [2 * codes + naive.answers(test, patches) for test in tests]
    if labels is not None:
        gains = np.array([naive.information_gain(labels, part) for part in parts])
        if gains.max() > naive.information_gain(labels, codes) + 1e-9:
            return tests[np.argmax(gains > gains.max() - 1e-11)]
    entropies = np.array([naive.entropy(part) for part in parts])
    if entropies.max() > naive.entropy(codes) + 1e-9:
        return tests[np.argmax(entropies > entropies.max() - 1e-11)]
    return None


@pytest.mark.parametrize("structure", ["tree", "fern"])
@pytest.mark.parametrize("objective", ["entropy", "gain"])
@settings(max_examples=8)
@given(
    seed=st.integers(0, 2**32),
    family=st.sampled_from(["pair", "center"]),
    dtype=st.sampled_from(["uint8", "uint16", "float32"]),
)
def test_each_chosen_test_is_the_first_best(structure, objective, seed, family, dtype):
    rng = np.random.default_rng(seed)
    patches = rng.integers(0, 6, (rng.integers(20, 400), 3, 3))
    labels = (patches[:, 0, 0] > patches[:, 2, 1]) * rng.integers(1, 4, len(patches))
    spec = {"structure": structure, "objective": objective, "tests": family}
    (member,) = members_of(fernery.train(patches.astype(dtype), labels, support=3, depth=4, **spec))
    pool = PAIRS if family == "pair" else CENTRE_PAIRS
    for level in range(4):
        codes = naive.patch_codes(member | {"depth": level}, patches[:, None])
        if structure == "fern":
            nodes = {level: codes >= 0}
        else:
            nodes = {2**level - 1 + code: codes == code for code in np.unique(codes)}
        for node, here in nodes.items():
            known = labels[here] if objective == "gain" else None
            if best := first_best(pool, patches[here, None], known, codes[here]):
                assert member["tests"][node] == best | {"threshold": 0}


def test_a_planted_tree_is_recovered():
    patches = np.random.default_rng(0).integers(0, 256, (5000, 5, 5), np.uint8)
    pairs = [([0, 1], [3, 3]), ([1, 0], [4, 4]), ([2, 2], [2, 4])]
    tests = [{"a": a, "b": b, "threshold": 0} for a, b in pairs]
    planted = {"structure": "tree", "support": [5, 5], "depth": 2, "tests": tests}
    labels = naive.patch_codes(planted, patches[:, None].astype(int))
    learned = fernery.train(patches, labels, support=5, depth=2, objective="gain")
    assert members_of(learned) == [planted]


@pytest.mark.parametrize(("dtype", "unit"), [("uint8", 1), ("int16", 1), ("float32", 1 / 256)])
def test_a_planted_threshold_is_recovered(dtype, unit):
    levels = np.random.default_rng(1).integers(0, 12, (3000, 3, 3))
    labels = levels[:, 0, 0] - levels[:, 1, 1] >= -3
    spec = {"support": 3, "depth": 1, "objective": "gain", "tests": "center", "candidates": 2000}
    learned = fernery.train((levels * unit).astype(dtype), labels, thresholds=True, **spec)
    assert members_of(learned)[0]["tests"] == [{"a": [0, 0], "b": [1, 1], "threshold": -3 * unit}]


SPECS = [
    {},
    {"objective": "gain", "support": 15, "depth": 4},
    {"objective": "random", "thresholds": True},
    {"structure": "fern", "depth": 16, "support": 5},
    {"tests": "trio", "support": {"disc": 2.5}, "thresholds": True},
    {"tests": "filter", "support": [3, 9], "structure": "fern"},
    {"support": 31, "depth": 5, "color": True, "thresholds": True},
    {"tests": "center", "support": 3, "color": True, "trees": 2},
    {"kind": "bsif", "support": 5},
    {"kind": "lqp", "words": 32, "halves": "both"},
    {"kind": "lpq", "support": 5},
    {"kind": "brief", "depth": 12},
]


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_every_kind_equals_the_reference_and_survives_its_file(textures, tmp_path, spec):
    sampled = {} if spec.get("kind") in ("lpq", "brief") else {"patches": 3000}
    descriptor = fernery.train(*textures, **spec, **sampled)
    descriptor.save(tmp_path / "model.json")
    loaded = fernery.load(tmp_path / "model.json")
    assert loaded.to_json() == descriptor.to_json()
    image = data.astronaut()[100:140, 200:250]
    for index, member in enumerate(members_of(descriptor)):
        for copy in (descriptor, loaded):
            np.testing.assert_array_equal(copy.codes(image, index), naive.codes(member, image))
    assert all(usage["evenness"] > 0.4 for usage in descriptor.info["usage"])


@pytest.mark.parametrize("ready_cut", [False, True])
def test_order_and_threads_change_nothing_but_the_seed_does(textures, monkeypatch, ready_cut):
    images, labels = map(np.array, textures)
    if ready_cut:
        images, labels = images.reshape(-1, 5, 5), labels.repeat(70 * 90 // 25)
    spec = {"support": 5, "objective": "gain", "trees": 3, "thresholds": True, "patches": 999}
    expected = fernery.train(images, labels, **spec).to_json()
    assert fernery.train(images, labels, seed=1, **spec).to_json() != expected
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    order = np.random.default_rng(0).permutation(len(images))
    assert fernery.train(images[order], labels[order], **spec).to_json() == expected


def test_patches_in_a_list_give_the_tree_of_their_stack():
    patches = data.gravel()[:500, :50].reshape(-1, 5, 5)
    trees = [fernery.train(given, support=5) for given in (patches, list(patches))]
    assert members_of(trees[0]) == members_of(trees[1])


def test_patches_are_drawn_evenly_by_class_then_by_image():
    sizes = [9, 200, 30, 30]
    images = [np.full((size, size), index, np.uint8) for index, size in enumerate(sizes)]
    draw = Draw(1, np.random.default_rng(0))
    (patches,) = Sampler((3, 3), 600).sample(Examples.from_arrays(images, "aaab"), [draw], silent)
    assert np.bincount(patches.pixels[:, 0, 0, 0]).tolist() == [100, 100, 100, 300]


def test_a_forests_members_differ_and_take_the_scales_in_turn(textures):
    forest = fernery.train(textures[0], support=5, trees=6, scales=[1, 2], patches=5000)
    assert [member.scale for member in forest.members] == [1, 2] * 3
    maps = [
        forest.codes(data.grass()[:99, :99], member).ravel().astype(int) for member in (0, 2, 4)
    ]
    for first, second in itertools.combinations(maps, 2):
        assert naive.entropy(first * 256 + second) > naive.entropy(first) + 3


def test_tests_stay_inside_a_mask(textures):
    mask = np.eye(6, dtype=int) | np.eye(6, dtype=int)[::-1]
    (member,) = members_of(fernery.train(textures[0], support=mask, patches=2000))
    assert all(mask[tuple(test[end])] for test in member["tests"] for end in "ab")


def test_colour_tests_go_within_and_across_channels():
    (member,) = members_of(fernery.train([data.astronaut()], color=True, patches=5000))
    assert {test["a"][2] == test["b"][2] for test in member["tests"]} == {True, False}


def test_a_mostly_saturated_image_still_gives_an_even_tree():
    slide = np.full((500, 500), 255, np.uint8)
    slide[:120, :120] = data.gravel()[:120, :120]
    tree = fernery.train([slide], patches=20_000)
    assert naive.entropy(tree.codes(data.gravel()[200:, 200:])) > 7.5


def test_constant_images_give_a_tree_that_still_splits_others():
    tree = fernery.train([np.zeros((20, 20), np.uint8)], patches=100)
    assert naive.entropy(tree.codes(data.gravel())) > 6


@pytest.mark.parametrize("spec", [{"thresholds": True}, {"thresholds": False}], ids=str)
def test_an_8_bit_image_and_its_16_bit_copy_agree(textures, spec):
    image = data.camera()[:90, :90]
    deep = [image.astype(np.uint16) * 251 for image in textures[0]]
    for images in (textures[0], deep):
        forest = fernery.train(images, scales=[1, 1.5], patches=2000, **spec)
        copy = image.astype(np.uint16) * 257
        np.testing.assert_array_equal(forest.histogram(copy), forest.histogram(image))


def test_thresholds_refuse_an_image_of_unknown_range(textures):
    tree = fernery.train(textures[0], thresholds=True, patches=500)
    assert members_of(tree)[0]["range"] == [0, 255]
    with pytest.raises(InvalidInputError, match=r"another scale.*`levels`"):
        tree.codes(data.camera().astype(float))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"objective": "gain"}, "no labels"),
        ({"depth": 17}, "depth"),
        ({"support": 33}, "31x31"),
        ({"support": [[1, 0], [1]]}, "equal rows"),
        ({"support": [[1, 0], [0, 0]]}, "at least 3 pixels"),
        ({"deep": 3}, "deep"),
        ({"kind": "sift"}, "kind"),
        ({"support": 21}, "21x21"),
        ({"kind": "lqp", "patches": 100}, "only 1 patterns"),
        ({"kind": "bsif", "patches": 100}, "vary too little"),
    ],
)
def test_what_cannot_be_learned_is_named(spec, message):
    with pytest.raises(InvalidInputError, match=message):
        fernery.train([np.zeros((20, 20), np.uint8)], **spec)
