"""From labelled examples and a spec to a classifier."""

import time
from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.distances import distances
from fernery.errors import InvalidInputError, LimitError
from fernery.images.raster import ReadOptions
from fernery.learning.classify.batched import FEWEST_ROWS, batch_rows, fit_in_batches
from fernery.learning.classify.calibration import calibrate
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.classifier import Classifier
from fernery.learning.classify.estimate import Estimate, Worth
from fernery.learning.classify.familiarity import Colors, Familiarity, random_signs, sketched
from fernery.learning.classify.features import VIEWS, Block, Extractor
from fernery.learning.classify.folds import balanced_sample, batches, units_per_class
from fernery.learning.classify.forests import MAX_CELLS
from fernery.learning.classify.heads import Head, Linear, Nearest
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.methods import METHODS, fit_on_part, scores_in_folds, scores_of
from fernery.learning.classify.picks import FOLDS
from fernery.learning.classify.search import Plan, choose_grid, design_classifier
from fernery.learning.classify.spec import ClassifierSpec, Method
from fernery.learning.classify.survey import Survey
from fernery.learning.classify.tables import capped_threads, require_room
from fernery.learning.classify.units import Units
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.labels import Labels
from fernery.learning.pooling import Pooling
from fernery.learning.progress import Progress, silent, within
from fernery.learning.shipped import load
from fernery.learning.training import has_seen, learn, parse_spec, relearning_spec, train
from fernery.learning.validation import validated

MAX_CLASSES = 2000
_ESTIMATE_IMAGES = 2000
_FEWEST_UNSEARCHED = 500
_MOST_RELEARNING_SECONDS = 120
_PIXEL_FOREST = {"support": 5, "thresholds": True, "candidates": 3, "patches": 20_000, "trees": 8}
_FEATURE_FOREST = {"kind": "quantizer", "method": "kmeans", "trees": 8}
_DEFAULT_BINS = 8 * 256


