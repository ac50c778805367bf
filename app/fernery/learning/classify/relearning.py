"""Scoring a classifier whose descriptor saw its images, by learning that again in each fold."""

from dataclasses import replace

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError
from fernery.learning.classify.calibration import calibrate
from fernery.learning.classify.heads import Linear
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.methods import scores_of
from fernery.learning.classify.outcomes import Outcome, estimate_sample, fit_given, scores_in_folds
from fernery.learning.classify.picks import FOLDS
from fernery.learning.classify.spec import ClassifierSpec
from fernery.learning.descriptor import Descriptor
from fernery.learning.progress import Progress, within
from fernery.learning.stages import Staged, run_here
from fernery.learning.training import learn, relearning_spec

_MOST_SECONDS = 120


def scored_by_relearning(
    outcome: Outcome,
    lessons: Lessons,
    spec: ClassifierSpec,
    descriptor: Descriptor,
    progress: Progress,
) -> Staged[Outcome]:
    sample, recipe = estimate_sample(lessons), relearning_spec(descriptor)
    if recipe is None:
        raise InvalidInputError("Its file does not say how it was made.")
    if (seconds := FOLDS * recipe.cost(lessons.examples.subset(sample))) > _MOST_SECONDS:
        raise InvalidInputError(
            f"It would take about {seconds:,.0f} CPU seconds. Run an evaluation for the figure."
        )

    def score(train: Array, test: Array, step: Progress) -> tuple[Array, Array]:
        # On the scale of all the images, since a fold's own might suggest another.
        examples = replace(lessons.examples.subset(train), known_levels=lessons.levels)
        if len(examples.classes) < 2:
            raise InvalidInputError("A fold would hold one class only.")
        anew = learn(recipe, examples, within(step, 0, 0.5), to_keep=False)
        inner = Lessons(examples, lessons.units[train], lessons.levels, lessons.seed)
        fitted = run_here(fit_given(inner, spec, anew, within(step, 0.5, 1), head_only=True))
        rows = lessons.rows(Design(fitted.extractor.blocks), test, compact=False)
        return scores_of(fitted.head, rows.vectors), np.unique(lessons.classes[train])

    scores = yield from scores_in_folds(lessons, sample, score, progress, seconds)
    guesses, head = np.full(len(lessons.classes), -1), outcome.head
    guesses[sample] = scores.argmax(axis=1)
    if recipe.needs_labels and isinstance(head, Linear) and spec.method != "svm":
        # Its odds were set on images that the descriptor knew by heart.
        calibration = calibrate(scores, lessons.classes[sample], mixes=False)
        head = calibration.applied_to(head) if calibration.matrix.max() < 1 else head
    how = f"{FOLDS}-fold cross-validation, with the descriptor learned again for each fold"
    return outcome._replace(head=head, guesses=guesses, how=how)
