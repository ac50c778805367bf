"""Labels and groups as Python users give them: of any type, and perhaps missing."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError


class Labels:
    """Models know a class by its text. This is the way there and back."""

    def __init__(self, texts: list[str | None], originals: dict[str, Any]) -> None:
        self.texts, self.originals = texts, originals

    @classmethod
    def of(cls, given: Iterable[Any], what: str = "labels") -> Self:
        values = _values(given, what)
        try:
            distinct = dict.fromkeys(values)
        except TypeError:
            raise InvalidInputError(f"Give one value an image as {what}, not a list.") from None
        texts: dict[Any, str | None] = {}
        originals: dict[str, Any] = {}
        for value in distinct:
            plain = value.item() if isinstance(value, np.number | np.str_ | np.bool_) else value
            text = texts[value] = None if _is_missing(plain) else str(plain)
            if text is not None and (first := originals.setdefault(text, plain)) is not plain:
                raise InvalidInputError(
                    f"The {what} {first!r} and {plain!r} look alike but differ. Use one type."
                )
        return cls(list(map(texts.__getitem__, values)), originals)


def own_order(labels: Sequence[Any]) -> list[int]:
    """The places of the labels from the lowest. Those that do not compare go by their text.

    >>> own_order([10, 2])
    [1, 0]
    """
    try:
        return sorted(range(len(labels)), key=lambda index: labels[index])
    except TypeError:
        return sorted(range(len(labels)), key=lambda index: str(labels[index]))


def label_array(labels: Sequence[Any]) -> Array:
    """Of numpy's type for them if that changes none of them, and otherwise of objects."""
    if len(kinds := set(map(type, labels))) == 1 and kinds <= {bool, int, float, str}:
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def _values(given: Iterable[Any], what: str) -> list[Any]:
    if not hasattr(given, "__array__"):
        return list(given)
    if hasattr(given, "tolist") and not isinstance(given, np.ndarray):  # keeps pandas' own types
        return list(given.tolist())
    array = np.asanyarray(given)
    if array.ndim == 0 or array.size != len(array):
        raise InvalidInputError(f"The {what} have shape {array.shape}: give one value an image.")
    return list(array.ravel().tolist())


def _is_missing(value: Any) -> bool:
    """None, an empty text, or what does not equal itself: NaN, NaT and pandas' NA."""
    if value is None or value is np.ma.masked or isinstance(value, str):
        return not isinstance(value, str) or not value.strip()
    return (value == value) is not True
