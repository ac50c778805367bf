"""From labelled examples and a spec to a classifier."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.distances import distances
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.classify.batched import FEWEST_ROWS, batch_rows, fit_in_batches
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.classifier import Classifier
from fernery.learning.classify.familiarity import Memory
from fernery.learning.classify.features import VIEWS, Block, Extractor
from fernery.learning.classify.folds import balanced_sample, batches, units_per_class
from fernery.learning.classify.forests import MAX_CELLS
from fernery.learning.classify.heads import Head, Nearest
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.methods import METHODS, right_in_folds
from fernery.learning.classify.search import Plan, choose_grid, design_classifier
from fernery.learning.classify.spec import ClassifierSpec, Method
from fernery.learning.classify.tables import Rows, capped_threads, require_room
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.pooling import Pooling
from fernery.learning.progress import Progress, silent, within
from fernery.learning.shipped import load
from fernery.learning.training import learn, parse_spec, train
from fernery.learning.validation import validated

MAX_CLASSES = 2000
_ESTIMATE_IMAGES = 2000
_PIXEL_FOREST = {"support": 5, "thresholds": True, "candidates": 3, "patches": 20_000, "trees": 8}
_FEATURE_FOREST = {"kind": "quantizer", "method": "kmeans", "trees": 8}
_DEFAULT_BINS = 8 * 256


class _Outcome(NamedTuple):
    extractor: Extractor
    head: Head
    memory: Memory
    choice: dict[str, Any]
    accuracy: dict[str, Any]


def fit_classifier(
    images: Iterable[Any],
    labels: Iterable[Any],
    *,
    descriptor: Descriptor | str | PathLike[str] | None = None,
    groups: Iterable[Any] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Classifier:
    """Learn to label images. With no options, cross-validation makes every choice.

    Images of one group, such as shots of one specimen, are held out together. The other keywords
    are `method`, the pooling options of `histogram`, `reject_below` and `seed`.
    """
    spec = validated(ClassifierSpec.model_validate, options, "invalid_spec")
    given = None if labels is None else _as_values(labels)
    examples = examples_of(images, given, groups)
    if descriptor is not None and not isinstance(descriptor, Descriptor):
        descriptor = load(descriptor)
    classifier = fit(examples, spec, descriptor, progress)
    originals = dict(zip(examples.labels or (), given or (), strict=True))
    return replace(classifier, labels=[originals[name] for name in classifier.classes])


def _as_values(labels: Iterable[Any]) -> list[Any]:
    labels = labels.ravel() if isinstance(labels, np.ndarray) else labels  # or a column
    return [label.item() if isinstance(label, np.generic) else label for label in labels]


def examples_of(images: Iterable[Any], labels: Any, groups: Iterable[Any] | None) -> Examples:
    """Arrays as examples, each named after its place in the list."""
    examples = Examples.from_arrays(images, labels)
    names = None if groups is None else [str(group) for group in groups]
    if names is not None and len(names) != len(examples):
        raise InvalidInputError(f"There are {len(examples)} images but {len(names)} groups.")
    return replace(examples, groups=names, names=[f"images[{i}]" for i in range(len(examples))])


def check_classes(examples: Examples) -> None:
    if len(examples.classes) < 2:
        found = f"only the class {examples.classes[0]!r}" if examples.classes else "no labels"
        raise InvalidInputError(
            f"Classifying needs at least two classes, with two images or more in each, but the "
            f"data has {found}. Put each class in a folder of its own.",
            code="labels_required",
        )
    if len(examples.classes) > MAX_CLASSES:
        raise LimitError(
            f"There are {len(examples.classes):,} classes; {MAX_CLASSES:,} is the most."
        )


def check(spec: ClassifierSpec, examples: Examples, descriptor: Descriptor | None = None) -> None:
    """Refuse what can be refused without reading an image."""
    check_classes(examples)
    contents = np.unique(examples.keys, return_inverse=True)[1]
    distinct = units_per_class(examples.class_indices, contents)
    if lone := [examples.classes[index] for index in np.flatnonzero(distinct < 2)]:
        raise InvalidInputError(
            f"Each class needs at least two different images, but {len(lone)} of them have only "
            f"one: {', '.join(map(repr, lone[:10]))}. Add images, or remove those classes.",
            code="too_few_images",
        )
    if descriptor and examples.features and descriptor.reads_pixels:
        raise InvalidInputError(
            "This descriptor reads pixels, but the dataset holds local features.", code="no_pixels"
        )
    if not spec.cell:
        cells = sum(rows * columns for rows, columns in spec.pooling_for("ridge").grids())
        held = FEWEST_ROWS if spec.method in ("auto", "ridge") else len(examples)
        require_room(held, cells * (descriptor.bins if descriptor else _DEFAULT_BINS))


def cost(spec: ClassifierSpec, examples: Examples) -> float:
    """Rough CPU seconds."""
    searching = min(0.2 * len(examples), 100) if spec.method == "auto" else 0
    return searching + 0.01 * len(examples)


def fit(
    examples: Examples,
    spec: ClassifierSpec,
    descriptor: Descriptor | None = None,
    progress: Progress = silent,
) -> Classifier:
    started = time.perf_counter()
    check(spec, examples, descriptor)
    examples = examples.in_canonical_order()
    searching, fitting = within(progress, 0, 0.6), within(progress, 0.6, 1)
    left_open = spec.method == "auto" and spec.pooling_given.keys() <= {"grid"}
    left_open &= max(spec.grid or (1, 1)) <= MAX_CELLS
    with capped_threads():
        if left_open and descriptor is None and not examples.features:
            outcome = _fit_plan(design_classifier(examples, spec, searching), fitting)
        else:
            descriptor = descriptor or _default_descriptor(examples, spec.seed)
            if spec.method == "auto" or spec.method == "ridge":
                outcome = _fit_plan(choose_grid(examples, spec, descriptor, searching), fitting)
            else:
                outcome = _fit_method(examples, spec, spec.method, descriptor, progress)
            if (made_by := descriptor.info.get("spec")) and _used_labels(made_by):
                outcome.accuracy["how"] += "; too high if the descriptor learned from these images"
    info = {
        "method": spec.method,
        "choice": outcome.choice,
        "accuracy": outcome.accuracy,
        "data": {"images": len(examples), "classes": len(examples.classes)},
        "seconds": round(time.perf_counter() - started, 2),
    }
    names = examples.names or [str(index) for index in range(len(examples))]
    files = list(names) if isinstance(outcome.head, Nearest) else []
    classes = examples.classes
    return Classifier(*outcome[:3], classes, classes, files, spec.reject_below, info)


def warm_prediction() -> None:
    """Compile, or load from the cache, the kernels that a prediction runs."""
    image = Canvas(color=True).prepare(np.zeros((24, 24, 3), np.uint8))
    for color in (False, True):
        trees = train([image], support=3, thresholds=True, color=color, scales=[2], patches=16)
        for view in VIEWS:
            vector = Block(trees, Pooling(norm="hellinger"), view, poses=2).vector(image)
    distances(vector, vector[None], "l1")


def _default_descriptor(examples: Examples, seed: int) -> Descriptor:
    """One that uses no labels, so that the estimate of accuracy stays fair."""
    fields: dict[str, Any] = _PIXEL_FOREST
    if examples.features:  # a word needs several vectors, and few images may have few of them
        some = sum(len(examples.read(index, False)) for index in range(min(len(examples), 200)))
        fields = _FEATURE_FOREST | {"leaves": int(np.clip(some // 20, 2, 256))}
    return learn(parse_spec(fields | {"seed": seed}), examples)


def _used_labels(spec: Any) -> bool:
    try:
        return parse_spec(spec).needs_labels
    except InvalidInputError:  # an imported descriptor can say anything of itself
        return False


def _fit_plan(plan: Plan, progress: Progress) -> _Outcome:
    lessons, design = plan.lessons, plan.design
    size = batch_rows(lessons.length(design)) // (plan.copies + 1)
    sets = batches(lessons.classes, size, np.random.default_rng(lessons.seed))
    steps = (within(progress, i / len(sets), (i + 0.7) / len(sets)) for i in range(len(sets)))
    fitted = fit_in_batches(
        lambda images: lessons.rows(design, images, plan.copies, next(steps)),
        sets,
        lessons.classes,
        lessons.units,
        plan.trials.penalty,
    )
    how = "each image held out with its repeats and group, less what the search gained by luck"
    return _Outcome(
        Extractor(design.blocks, plan.canvas),
        fitted.head,
        fitted.memory,
        plan.choice | {"penalty": fitted.penalty, "designs_tried": max(len(plan.trials), 1)},
        _accuracy(fitted.right, plan.trials.optimism(), how),
    )


def _fit_method(
    examples: Examples,
    spec: ClassifierSpec,
    method: Method,
    descriptor: Descriptor,
    progress: Progress,
) -> _Outcome:
    lessons = Lessons(examples, None, descriptor.color, spec.seed)
    block = Block(descriptor, spec.pooling_for(method))
    everything = np.arange(len(examples))
    rows = lessons.rows(Design((block,)), everything, 0, within(progress, 0, 0.5), compact=False)
    progress(0.5, "fitting")
    rng = np.random.default_rng(spec.seed)
    sample = balanced_sample(rows.classes, rows.units, _ESTIMATE_IMAGES, rng)
    right = right_in_folds(method, Rows(*(values[sample] for values in rows)))
    return _Outcome(
        Extractor((block,)),
        METHODS[method](rows),
        Memory.of(rows),
        block.pooling.model_dump(mode="json"),
        _accuracy(right, 0, "5-fold cross-validation"),
    )


def _accuracy(right: Array, optimism: float, how: str) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    estimate, slack = max(float(right.mean()) - optimism, 0), 1.96**2 / len(right)
    middle = (estimate + slack / 2) / (1 + slack)
    half = math.sqrt(slack * estimate * (1 - estimate) + slack**2 / 4) / (1 + slack)
    figures = {"estimate": estimate, "low": max(middle - half, 0), "high": middle + half}
    return {name: round(value, 4) for name, value in figures.items()} | {"how": how}
