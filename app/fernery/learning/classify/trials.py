"""Comparing designs by their held-out loss on a sample of the training images."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.folds import assign_folds
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.ridge import USUAL_PENALTY, Ridge
from fernery.learning.progress import Progress

Option = TypeVar("Option")

_NEGLIGIBLE_LOSS = 0.005
_EXPECTED_TRIALS = 14


class Trial(NamedTuple):
    penalty: float
    losses: Array
    right: Array
    """These two have one entry for each image of the sample."""


class Trials:
    def __init__(self, lessons: Lessons, sample: Array, copies: int, progress: Progress) -> None:
        self._lessons, self._sample, self._copies = lessons, sample, copies
        self._progress = progress
        self._done: dict[Design, Trial] = {}
        self.penalty = USUAL_PENALTY
        """The best for the design that was chosen last."""

    def choose(self, subject: str, options: Mapping[Option, Design]) -> Option:
        """The first option that is not clearly worse than the best.

        Training images are often more alike than later ones will be, so list the options from
        the most invariant: one is passed over only if it loses by a standard error.
        """
        if len(options) == 1:
            return next(iter(options))
        trials = {option: self._run(subject, design) for option, design in options.items()}
        best = min(trials.values(), key=lambda trial: trial.losses.mean())

        def holds_its_own(option: Option) -> bool:
            excess = trials[option].losses - best.losses
            return bool(excess.mean() <= excess.std() / np.sqrt(len(excess)) + _NEGLIGIBLE_LOSS)

        chosen = next(filter(holds_its_own, trials))
        self.penalty = trials[chosen].penalty
        return chosen

    def optimism(self) -> float:
        """How much the winner's accuracy owes to having been picked on these same images.

        The pick is made again without each tenth of them, and scored on that tenth.
        """
        if not self._done:
            return 0.0
        losses = np.array([trial.losses for trial in self._done.values()])
        right = np.array([trial.right for trial in self._done.values()])
        classes, units = self._lessons.classes[self._sample], self._lessons.units[self._sample]
        folds = assign_folds(classes, units, 10, np.random.default_rng(0))
        picks = np.array([losses[:, folds != fold].sum(axis=1).argmin() for fold in range(10)])
        fairly = right[picks[folds], np.arange(len(folds))].mean()
        gain = max(right[losses.sum(axis=1).argmin()].mean() - fairly, 0)
        return float(gain * len(self._sample) / len(self._lessons.classes))

    def __len__(self) -> int:
        return len(self._done)

    def _run(self, subject: str, design: Design) -> Trial:
        if design not in self._done:
            self._progress(min(len(self) / _EXPECTED_TRIALS, 1), f"choosing {subject}")
            ridge = Ridge(self._lessons.rows(design, self._sample, self._copies))
            solution, losses, right = ridge.tune(self.penalty)
            self._done[design] = Trial(solution.penalty, losses, right)
        return self._done[design]
