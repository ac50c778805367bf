"""A fitted classifier: predictions, evidence, and its file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError, naming
from fernery.images.missing import filled, present_box
from fernery.images.raster import Raster, ReadOptions
from fernery.images.sources import as_features, as_raster, holds_features, many
from fernery.learning.classify.classifier_file import Parts, read_parts, write_parts
from fernery.learning.classify.estimate import Estimate
from fernery.learning.classify.evidence import evidence_map
from fernery.learning.classify.familiarity import FAMILIAR, tint_of
from fernery.learning.classify.features import Extractor
from fernery.learning.classify.heads import Nearest
from fernery.learning.examples import name_of
from fernery.learning.labels import label_array, own_order

Result = TypeVar("Result")

_NEIGHBORS = 5


class Neighbor(BaseModel):
    file: str
    label: Any
    distance: float


class Prediction(BaseModel):
    label: Any = Field(description="The class of the highest score, or null if rejected.")
    scores: dict[Any, float]
    familiarity: float = Field(
        description="Near 1 for an image well inside that class, and near 0 for a stranger."
    )
    familiar: bool = Field(
        description="Whether `familiarity` is at least 0.5, as for some 93 known images in 100."
    )
    neighbors: list[Neighbor] = Field(
        description="The nearest training images, for the nearest-neighbour methods."
    )


class Evidence(NamedTuple):
    map: Array
    """float32, of the image's height and width. It sums to `score`."""
    label: Any
    score: float


class _Scored(NamedTuple):
    extractor: Extractor
    prepared: Any
    vector: Array
    scores: Array
    """In the order of `names`."""
    distances: Array | None
    familiarity: float


