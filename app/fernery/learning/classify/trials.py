"""Comparing designs by their held-out loss on a sample of the training images."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.picks import Attempt, without_luck
from fernery.learning.classify.ridge import USUAL_PENALTY, Ridge, folds_of
from fernery.learning.progress import Progress
from fernery.learning.stages import Arrays, Stage, Staged

Option = TypeVar("Option")

_NEGLIGIBLE_LOSS = 0.005
_EXPECTED_TRIALS = 14
_SECONDS_A_ROW = 1e-3


class Trial(NamedTuple):
    penalty: float
    losses: Array
    """One for each image of the sample."""
    attempts: list[Attempt]
    """One for each penalty that was tried, the best first."""


class Trials:
    def __init__(self, lessons: Lessons, sample: Array, copies: int, progress: Progress) -> None:
        self._lessons, self.sample, self._copies = lessons, sample, copies
        self._progress = progress
        self._done: dict[Design, Trial] = {}
        self._chosen: Trial | None = None

    @property
    def penalty(self) -> float:
        """The best for the design that was chosen last."""
        return self._chosen.penalty if self._chosen else USUAL_PENALTY

    def choose(self, subject: str, options: Mapping[Option, Design]) -> Staged[Option]:
        """The first option that is not clearly worse than the best.

        Training images are often more alike than later ones will be, so list the options from
        the most invariant: one is passed over only if it loses by a standard error.
        """
        if len(options) == 1:
            return next(iter(options))
        new = [design for design in dict.fromkeys(options.values()) if design not in self._done]
        runs = [partial(self._run, subject, *each) for each in enumerate(new, start=len(self))]
        seconds = min(len(self.sample) * (self._copies + 1) * _SECONDS_A_ROW, 3)
        for design, result in zip(new, (yield Stage(runs, seconds * len(new))), strict=True):
            found = result()
            attempts = list(map(Attempt, found["fold_losses"], found["guesses"]))
            self._done[design] = Trial(float(found["penalty"]), found["losses"], attempts)
        trials = {option: self._done[design] for option, design in options.items()}
        best = min(trials.values(), key=lambda trial: trial.losses.mean())

        def holds_its_own(option: Option) -> bool:
            excess = trials[option].losses - best.losses
            return bool(excess.mean() <= excess.std() / np.sqrt(len(excess)) + _NEGLIGIBLE_LOSS)

        chosen = next(filter(holds_its_own, trials))
        self._chosen = trials[chosen]
        return chosen

    def without_luck(self, guesses: Array) -> Array:
        """The chosen design's guess for every image, less what the search gained by luck."""
        if self._chosen is None:
            return guesses
        sample, guesses = self.sample, guesses.copy()
        present, classes = np.unique(self._lessons.classes[sample], return_inverse=True)
        folds = folds_of(classes, self._lessons.units[sample])
        chosen, *tried = (
            attempt._replace(guesses=present[attempt.guesses])
            for trial in (self._chosen, *self._done.values())
            for attempt in trial.attempts
        )
        guesses[sample] = without_luck(guesses[sample], chosen, tried, folds)
        return guesses

    def __len__(self) -> int:
        return len(self._done)

    def _run(self, subject: str, number: int, design: Design) -> Arrays:
        self._progress(min(number / _EXPECTED_TRIALS, 1), f"choosing {subject}")
        ridge = Ridge(self._lessons.rows(design, self.sample, self._copies), hiding=True)
        solution, losses, attempts = ridge.tune(self.penalty)
        fold_losses, guesses = map(np.array, zip(*attempts, strict=True))
        return {
            "penalty": solution.penalty,
            "losses": losses,
            "fold_losses": fold_losses,
            "guesses": guesses,
        }
