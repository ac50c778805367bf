"""A fitted classifier: predictions, evidence, and its file."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.learning.classify.classifier_file import Parts, read_parts, write_parts
from fernery.learning.classify.evidence import evidence_map
from fernery.learning.classify.heads import Nearest
from fernery.learning.examples import Examples

_NEIGHBORS = 5


class Neighbor(BaseModel):
    file: str
    label: str
    distance: float


class Prediction(BaseModel):
    label: str | None = Field(description="The class of the highest score, or null if rejected.")
    scores: dict[str, float]
    familiarity: float = Field(
        description="Near 1 for an image well inside that class, 0.5 at its edge, near 0 beyond."
    )
    neighbors: list[Neighbor] = Field(
        description="The nearest training images, for the nearest-neighbour methods."
    )


class Evidence(NamedTuple):
    map: Array
    """float32, of the image's height and width. It sums to `score`."""
    label: str
    score: float


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Parts):
    """Made by `fit_classifier` or `load_classifier`. It never changes, and threads may share it."""

    def __repr__(self) -> str:
        return f"<Classifier: {len(self.classes)} classes, {self.info.get('method')}>"

    @property
    def color(self) -> bool:
        return self.extractor.color

    def predict(self, images: Iterable[Any], reject_below: float | None = None) -> Array:
        """Each image's label, of the type that was trained on. A rejected image gets None."""
        labels = dict(zip(self.classes, self.labels, strict=True))
        found = thread_map(lambda image: self.predict_one(image, reject_below), _many(images))
        return np.array([None if p.label is None else labels[p.label] for p in found])

    def scores(self, images: Iterable[Any]) -> Array:
        """(images, classes), in the order of `classes`."""

        def of_one(image: Any) -> Array:
            return self.head.scores(self._vector(self.extractor.prepare(image)))

        return np.array(thread_map(of_one, _many(images))).reshape(-1, len(self.classes))

    def predict_one(self, image: Any, reject_below: float | None = None) -> Prediction:
        """Without `reject_below`, the threshold is the one that the classifier was made with."""
        vector, neighbors = self._vector(self.extractor.prepare(image)), []
        if isinstance(self.head, Nearest):
            distances = self.head.distances(vector)
            scores = self.head.scores_at(distances)
            for row in distances.argsort(kind="stable")[:_NEIGHBORS]:
                label = self.classes[self.head.classes[row]]
                neighbors.append(
                    Neighbor(file=self.files[row], label=label, distance=distances[row])
                )
        else:
            scores = self.head.scores(vector)
        best = int(scores.argmax())
        familiarity = self.memory.familiarity(vector, best)
        threshold = self.reject_below if reject_below is None else reject_below
        return Prediction(
            label=None if familiarity < (threshold or 0) else self.classes[best],
            scores=dict(zip(self.classes, scores.tolist(), strict=True)),
            familiarity=familiarity,
            neighbors=neighbors,
        )

    def evidence(self, image: Any, label: Any = None) -> Evidence:
        """Each pixel's share in the score of `label`, or of the best class."""
        if isinstance(self.head, Nearest):
            raise InvalidInputError(
                "A nearest-neighbour classifier has no evidence maps: its predictions name the "
                "nearest training images. Use the auto, ridge, lda or svm method.",
                code="no_evidence",
            )
        if label is not None and str(label) not in self.classes:
            raise InvalidInputError(
                f"There is no class {str(label)!r}. The first are {self.classes[:20]}.",
                code="unknown_label",
            )
        prepared = self.extractor.prepare(image)
        vector = self._vector(prepared)
        scores = self.head.scores(vector)
        index = int(scores.argmax()) if label is None else self.classes.index(str(label))

        terms = self.head.weights[index].astype(np.float64) * vector
        bias, (height, width) = self.head.bias[index], np.shape(image)[:2]
        evidence = evidence_map(self.extractor.blocks, prepared, terms, bias, (height, width))
        return Evidence(evidence, self.classes[index], float(scores[index]))

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return write_parts(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**vars(read_parts(data)))

    def _vector(self, prepared: Array) -> Array:
        vector = self.extractor.vector(prepared)
        if len(vector) != len(self.memory.signs):
            raise InvalidInputError(
                "This classifier counts in cells of a pixel size, so an image must be of the size "
                "that it was trained on.",
                code="wrong_image_size",
            )
        return vector


def load_classifier(path: str | PathLike[str]) -> Classifier:
    return Classifier.from_bytes(Path(path).read_bytes())


def _many(images: Iterable[Any]) -> Iterable[Any]:
    if isinstance(images, np.ndarray) and len(images):
        Examples.from_arrays(images)  # refuses one image where many are meant
    return images
