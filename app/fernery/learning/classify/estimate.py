"""How often a model will be right, from images that it had not seen, and how sure that is."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from fernery.engine.arrays import Array

_Z = 1.96
_DEPENDENCE = 0.5
_CANDIDATES = np.linspace(0, 1, 10_001)


class Worth(NamedTuple):
    """How many independent tests some test images are worth."""

    by_class: list[float]
    in_all: float
    specimens: int

    @classmethod
    def of(cls, classes: Array, specimens: Array, count: int) -> Self:
        by_class = [_kish(specimens[classes == index]) for index in range(count)]
        return cls(by_class, _kish(specimens), len(np.unique(specimens)))


class Estimate(BaseModel):
    """All figures are shares of 1, and the intervals are of 95%."""

    estimate: float | None = Field(None, description="The accuracy, if it can be known.")
    low: float | None = None
    high: float | None = None
    balanced_accuracy: float | None = Field(None, description="The mean of the classes' recall.")
    balanced_low: float | None = None
    balanced_high: float | None = None
    baseline: float | None = Field(None, description="The accuracy of always guessing one class.")
    recall: dict[Any, float | None] = {}
    unproven: list[Any] = Field([], description="The classes that no figure covers.")
    specimens: int = Field(0, description="The independent ones that were tested.")
    how: str | None = None
    reason: str | None = Field(None, description="Why a figure or a class is left out.")

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        hits: Array,
        tests: Array,
        worth: Worth,
        sizes: Array,
        how: str,
        crossed: bool = True,
    ) -> Self:
        """Classes weigh as their `sizes` do. Unless `crossed`, no test image is ever trained on."""
        tested = tests > 0
        recall = hits / np.maximum(tests, 1)
        unproven = [name for name, known in zip(names, tested, strict=True) if not known]
        fields: dict[str, Any] = {
            "recall": {
                name: round(float(share), 4) if known else None
                for name, share, known in zip(names, recall, tested, strict=True)
            },
            "unproven": unproven,
            "specimens": worth.specimens,
            "reason": one_specimen(unproven) if unproven else None,
        }
        if tested.sum() < 2:
            return cls(baseline=_baseline(sizes), **fields)
        recall, each, sizes = recall[tested], np.array(worth.by_class)[tested], sizes[tested]
        for shares, figures in (
            (sizes / sizes.sum(), ("estimate", "low", "high")),
            (
                np.full(len(sizes), 1 / len(sizes)),
                ("balanced_accuracy", "balanced_low", "balanced_high"),
            ),
        ):
            independent = min(1 / (shares**2 / each).sum(), worth.in_all)
            found = float(shares @ recall)
            ends = _interval(found, independent, shares.max(), _DEPENDENCE * crossed)
            fields |= {name: round(v, 4) for name, v in zip(figures, (found, *ends), strict=True)}
        return cls(baseline=_baseline(sizes), how=how, **fields)

    @classmethod
    def refused(cls, names: Sequence[str], sizes: Array, reason: str) -> Self:
        return cls(
            baseline=_baseline(sizes),
            recall=dict.fromkeys(names),
            unproven=list(names),
            reason=reason,
        )

    def relabelled(self, labels: dict[Any, Any]) -> Self:
        """With a new label for each class, in their order."""
        recall = {label: self.recall[text] for text, label in labels.items() if text in self.recall}
        unproven = [label for text, label in labels.items() if text in self.unproven]
        return self.model_copy(update={"recall": recall, "unproven": unproven})


def one_specimen(classes: Sequence[str]) -> str:
    listed = ", ".join(map(repr, classes[:10])) + (" and more" if classes[10:] else "")
    return (
        f"Nothing shows how {listed} would do on a new specimen: the images of each are one group, "
        "or copies of one picture, or none was left to test. Add images of other specimens or, if "
        "these are different specimens, give each its own group."
    )


def _baseline(sizes: Array) -> float:
    return round(float(sizes.max() / sizes.sum()), 4)


def _kish(specimens: Array) -> float:
    """Kish's effective count, where all the images of a specimen are right or wrong together."""
    sizes = np.unique(specimens, return_counts=True)[1].astype(float)
    return float(sizes.sum() ** 2 / max(sizes @ sizes, 1))


def _interval(found: float, tests: float, chance: float, dependence: float) -> tuple[float, float]:
    """Wilson's, but for tests that depend on each other.

    In cross-validation each image also teaches the models that score the others. For a model that
    guesses, that up to doubles the variance; for one that is always right, it adds none.
    """
    inflation = 1 + dependence * np.minimum((1 - _CANDIDATES) / (1 - chance), 1)
    variance = inflation * _CANDIDATES * (1 - _CANDIDATES) / tests
    plausible = [found, *_CANDIDATES[(found - _CANDIDATES) ** 2 <= _Z**2 * variance]]
    return float(min(plausible)), float(max(plausible))
