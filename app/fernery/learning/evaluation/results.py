"""From scores to the figures of an evaluation."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, Field

from fernery.engine.arrays import Array
from fernery.learning.classify.estimate import Estimate, Worth
from fernery.learning.evaluation.spec import EvaluationSpec
from fernery.learning.labels import own_order
from fernery.learning.recipe import Recipe


class Spread(BaseModel):
    """Over the repeats or, if there is only one, over its folds. All are shares of 1."""

    mean: float
    std: float
    min: float
    max: float

    @classmethod
    def of(cls, values: Array) -> Self:
        low, high = values.min(), values.max()
        return cls(mean=np.clip(values.mean(), low, high), std=values.std(), min=low, max=high)


class ClassFigures(BaseModel):
    accuracy: float | None = Field(description="The share of its test images labelled rightly.")
    precision: float | None
    average_precision: float | None
    images: int = Field(description="Tests of an image of this class, over all folds and repeats.")


class DescriptorResult(BaseModel):
    name: str
    spec: Any = Field(description="How it is made, if that is known.")
    relearned: bool = Field(description="Learned anew for each repeat, without the test images.")
    length: int
    accuracy: Spread
    estimate: Estimate | None = Field(
        None, description="The accuracy with its interval, balanced, and beside always guessing."
    )
    mean_average_precision: Spread
    per_class: dict[Any, ClassFigures]
    confusion: list[list[int]] = Field(description="Rows are true classes; columns, predictions.")
    encode_ms: float = Field(description="The median for one image, without decoding it.")
    learn_seconds: float


class EvaluationResult(BaseModel):
    protocol: dict[str, Any]
    method: str
    pooling: dict[str, Any]
    aligned: bool
    background: Any
    repeats: int
    repeats_withheld: int = Field(
        description="Images kept from training in the first repeat, as copies of a test image or "
        "of its group."
    )
    classes: list[Any]
    descriptors: list[DescriptorResult]

    def relabelled(self, originals: dict[str, Any]) -> Self:
        """With the user's own labels for the classes' texts, and in their order."""
        order = own_order([originals[name] for name in self.classes])
        labels = {self.classes[index]: originals[self.classes[index]] for index in order}

        def changes(entry: DescriptorResult) -> dict[str, Any]:
            return {
                "estimate": entry.estimate and entry.estimate.relabelled(labels),
                "per_class": {label: entry.per_class[name] for name, label in labels.items()},
                "confusion": np.array(entry.confusion)[np.ix_(order, order)].tolist(),
            }

        entries = [entry.model_copy(update=changes(entry)) for entry in self.descriptors]
        fields = {"classes": [*labels.values()], "background": labels.get(self.background)}
        return self.model_copy(update=fields | {"descriptors": entries})


def average_precision(relevant: Array, scores: Array) -> float:
    """The mean, over the relevant images, of the precision among all that score as high."""
    ranked, hits = np.sort(-scores), np.sort(-scores[relevant])
    return float(np.mean(hits.searchsorted(hits, "right") / ranked.searchsorted(hits, "right")))


class Tally:
    """What one descriptor did in one repeat."""

    def __init__(self, classes: list[str], folds: int, background: str | None) -> None:
        self._classes, self._background = classes, background
        self._outcomes: list[Counter[tuple[int, int]]] = [Counter() for _ in range(folds)]
        self._precisions: list[dict[str, float]] = [{} for _ in range(folds)]
        self.encode_seconds: list[float] = []
        self.learn_seconds: list[float] = []
        self.length = 0

    def add(self, fold: int, truth: Array, present: Array, scores: Array, comparable: bool) -> None:
        """`scores` has a column for each class in `present`.

        Unless they are `comparable` between images, as an SVM's are, a class ranks the images by
        its lead over the best other class.
        """
        guesses = present[scores.argmax(axis=1)]
        self._outcomes[fold].update(zip(truth.tolist(), guesses.tolist(), strict=True))
        if not comparable and len(present) > 1:
            second, first = np.sort(scores, axis=1)[:, -2:].T[..., None]
            scores = scores - np.where(scores == first, second, first)
        for index, column in zip(present, scores.T, strict=True):
            if index in truth and (name := self._classes[index]) != self._background:
                self._precisions[fold][name] = average_precision(truth == index, column)

    def as_part(self) -> dict[str, Any]:
        return {
            "classes": self._classes,
            "length": self.length,
            "outcomes": [[[*pair, n] for pair, n in fold.items()] for fold in self._outcomes],
            "average_precisions": self._precisions,
            "encode_ms": 1000 * float(np.median(self.encode_seconds)),
            "learn_seconds": float(np.mean(self.learn_seconds or [0])),
        }


def title_of(spec: Recipe) -> str:
    """The kind, and the fields that are not at their defaults."""
    fields = spec.model_dump(mode="json", exclude_defaults=True, exclude={"kind"})
    kind: str = spec.model_dump()["kind"]
    return " ".join([kind, *(f"{name}={value}" for name, value in fields.items())])


def summarise(spec: EvaluationSpec, parts: Sequence[dict[str, Any]]) -> EvaluationResult:
    shared = ("protocol", "pooling", "aligned", "repeats_withheld", "classes")
    starts = range(0, len(parts), spec.repeats)
    return EvaluationResult(
        method=spec.chosen_method,
        background=spec.background,
        repeats=spec.repeats,
        descriptors=[_descriptor_result(parts[start : start + spec.repeats]) for start in starts],
        **{name: parts[0][name] for name in shared},
    )


def _descriptor_result(repeats: Sequence[dict[str, Any]]) -> DescriptorResult:
    classes = repeats[0]["classes"]
    confusion = np.zeros((len(classes), len(classes)), int)
    accuracies, precisions = [], []
    for repeat in repeats:
        outcomes = [np.transpose(fold) for fold in repeat["outcomes"]]
        for truth, guess, count in outcomes:
            confusion[truth, guess] += count
        accuracies.append([count[t == guess].sum() / count.sum() for t, guess, count in outcomes])
        precisions.append([np.mean([*fold.values()]) for fold in repeat["average_precisions"]])

    def spread(by_repeat: list[list[Any]]) -> Spread:
        return Spread.of(np.array([*map(np.mean, by_repeat)] if by_repeat[1:] else by_repeat[0]))

    def figures(index: int, name: str) -> ClassFigures:
        right, tested = confusion[index, index], confusion[index].sum()
        named = confusion[:, index].sum()
        ranked = [fold[name] for r in repeats for fold in r["average_precisions"] if name in fold]
        return ClassFigures(
            accuracy=right / tested if tested else None,
            precision=right / named if named else None,
            average_precision=float(np.mean(ranked)) if ranked else None,
            images=tested,
        )

    estimate, protocol = None, repeats[0]["protocol"]["name"]
    if worth := repeats[0].get("worth"):  # a part saved by an earlier release has none
        tests, crossed = confusion.sum(axis=1), protocol not in ("given", "drawn")
        how = f"the {protocol} protocol, with copies and groups kept together"
        estimate = Estimate.of(
            classes, confusion.diagonal(), tests, Worth(*worth), tests, how, crossed
        )
    return DescriptorResult(
        estimate=estimate,
        accuracy=spread(accuracies),
        mean_average_precision=spread(precisions),
        per_class={name: figures(index, name) for index, name in enumerate(classes)},
        confusion=confusion.tolist(),
        encode_ms=float(np.median([repeat["encode_ms"] for repeat in repeats])),
        learn_seconds=float(np.mean([repeat["learn_seconds"] for repeat in repeats])),
        **{name: repeats[0][name] for name in ("name", "spec", "relearned", "length")},
    )