@dataclass(frozen=True, eq=False, repr=False)
class Classifier(Parts):
    """Made by `fit_classifier` or `load_classifier`. It never changes, and threads may share it.

    Its methods take images, `levels` and `bands` as a descriptor's do.
    """

    def __repr__(self) -> str:
        return f"<Classifier: {len(self.names)} classes, {self.info.get('method')}>"

    @cached_property
    def classes(self) -> list[Any]:
        """The labels as they were given, in their own order."""
        return [self.labels[index] for index in self._order]

    @property
    def color(self) -> bool:
        return self.extractor.color

    @property
    def needs_color(self) -> bool:
        """Even grey features come with a check of the colour."""
        return self.color or self.colors is not None

    def predict(
        self,
        images: Iterable[Any],
        reject_below: float | None = None,
        *,
        levels: Any = None,
        bands: Any = None,
    ) -> Array:
        """Each image's label, of the type that was trained on. A rejected image gets None."""
        found = self.predictions(images, reject_below, levels=levels, bands=bands)
        return label_array([prediction.label for prediction in found])

    def predictions(
        self,
        images: Iterable[Any],
        reject_below: float | None = None,
        *,
        levels: Any = None,
        bands: Any = None,
    ) -> list[Prediction]:
        """`predict_one` for each image, on all threads."""
        return self._for_each(
            images, lambda image: self.predict_one(image, reject_below, levels=levels, bands=bands)
        )

    def scores(self, images: Iterable[Any], *, levels: Any = None, bands: Any = None) -> Array:
        """(images, classes), in the order of `classes`."""
        rows = self._for_each(images, lambda i: self._score(self._read(i, levels, bands)).scores)
        return np.array(rows).reshape(-1, len(self.names))[:, self._order]

    def predict_one(
        self,
        image: Any,
        reject_below: float | None = None,
        *,
        levels: Any = None,
        bands: Any = None,
    ) -> Prediction:
        """Without `reject_below`, the threshold is the one that the classifier was made with."""
        *_, scores, distances, familiarity = self._score(self._read(image, levels, bands))
        neighbors = []
        if isinstance(self.head, Nearest) and distances is not None:
            for row in distances.argsort(kind="stable")[:_NEIGHBORS]:
                label = self.labels[self.head.classes[row]]
                neighbors.append(
                    Neighbor(file=self.files[row], label=label, distance=distances[row])
                )
        threshold = self.reject_below if reject_below is None else reject_below
        return Prediction(
            label=None if familiarity < (threshold or 0) else self.labels[scores.argmax()],
            scores=dict(zip(self.classes, scores[self._order].tolist(), strict=True)),
            familiarity=familiarity,
            familiar=familiarity >= FAMILIAR,
            neighbors=neighbors,
        )

    def evidence(
        self, image: Any, label: Any = None, *, levels: Any = None, bands: Any = None
    ) -> Evidence:
        """Each pixel's share in the score of `label`, or of the best class."""
        if isinstance(self.head, Nearest):
            raise InvalidInputError(
                "A nearest-neighbour classifier has no evidence maps: its predictions name the "
                "nearest training images. Use the auto, ridge, lda or svm method.",
                code="no_evidence",
            )
        if label is not None and label not in self.labels and str(label) not in self.names:
            raise InvalidInputError(
                f"There is no class {str(label)!r}. The first are {self.classes[:20]}.",
                code="unknown_label",
            )
        whole = self._read(image, levels, bands)
        raster = filled(whole)
        extractor, prepared, vector, scores, *_ = self._score(raster)
        index = int(scores.argmax())
        if label is not None:
            known = label in self.labels
            index = self.labels.index(label) if known else self.names.index(str(label))

        terms = self.head.weights[index].astype(np.float64) * vector
        part, box = self._kept(raster)
        evidence = _spread(extractor, prepared, terms, self.head.bias[index], part.shape)
        if part is not raster:
            evidence, inner = np.zeros(raster.shape[:2], np.float32), evidence
            evidence[box] = inner
        if whole.missing is not None:
            evidence, inner = np.zeros(whole.missing.shape, np.float32), evidence
            evidence[present_box(whole.missing)] = inner
        return Evidence(evidence, self.labels[index], float(scores[index]))

    def with_labels(self, labels: list[Any]) -> Self:
        """The same classifier, answering with these in place of its own."""
        accuracy = self.info.get("accuracy")
        if not isinstance(accuracy, dict) or "recall" not in accuracy:
            return replace(self, labels=labels)
        try:
            estimate = Estimate.model_validate(accuracy)
        except ValidationError:  # an imported classifier can say anything of itself
            return replace(self, labels=labels)
        renamed = {self.labels[index]: labels[index] for index in own_order(labels)}
        info = self.info | {"accuracy": dict(estimate.relabelled(renamed))}
        return replace(self, labels=labels, info=info)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        return write_parts(replace(self.with_labels(self.names), labels=self.labels))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = cls(**vars(read_parts(data)))
        return replace(stored, labels=stored.names).with_labels(stored.labels)

    @cached_property
    def _order(self) -> Array:
        return np.array(own_order(self.labels))

    @cached_property
    def _reads_pixels(self) -> bool:
        return all(block.descriptor.reads_pixels for block in self.extractor.blocks)

    def _for_each(self, images: Iterable[Any], work: Callable[[Any], Result]) -> list[Result]:
        sources = many(images, features=not self._reads_pixels)

        def named(index: int) -> Result:
            with naming(name_of(None, index)):
                return work(sources[index])

        return thread_map(named, range(len(sources)))

    def _read(self, image: Any, levels: Any, bands: Any) -> Raster:
        if holds_features(image) or not self._reads_pixels:
            return Raster(as_features(image))
        return as_raster(image, self.needs_color, ReadOptions.of(levels, bands))

    def _kept(self, raster: Raster) -> tuple[Raster, tuple[slice, slice]]:
        """The part of an image that is read, and where it lies."""
        whole = slice(None), slice(None)
        canvas = None if holds_features(raster) else self.extractor.canvas
        box = canvas.kept(raster.shape) if canvas else whole
        return raster if box == whole else Raster(raster.pixels[box], raster.levels), box

    def _score(self, raster: Raster) -> _Scored:
        (raster, _), extractor = self._kept(filled(raster)), self.extractor
        if (brighter := extractor.brightened(raster)) is not None:
            return self._score_by(extractor, brighter)._replace(familiarity=0.0)
        return self._score_by(extractor, raster)

    def _score_by(self, extractor: Extractor, raster: Raster) -> _Scored:
        prepared = extractor.prepare(raster)
        vector, distances = extractor.vector(prepared), None
        if len(vector) != len(self.familiarity.signs):
            raise InvalidInputError(
                "This classifier counts in cells of a pixel size, so an image must be of the size "
                "that it was trained on.",
                code="wrong_image_size",
            )
        if isinstance(self.head, Nearest):
            distances = self.head.distances(vector)
            scores = self.head.scores_at(distances)
        else:
            scores = self.head.scores(vector)
        best = int(scores.argmax())
        familiarity = self.familiarity.of(vector, scores, best)
        if self.colors and (self.color or raster.pixels.ndim == 3):
            familiarity = min(familiarity, self.colors.of(tint_of(raster), best))
        return _Scored(extractor, prepared, vector, scores, distances, familiarity)


def load_classifier(path: str | PathLike[str]) -> Classifier:
    return Classifier.from_bytes(Path(path).read_bytes())


def _spread(
    extractor: Extractor, prepared: Any, terms: Array, bias: float, shape: tuple[int, ...]
) -> Array:
    """The map for an image of `shape`. What the canvas added by mirroring is folded back."""
    if isinstance(prepared, Raster):
        levels = extractor.blocks[0].descriptor.levels
        prepared = levels.read(prepared) if levels else prepared.pixels
    size = shape[0], shape[1]
    scaled = extractor.canvas.scaled(size) if extractor.canvas else size
    height, width = (
        round(n * p / s) for n, p, s in zip(size, prepared.shape, scaled, strict=False)
    )
    evidence = evidence_map(extractor.blocks, prepared, terms, bias, (height, width))
    for axis, side in enumerate(size):
        if extra := evidence.shape[axis] - side:
            sources = np.pad(np.arange(side), (0, extra), "symmetric")
            folded = np.zeros_like(evidence.swapaxes(0, axis)[:side])
            np.add.at(folded, sources, evidence.swapaxes(0, axis))
            evidence = folded.swapaxes(0, axis)
    return evidence
