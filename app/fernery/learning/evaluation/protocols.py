"""Ways to divide images between learning a descriptor, training a classifier and testing it."""

from abc import abstractmethod
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictInt

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError
from fernery.learning.classify.folds import assign_folds, ranks_in_class, units_per_class
from fernery.learning.classify.spec import spelled
from fernery.learning.classify.units import Units
from fernery.learning.examples import Examples

Amount = Annotated[
    Annotated[StrictInt, Field(ge=0, le=10**9)] | Annotated[float, Field(ge=0, lt=1)],
    Field(description="Of each class: a count of images, or a share below 1."),
]
_DRAWN = 100


class Fold(NamedTuple):
    """Indices of images."""

    learn: Array
    train: Array
    test: Array


class _Protocol(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @abstractmethod
    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        """The folds of one repeat."""


class Given(_Protocol):
    """The user's test set, or the dataset's own split."""

    name: Literal["given"] = "given"

    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        held = held_out(examples)
        if not held.any() or held.all():
            raise _refusal(
                "The given protocol needs a test_dataset, or a dataset split into train and test. "
                "Without one, use kfold or random."
            )
        return [_fold(~held, ~held, held)]


class RandomSplits(_Protocol):
    """CUReT: a part is set aside for the descriptor, and the rest is split `draws` times."""

    name: Literal["random"] = "random"
    learn: Amount = 0.25
    train: Amount = 0.25
    draws: int = Field(10, ge=1, le=1000)

    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        everything = np.ones(len(examples), bool)
        aside = _draw(examples, everything, self.learn, _by_specimen(units, rng))
        folds = []
        for _ in range(self.draws):
            # What is left of a specimen that was learned from cannot be tested, so it goes first.
            order = _by_specimen(units, rng) - _with_specimens(units, aside)
            train = _draw(examples, ~aside, self.train, order)
            test = _untouched(examples, units, everything, aside | train)
            folds.append(_fold(aside if self.learn else train, train, test))
        return folds


class LeaveGroupOut(_Protocol):
    """KTH-TIPS2a: each group is the test set once.

    Groups that each belong to one class are matched up: a fold tests one group of every class.
    """

    name: Literal["groups"] = "groups"
    learn: Amount = 0

    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        if not examples.groups or None in examples.groups:
            raise _refusal(
                "Leaving groups out needs a group for every image: use class/group/ folders, or a "
                "group column in the label file."
            )
        classes = examples.class_indices
        groups = np.unique(np.array(examples.groups), return_inverse=True)[1]
        _require_each(examples, units_per_class(classes, groups), 2, "groups")
        pairs, pair = np.unique(np.column_stack([classes, groups]), axis=0, return_inverse=True)
        if len(pairs) == groups.max() + 1:
            groups = (np.arange(len(pairs)) - pairs[:, 0].searchsorted(pairs[:, 0]))[pair]
        # Evenly from each group of a class, as the paper takes eight or nine of each sample.
        places = ranks_in_class(pair, rng) + rng.random(len(examples))
        aside = _first(examples, places / np.bincount(pair)[pair], self.learn)
        splits = [(~aside & (groups != g), ~aside & (groups == g)) for g in np.unique(groups)]
        return [_fold(aside if self.learn else t, t, test) for t, test in splits if test.any()]


class DrawnTests(_Protocol):
    """Images of Groups: the training set is fixed, and each repeat draws from the other images
    one set for the descriptor and one for the test.

    Without a test set or a split, the training set is the half of each class that sorts first.
    """

    name: Literal["drawn"] = "drawn"
    learn: Amount | None = Field(None, description="100 a class, or half of the rest if fewer.")
    test: Amount | None = Field(None, description="100 a class, or all that are left if fewer.")

    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        pool = held_out(examples)
        if not pool.any():
            half = _first(examples, units.specimens.astype(float), 0.5)
            pool = _untouched(examples, units, ~pool, half)
        sizes = np.bincount(examples.class_indices[pool], minlength=len(examples.classes))
        fewest = int(sizes[units.proven].min())
        learn = min(_DRAWN, fewest // 2) if self.learn is None else self.learn
        demanded = units.proven | (sizes > 0)
        aside = _draw(examples, pool, learn, _by_specimen(units, rng), sizes, demanded)
        left, order = _untouched(examples, units, pool, aside), rng.random(len(examples))
        test = _draw(examples, left, self.test or _DRAWN, order, sizes, demanded & bool(self.test))
        return [_fold(aside if learn else ~pool, ~pool, test)]


class KFold(_Protocol):
    """Stratified, with an image's copies and group in one fold."""

    name: Literal["kfold"] = "kfold"
    k: int | None = Field(None, ge=2, le=1000, description="5, or fewer for small classes.")

    def folds(self, examples: Examples, units: Units, rng: np.random.Generator) -> list[Fold]:
        classes = examples.class_indices
        count = self.k or min(5, int(units_per_class(classes, units.specimens)[units.proven].min()))
        tested = units.proven[classes]  # a class of one specimen is only ever trained on
        folds = np.full(len(classes), -1)
        folds[tested] = assign_folds(classes[tested], units.specimens[tested], count, rng)
        return [_fold(folds != f, folds != f, folds == f) for f in np.unique(folds[tested])]


_name = spelled(
    {
        "given": "holdout split test test-set test-dataset fixed",
        "random": "random-splits random-split repeated curet",
        "groups": "group leave-one-group-out leave-group-out logo kth-tips2a",
        "drawn": "drawn-tests images-of-groups iog",
        "kfold": "cv cross-validation folds",
    }
)


def _named(protocol: Any) -> Any:
    """A bare name stands for the protocol with its defaults."""
    fields = {"name": protocol} if isinstance(protocol, str) else protocol
    if not isinstance(fields, dict):
        return fields
    synonyms = {"kind": "name", "folds": "k"}
    fields = {synonyms.get(key, key): value for key, value in fields.items()}
    return fields | {"name": _name(fields.get("name"))}


AnyProtocol = Given | RandomSplits | LeaveGroupOut | DrawnTests | KFold
_Tagged = Annotated[AnyProtocol, Field(discriminator="name")]
Protocol = Annotated[
    _Tagged,
    BeforeValidator(
        _named,
        json_schema_input_type=Literal["given", "random", "groups", "drawn", "kfold"] | _Tagged,
    ),
]


def held_out(examples: Examples) -> Array:
    """The test split or, where there is none, the validation split."""
    splits = np.array(examples.splits or [None] * len(examples), object)
    held: Array = splits == ("test" if "test" in splits else "validation")
    return held


def _fold(*masks: Array) -> Fold:
    return Fold(*map(np.flatnonzero, masks))


def _counts(amount: float, sizes: Array) -> Array:
    if isinstance(amount, int) or not amount:
        return np.full(len(sizes), int(amount))
    counts: Array = np.maximum(np.rint(amount * sizes), 1).astype(int)
    return counts


def _first(examples: Examples, order: Array, amount: float, sizes: Array | None = None) -> Array:
    """The images of each class that come first in `order`. A share is a share of `sizes`."""
    classes = examples.class_indices
    counts = _counts(amount, np.bincount(classes) if sizes is None else sizes)
    by_class = np.lexsort((order, classes))
    ranks = np.arange(len(classes)) - classes[by_class].searchsorted(classes[by_class])
    chosen: Array = ranks[by_class.argsort()] < counts[classes]
    return chosen & np.isfinite(order)


def _draw(
    examples: Examples,
    pool: Array,
    amount: float,
    order: Array,
    sizes: Array | None = None,
    demanded: Array | bool = True,
) -> Array:
    """The classes that are `demanded` must have the whole amount."""
    classes = examples.class_indices
    there = np.bincount(classes[pool], minlength=len(examples.classes))
    needed = _counts(amount, np.bincount(classes) if sizes is None else sizes)
    _require_each(examples, there, needed * demanded, "images left to draw from")
    return _first(examples, np.where(pool, order, np.inf), amount, sizes)


def _by_specimen(units: Units, rng: np.random.Generator) -> Array:
    """A random order in which a specimen's images come together."""
    order: Array = rng.random(len(units.specimens))[units.specimens]
    return order


def _with_specimens(units: Units, images: Array) -> Array:
    return np.isin(units.specimens, units.specimens[images])


def _untouched(examples: Examples, units: Units, pool: Array, drawn: Array) -> Array:
    """The images of a pool whose specimens were not drawn from.

    Where that leaves a class none, it gets the rest of the specimen that was drawn from least.
    """
    classes, left = examples.class_indices, pool & ~drawn
    free: Array = left & ~_with_specimens(units, drawn)
    for index in np.setdiff1d(classes[left & units.proven[classes]], classes[free]):
        own = left & (classes == index)
        free |= own & (units.specimens == np.bincount(units.specimens[own]).argmax())
    return free


def _require_each(examples: Examples, there: Array, needed: Any, what: str) -> None:
    for name, has, needs in zip(examples.classes, *np.broadcast_arrays(there, needed), strict=True):
        if has < needs:
            raise _refusal(
                f"This protocol needs {needs} {what} in class {name!r}, which has {has}."
            )


def _refusal(message: str) -> InvalidInputError:
    return InvalidInputError(message, code="protocol_unfit")
