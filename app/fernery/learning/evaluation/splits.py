"""An evaluation's images, and the folds that every descriptor is tried on."""

from dataclasses import replace
from typing import Any

import numpy as np

from fernery.errors import InvalidInputError
from fernery.images.raster import Raster
from fernery.learning.classify.estimate import one_specimen
from fernery.learning.classify.fitting import check_classes
from fernery.learning.classify.units import Units
from fernery.learning.evaluation.faces import with_aligned_faces
from fernery.learning.evaluation.protocols import DrawnTests, Fold, Given, KFold, held_out
from fernery.learning.evaluation.spec import EvaluationSpec
from fernery.learning.examples import Examples


class Splits:
    def __init__(
        self, spec: EvaluationSpec, examples: Examples, test: Examples | None, reading: bool = True
    ) -> None:
        """Without `reading` no image is read, and only exact repeats count as copies."""
        check_classes(examples)
        if spec.background is not None and spec.background not in examples.classes:
            raise InvalidInputError(
                f"The background {spec.background!r} is not a class of the dataset.",
                code="unknown_label",
            )
        if test is not None:
            if spec.protocol and not isinstance(spec.protocol, Given | DrawnTests):
                raise InvalidInputError(
                    f"The {spec.protocol.name} protocol draws its own test images. With a "
                    "test_dataset, use given or drawn.",
                    code="protocol_unfit",
                )
            examples = _joined(examples, test)
        self.unaligned = examples = examples.in_canonical_order()
        self.units = Units.of(examples, examples.copies if reading else None)
        self.aligned = all(examples.eyes or [None]) if spec.align is None else spec.align
        self.examples = with_aligned_faces(examples) if self.aligned else examples
        self.protocol = spec.protocol or (Given() if held_out(examples).any() else KFold())
        self._spec = spec
        if self.units.proven.sum() < 2:
            lone = [n for n, ok in zip(examples.classes, self.units.proven, strict=True) if not ok]
            raise InvalidInputError(
                f"An evaluation needs 2 different images or groups in two classes at least. "
                f"{one_specimen(lone)}",
                code="protocol_unfit",
            )

    @property
    def usual_grid(self) -> tuple[int, int]:
        """The first paper's, for faces."""
        return (6, 6) if self.aligned or isinstance(self.protocol, DrawnTests) else (1, 1)

    def folds(self, repeat: int) -> tuple[list[Fold], int]:
        """And how many images were kept from learning, for a test image's sake."""
        rng = np.random.default_rng([self._spec.seed, repeat])
        folds, withheld = [], np.zeros(len(self.examples), bool)
        for learn, train, test in self.protocol.folds(self.examples, self.units, rng):
            tested = np.any([np.isin(link, link[test]) for link in self.units.links], axis=0)
            withheld[learn[tested[learn]]] = withheld[train[tested[train]]] = True
            learn, train = learn[~tested[learn]], train[~tested[train]]
            folds.append(Fold(learn if len(learn) else train, train, test))
            self._require_enough(folds[-1])
        return folds, int(withheld.sum())

    def tasks(self, fold: Fold) -> list[Fold]:
        """The fold itself or, with a background, the part of it for each other class."""
        if self._spec.background is None:
            return [fold]
        classes = self.examples.class_indices
        background = self.examples.classes.index(self._spec.background)
        return [
            Fold(*(images[np.isin(classes[images], (index, background))] for images in fold))
            for index in np.unique(classes[fold.test])
            if index != background
        ]

    def _require_enough(self, fold: Fold) -> None:
        classes = self.examples.class_indices
        if not len(fold.test) or not self.tasks(fold):
            problem = "leaves no images to test on"
        elif len(untrained := np.setdiff1d(classes[fold.test], classes[fold.train])):
            problem = (
                f"leaves no training image of class {self.examples.classes[untrained[0]]!r} "
                "(a test image, its copies and its group are never trained on)"
            )
        else:
            return
        raise InvalidInputError(
            f"The {self.protocol.name} protocol {problem}. Add images, or use another protocol.",
            code="protocol_unfit",
        )


def _joined(train: Examples, test: Examples) -> Examples:
    if test.labels is None:
        raise InvalidInputError("The test images have no labels.", code="labels_required")
    if test.features != train.features:
        raise InvalidInputError("One dataset holds local features, and the other images.")

    def both(field: str) -> list[Any]:
        return [v for part in (train, test) for v in getattr(part, field) or [None] * len(part)]

    def load(index: int, color: bool) -> Raster:
        if index < len(train):
            return train.load(index, color)
        return test.load(index - len(train), color)

    pages = both("pages_of")
    pages[len(train) :] = [None if page is None else -1 - page for page in pages[len(train) :]]
    signed = [part.known_signatures for part in (train, test) if part.known_signatures is not None]

    alike = [s for s in (train.stack, test.stack) if s is not None]
    stacks = len(alike) == 2 and train.load(0, True).levels == test.load(0, True).levels
    stacks = stacks and len({(s.shape[1:], s.dtype) for s in alike}) == 1
    return replace(
        train,
        count=len(train) + len(test),
        load=load,
        splits=["train"] * len(train) + ["test"] * len(test),
        known_keys=both("keys"),
        shapes=both("shapes") if train.shapes and test.shapes else None,
        stack=np.concatenate(alike) if stacks else None,
        labels=both("labels"),
        groups=both("groups"),
        eyes=both("eyes"),
        names=both("names"),
        pages_of=pages,
        known_signatures=np.concatenate(signed) if len(signed) == 2 else None,
        known_levels=train.known_levels if train.known_levels == test.known_levels else None,
    )
