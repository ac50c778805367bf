"""Fitting a head to a chosen design or a given descriptor, and scoring it on held-out images."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError
from fernery.learning.classify.batched import batch_rows, fit_in_batches
from fernery.learning.classify.familiarity import Familiarity, random_signs, sketched
from fernery.learning.classify.features import Block, Extractor
from fernery.learning.classify.folds import balanced_sample, batches
from fernery.learning.classify.heads import Head
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.methods import METHODS, fit_on_part, scores_of
from fernery.learning.classify.picks import FOLDS
from fernery.learning.classify.ridge import folds_of
from fernery.learning.classify.search import Plan, choose_grid
from fernery.learning.classify.spec import ClassifierSpec, Method
from fernery.learning.descriptor import Descriptor
from fernery.learning.progress import Progress, within
from fernery.learning.stages import Arrays, Stage, Staged

_ESTIMATE_IMAGES = 2000
_FEWEST_UNSEARCHED = 500


class Outcome(NamedTuple):
    extractor: Extractor
    head: Head
    familiarity: Familiarity | None
    choice: dict[str, Any]
    guesses: Array
    """For each image, of a fit that had not seen it; -1 if there is none."""
    how: str


def fit_given(
    lessons: Lessons,
    spec: ClassifierSpec,
    descriptor: Descriptor,
    progress: Progress,
    head_only: bool = False,
) -> Staged[Outcome]:
    if spec.method == "auto" or spec.method == "ridge":
        plan = yield from choose_grid(lessons, spec, descriptor, within(progress, 0, 0.6))
        return (yield from fit_plan(lessons, plan, within(progress, 0.6, 1), head_only))
    return (yield from _fit_method(lessons, spec, spec.method, descriptor, progress, head_only))


def fit_plan(
    lessons: Lessons, plan: Plan, progress: Progress, head_only: bool = False
) -> Staged[Outcome]:
    design, trials = plan.design, plan.trials
    size = batch_rows(lessons.length(design)) // (plan.copies + 1)
    sets = batches(lessons.classes, size, np.random.default_rng(lessons.seed))
    steps = (within(progress, i / len(sets), (i + 0.7) / len(sets)) for i in range(len(sets)))
    fitted = yield from fit_in_batches(
        lambda images: lessons.rows_in_parts(design, images, plan.copies, next(steps)),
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
    return Outcome(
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
) -> Staged[Outcome]:
    block, everything = Block(descriptor, spec.pooling_for(method)), np.arange(len(lessons.classes))
    encoding = within(progress, 0, 0.5)
    rows = cache(
        (yield from lessons.rows_in_parts(Design((block,)), everything, 0, encoding, False))
    )
    guesses, familiarity = np.full(len(everything), -1), None
    if not head_only:

        def score(train: Array, test: Array, step: Progress) -> tuple[Array, Array]:
            step(0, "cross-validating")
            head, present = fit_on_part(method, rows(), train)
            return scores_of(head, rows().vectors[test]), present

        sample = estimate_sample(lessons)
        scores = yield from scores_in_folds(lessons, sample, score, within(progress, 0.5, 0.9))
        guesses[sample], signs = scores.argmax(axis=1), random_signs(rows().vectors.shape[1])
        familiarity = Familiarity.fit(sketched(rows(), signs), signs, sample, scores)
    progress(0.9, "fitting")
    return Outcome(
        Extractor((block,), None, lessons.levels),
        METHODS[method](rows()),
        familiarity,
        block.pooling.model_dump(mode="json"),
        guesses,
        f"{FOLDS}-fold cross-validation, with copies and groups kept together",
    )


def estimate_sample(lessons: Lessons) -> Array:
    """Some of every class, and for the rest the classes in their own shares."""
    rng, count = np.random.default_rng(lessons.seed), len(lessons.classes)
    few = balanced_sample(lessons.classes, lessons.units, _ESTIMATE_IMAGES // 2, rng)
    others = rng.permutation(np.setdiff1d(np.arange(count), few))
    return np.sort(np.append(few, others[: _ESTIMATE_IMAGES - len(few)]))


def scores_in_folds(
    lessons: Lessons,
    sample: Array,
    score: Callable[[Array, Array, Progress], tuple[Array, Array]],
    progress: Progress,
    seconds: float = 0,
) -> Staged[Array]:
    """The scores of each image of a sample, with its fold left out.

    `score(train, test, progress)` gives the test images' scores, and the classes that those are of.
    """
    folds = folds_of(lessons.classes[sample], lessons.units[sample])

    def score_fold(fold: int) -> Arrays:
        step = within(progress, fold / FOLDS, (fold + 1) / FOLDS)
        try:
            found, present = score(sample[folds != fold], sample[folds == fold], step)
        except InvalidInputError as error:  # for the caller, who may do without these scores
            return {"refusal": str(error), "code": error.code}
        return {"scores": found, "present": present}

    results = yield Stage([partial(score_fold, fold) for fold in range(folds.max() + 1)], seconds)
    scores = np.empty((len(sample), lessons.classes.max() + 1))
    for fold, result in enumerate(part() for part in results):
        if "refusal" in result:
            raise InvalidInputError(str(result["refusal"]), code=str(result["code"]))
        lowest = result["scores"].min(axis=1, keepdims=True).astype(np.float64)
        scores[folds == fold] = np.nextafter(lowest, -np.inf)  # for a class that the others lack
        scores[np.ix_(folds == fold, result["present"])] = result["scores"]
    return scores
