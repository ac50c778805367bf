"""From labelled examples and a spec to a classifier."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from fernery.engine.distances import distances
from fernery.errors import InvalidInputError, LimitError
from fernery.images.copies import Copies
from fernery.images.raster import ReadOptions
from fernery.learning.classify.batched import FEWEST_ROWS
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.classifier import Classifier
from fernery.learning.classify.estimate import Estimate, Worth
from fernery.learning.classify.familiarity import Colors
from fernery.learning.classify.features import VIEWS, Block
from fernery.learning.classify.folds import units_per_class
from fernery.learning.classify.forests import MAX_CELLS
from fernery.learning.classify.heads import Nearest
from fernery.learning.classify.lessons import Lessons
from fernery.learning.classify.outcomes import Outcome, fit_given, fit_plan
from fernery.learning.classify.relearning import scored_by_relearning
from fernery.learning.classify.search import design_classifier
from fernery.learning.classify.spec import ClassifierSpec
from fernery.learning.classify.survey import Survey
from fernery.learning.classify.tables import capped_threads, require_room
from fernery.learning.classify.units import Units
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.labels import Labels
from fernery.learning.pooling import Pooling
from fernery.learning.progress import Progress, silent, within
from fernery.learning.shipped import load
from fernery.learning.stages import Staged, one, run_here
from fernery.learning.training import has_seen, learn, parse_spec, train
from fernery.learning.validation import validated
from fernery.limits import check_model_bytes

MAX_CLASSES = 2000
_PIXEL_FOREST = {"support": 5, "thresholds": True, "candidates": 3, "patches": 20_000, "trees": 8}
_FEATURE_FOREST = {"kind": "quantizer", "method": "kmeans", "trees": 8}
_DEFAULT_BINS = 8 * 256


def fit_classifier(
    images: Iterable[Any],
    labels: Iterable[Any],
    *,
    descriptor: Descriptor | str | PathLike[str] | None = None,
    groups: Iterable[Any] | None = None,
    levels: Any = None,
    bands: Any = None,
    progress: Progress = silent,
    **options: Any,
) -> Classifier:
    """Learn to label images. With no options, cross-validation makes every choice.

    Images of one group, such as shots of one specimen, are held out together. Those whose label is
    None or NaN are left out. The other keywords are `method`, the pooling options of `histogram`,
    `reject_below` and `seed`.
    """
    spec = validated(ClassifierSpec.model_validate, options, "invalid_spec")
    if descriptor is not None and not isinstance(descriptor, Descriptor):
        descriptor = load(descriptor)
    given = Labels.of(() if labels is None else labels)
    examples = Examples.from_arrays(
        images,
        None if labels is None else given.texts,
        groups,
        options=ReadOptions.of(levels, bands),
        features=descriptor is not None and not descriptor.reads_pixels,
    )
    classifier = fit(examples.named(), spec, descriptor, progress)
    return classifier.with_labels([given.originals[name] for name in classifier.names])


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
        length = cells * (descriptor.bins if descriptor else _DEFAULT_BINS)
        require_room(held, length)
        rows = len(examples if spec.method.startswith("nn") else examples.classes)
        check_model_bytes(4 * rows * length, "Use fewer cells or codes, or the auto method.")


def cost(spec: ClassifierSpec, examples: Examples) -> float:
    """Rough CPU seconds."""
    searching = min(0.2 * len(examples), 100) if spec.method == "auto" else 0
    pixels = sum(math.prod(shape[:2]) for shape in examples.shapes or ())
    return searching + 0.01 * len(examples) + 1e-7 * pixels


def fit(
    examples: Examples,
    spec: ClassifierSpec,
    descriptor: Descriptor | None = None,
    progress: Progress = silent,
) -> Classifier:
    with capped_threads():
        return run_here(fit_in_stages(examples, spec, descriptor, progress))


def fit_in_stages(
    examples: Examples, spec: ClassifierSpec, descriptor: Descriptor | None, progress: Progress
) -> Staged[Classifier]:
    started = time.perf_counter()
    check(spec, examples, descriptor)
    examples = examples.named().in_canonical_order()
    left_open = spec.method == "auto" and spec.pooling_given.keys() <= {"grid"}
    left_open &= max(spec.grid or (1, 1)) <= MAX_CELLS
    progress(0, "looking for copies")
    units = Units.of(examples, Copies(**(yield from one(lambda: examples.copies._asdict()))))
    survey, designed = None, descriptor is None and left_open and not examples.features
    if not examples.features:
        with_levels = descriptor is None or descriptor.levels is not None
        survey = yield from Survey.of(examples, with_levels, within(progress, 0, 0.02))
        examples = replace(examples, known_levels=survey.levels)
    lessons = Lessons(examples, units.for_tuning, survey.levels if survey else None, spec.seed)

    reason = None
    if survey and designed:
        plan = yield from design_classifier(lessons, survey, spec, within(progress, 0.02, 0.6))
        outcome = yield from fit_plan(lessons, plan, within(progress, 0.6, 1))
    elif not has_seen(
        descriptor := descriptor or _default_descriptor(examples, spec.seed), examples
    ):
        outcome = yield from fit_given(lessons, spec, descriptor, within(progress, 0.02, 1))
    else:
        outcome = yield from fit_given(lessons, spec, descriptor, within(progress, 0.02, 0.3))
        try:
            rest = within(progress, 0.3, 1)
            outcome = yield from scored_by_relearning(outcome, lessons, spec, descriptor, rest)
        except InvalidInputError as error:
            reason = (
                "The descriptor has seen these images, so it must be learned again without each "
                f"fold of them, and that cannot be done here. {error}"
            )
    info = {
        "method": spec.method,
        "choice": outcome.choice,
        "accuracy": dict(_estimate(examples, units, outcome, reason)),
        "data": {"images": len(examples), "classes": len(examples.classes)},
        "seconds": round(time.perf_counter() - started, 2),
    }
    assert outcome.familiarity is not None
    return Classifier(
        outcome.extractor,
        outcome.head,
        outcome.familiarity,
        Colors.fit(survey.tints, lessons.classes, lessons.units) if survey else None,
        names=examples.classes,
        labels=examples.classes,
        files=list(examples.names or ()) if isinstance(outcome.head, Nearest) else [],
        reject_below=spec.reject_below,
        info=info,
    )


def warm_prediction() -> None:
    """Compile, or load from the cache, the kernels that a prediction runs."""
    image = Canvas(color=True).prepare(np.zeros((24, 24, 3), np.uint8))
    for color in (False, True):
        trees = train([image], support=3, thresholds=True, color=color, scales=[2], patches=16)
        for view in VIEWS:
            vector = Block(trees, Pooling(norm="hellinger"), view, poses=2).vector(image)
    distances(vector, vector[None], "l1")


def _default_descriptor(examples: Examples, seed: int) -> Descriptor:
    fields: dict[str, Any] = _PIXEL_FOREST
    if examples.features:  # a word needs several vectors, and few images may have few of them
        some = sum(len(examples.read(index, False)) for index in range(min(len(examples), 200)))
        fields = _FEATURE_FOREST | {"leaves": int(np.clip(some // 20, 2, 256))}
    return learn(parse_spec(fields | {"seed": seed}), examples)


def _estimate(examples: Examples, units: Units, outcome: Outcome, reason: str | None) -> Estimate:
    classes, sizes = examples.class_indices, np.bincount(examples.class_indices)
    if reason:
        return Estimate.refused(examples.classes, sizes, reason)
    counted = (outcome.guesses >= 0) & units.proven[classes]
    right = outcome.guesses[counted] == classes[counted]
    worth = Worth.of(classes[counted], units.specimens[counted], len(sizes))
    hits, tests = (
        np.bincount(c, minlength=len(sizes)) for c in (classes[counted][right], classes[counted])
    )
    return Estimate.of(examples.classes, hits, tests, worth, sizes, outcome.how)