class _Outcome(NamedTuple):
    extractor: Extractor
    head: Head
    familiarity: Familiarity | None
    choice: dict[str, Any]
    guesses: Array
    """For each image, of a fit that had not seen it; -1 if there is none."""
    how: str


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
    examples = examples.named().in_canonical_order()
    left_open = spec.method == "auto" and spec.pooling_given.keys() <= {"grid"}
    left_open &= max(spec.grid or (1, 1)) <= MAX_CELLS
    if descriptor is None and (examples.features or not left_open):
        descriptor = _default_descriptor(examples, spec.seed)
    survey = None
    if not examples.features:
        with_levels = descriptor is None or descriptor.levels is not None
        survey = Survey.of(examples, with_levels, within(progress, 0, 0.02))
    progress(0.02, "looking for copies")
    units = Units.of(examples)
    lessons = Lessons(examples, units.for_tuning, survey.levels if survey else None, spec.seed)

    reason = None
    with capped_threads():
        if descriptor is None:
            assert survey is not None
            plan = design_classifier(lessons, survey, spec, within(progress, 0.02, 0.6))
            outcome = _fit_plan(lessons, plan, within(progress, 0.6, 1))
        elif not has_seen(descriptor, examples):
            outcome = _fit_given(lessons, spec, descriptor, within(progress, 0.02, 1))
        else:
            outcome = _fit_given(lessons, spec, descriptor, within(progress, 0.02, 0.3))
            try:
                outcome = _relearning(outcome, lessons, spec, descriptor, within(progress, 0.3, 1))
            except InvalidInputError as error:
                reason = (
                    "The descriptor has seen these images, so it must be learned again without "
                    f"each fold of them, and that cannot be done here. {error}"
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


def _estimate(examples: Examples, units: Units, outcome: _Outcome, reason: str | None) -> Estimate:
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


def _fit_given(
    lessons: Lessons,
    spec: ClassifierSpec,
    descriptor: Descriptor,
    progress: Progress,
    head_only: bool = False,
) -> _Outcome:
    if spec.method == "auto" or spec.method == "ridge":
        plan = choose_grid(lessons, spec, descriptor, within(progress, 0, 0.6))
        return _fit_plan(lessons, plan, within(progress, 0.6, 1), head_only)
    return _fit_method(lessons, spec, spec.method, descriptor, progress, head_only)


def _fit_plan(
    lessons: Lessons, plan: Plan, progress: Progress, head_only: bool = False
) -> _Outcome:
    design, trials = plan.design, plan.trials
    size = batch_rows(lessons.length(design)) // (plan.copies + 1)
    sets = batches(lessons.classes, size, np.random.default_rng(lessons.seed))
    steps = (within(progress, i / len(sets), (i + 0.7) / len(sets)) for i in range(len(sets)))
    fitted = fit_in_batches(
        lambda images: lessons.rows(design, images, plan.copies, next(steps)),
        sets,
        lessons.classes,
        lessons.units,
        trials.penalty,
        head_only,
    )
    how = "each image held out with its copies and group, from the fit and from every choice"
    guesses = np.where(fitted.guesses < 0, -1, trials.without_luck(fitted.guesses))
    unsearched = ~np.isin(lessons.units, lessons.units[trials.sample]) & (guesses >= 0)
    shares = np.bincount(lessons.classes, unsearched) / np.bincount(lessons.classes)
    if len(trials) and unsearched.sum() >= _FEWEST_UNSEARCHED and shares.min() > 1 / 3:
        how = "each image that the search never saw, held out with its copies and group"
        guesses = np.where(unsearched, guesses, -1)
    return _Outcome(
        Extractor(design.blocks, plan.canvas, lessons.levels),
        fitted.head,
        fitted.familiarity,
        plan.choice | {"penalty": fitted.penalty, "designs_tried": max(len(trials), 1)},
        guesses,
        how,
    )


def _fit_method(
    lessons: Lessons,
    spec: ClassifierSpec,
    method: Method,
    descriptor: Descriptor,
    progress: Progress,
    head_only: bool,
) -> _Outcome:
    block, everything = Block(descriptor, spec.pooling_for(method)), np.arange(len(lessons.classes))
    rows = lessons.rows(Design((block,)), everything, 0, within(progress, 0, 0.5), compact=False)
    progress(0.5, "fitting")
    guesses, familiarity = np.full(len(everything), -1), None
    if not head_only:
        sample = _estimate_sample(lessons)

        def score(train: Array, test: Array) -> tuple[Array, Array]:
            head, present = fit_on_part(method, rows, sample[train])
            return scores_of(head, rows.vectors[sample[test]]), present

        scores = scores_in_folds(lessons, sample, score)
        guesses[sample], signs = scores.argmax(axis=1), random_signs(rows.vectors.shape[1])
        familiarity = Familiarity.fit(sketched(rows, signs), signs, sample, scores)
    return _Outcome(
        Extractor((block,), None, lessons.levels),
        METHODS[method](rows),
        familiarity,
        block.pooling.model_dump(mode="json"),
        guesses,
        f"{FOLDS}-fold cross-validation, with copies and groups kept together",
    )


def _estimate_sample(lessons: Lessons) -> Array:
    """With the classes in their own shares, which some methods learn from."""
    rng, count = np.random.default_rng(lessons.seed), len(lessons.classes)
    few = balanced_sample(lessons.classes, lessons.units, _ESTIMATE_IMAGES // 2, rng)
    others = rng.permutation(np.setdiff1d(np.arange(count), few))
    return np.sort(np.append(few, others[: _ESTIMATE_IMAGES - len(few)]))


def _relearning(
    outcome: _Outcome,
    lessons: Lessons,
    spec: ClassifierSpec,
    descriptor: Descriptor,
    progress: Progress,
) -> _Outcome:
    """The outcome as judged by fits that learn the descriptor again without each fold."""
    sample, recipe = _estimate_sample(lessons), relearning_spec(descriptor)
    if recipe is None:
        raise InvalidInputError("Its file does not say how it was made.")
    if (seconds := FOLDS * recipe.cost(lessons.examples.subset(sample))) > _MOST_RELEARNING_SECONDS:
        raise InvalidInputError(
            f"It would take about {seconds:,.0f} CPU seconds. Run an evaluation for the figure."
        )
    steps = (within(progress, fold / FOLDS, (fold + 1) / FOLDS) for fold in range(FOLDS))

    def score(train: Array, test: Array) -> tuple[Array, Array]:
        step, examples = next(steps), lessons.examples.subset(sample[train])
        inner = Lessons(examples, lessons.units[sample[train]], lessons.levels, lessons.seed)
        if lessons.levels:  # a fold's own images might suggest another scale
            examples = replace(examples, known_levels=lessons.levels)
        check_classes(examples)
        anew = learn(recipe, examples, within(step, 0, 0.5), to_keep=False)
        fitted = _fit_given(inner, spec, anew, within(step, 0.5, 1), head_only=True)
        rows = lessons.rows(Design(fitted.extractor.blocks), sample[test], compact=False)
        return scores_of(fitted.head, rows.vectors), np.unique(lessons.classes[sample[train]])

    scores, guesses = scores_in_folds(lessons, sample, score), np.full(len(lessons.classes), -1)
    guesses[sample], head = scores.argmax(axis=1), outcome.head
    how = f"{FOLDS}-fold cross-validation, with the descriptor learned again for each fold"
    if recipe.needs_labels and isinstance(head, Linear) and spec.method != "svm":
        # Its odds were set on images that the descriptor knew by heart.
        calibration = calibrate(scores, lessons.classes[sample], mixes=False)
        head = calibration.applied_to(head) if calibration.matrix.max() < 1 else head
    return outcome._replace(head=head, guesses=guesses, how=how)
