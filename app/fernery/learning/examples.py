"""The images that something learns from, read only when needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
import xxhash

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.engine.vectors.features import Features
from fernery.errors import InvalidInputError

Value = TypeVar("Value")
Eyes = tuple[float, float, float, float]
"""x and y of the eye on the left of the image, then of the eye on the right."""


def pixel_key(image: Array) -> str:
    """A name for an image's content, the same in any file that stores these pixels."""
    digest = xxhash.xxh3_128(f"{image.shape}{image.dtype.str}".encode())
    digest.update(np.ascontiguousarray(image).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Examples:
    """Images with what is known about them. Each sequence has one entry an image."""

    count: int
    read: Callable[[int, bool], Array]
    """`read(index, color)` gives HxW, or HxWx3 if `color` is true and the image has colour."""
    labels: Sequence[str] | None = None
    groups: Sequence[str | None] | None = None
    splits: Sequence[str | None] | None = None
    eyes: Sequence[Eyes | None] | None = None
    names: Sequence[str] | None = None
    known_keys: Sequence[str] | None = None
    """The `pixel_key` of each `read(index, True)`, where the caller has them already."""
    shapes: Sequence[Sequence[int]] | None = None
    """Each image's height and width, where they are known without reading it."""
    stack: Array | None = None
    """All images as one array, where they came as one: the quick way to many small patches."""
    features: bool = False
    """Each array is N x D local features of the user's own, not pixels."""

    @classmethod
    def from_arrays(
        cls, images: Iterable[Any], labels: Iterable[Any] | None = None, **known: Any
    ) -> Self:
        """Images in a list, or stacked in an (N, h, w) or (N, h, w, 3) array."""
        stack = images if isinstance(images, np.ndarray) and images.dtype != object else None
        if stack is not None and stack.ndim < 3:
            raise InvalidInputError(
                f"Expected many images, but got one array of shape {stack.shape}: pass a list."
            )
        arrays = list(images) if stack is None else stack
        if len(arrays) == 0:
            raise InvalidInputError("There are no images to learn from.")
        names = None if labels is None else _as_text(labels)
        if names is not None and len(names) != len(arrays):
            raise InvalidInputError(f"There are {len(arrays)} images but {len(names)} labels.")

        features = known.pop("features", False) or isinstance(arrays[0], Features)

        def read(index: int, color: bool) -> Array:
            if features:
                return Features(arrays[index])
            image = as_image(arrays[index])
            return image if color else to_grey(image)

        if stack is None:
            known.setdefault("shapes", [_plane_shape(array) for array in arrays])
        return cls(len(arrays), read, names, stack=stack, features=features, **known)

    def __len__(self) -> int:
        return self.count

    @cached_property
    def keys(self) -> Sequence[str]:
        """Equal keys mark repeats of one image."""
        return self.known_keys or [pixel_key(self.read(i, True)) for i in range(self.count)]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two sets of the same images and labels, in any order."""
        lines = map(str.__add__, self.keys, self.labels) if self.labels else self.keys
        return xxhash.xxh3_128_hexdigest("\n".join(sorted(lines)).encode(errors="surrogatepass"))

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.labels or ()))

    @cached_property
    def class_indices(self) -> Array:
        """Each image's place in `classes`; all 0 without labels."""
        if self.labels is None:
            return np.zeros(self.count, np.int32)
        place = {label: index for index, label in enumerate(self.classes)}
        return np.fromiter(map(place.__getitem__, self.labels), np.int32, self.count)

    def subset(self, indices: Iterable[int]) -> Self:
        chosen = [int(index) for index in indices]

        def pick(values: Sequence[Value] | None) -> list[Value] | None:
            return None if values is None else [values[index] for index in chosen]

        return replace(
            self,
            count=len(chosen),
            read=lambda index, color: self.read(chosen[index], color),
            labels=pick(self.labels),
            groups=pick(self.groups),
            splits=pick(self.splits),
            eyes=pick(self.eyes),
            names=pick(self.names),
            known_keys=pick(self.keys),
            shapes=pick(self.shapes),
            stack=None if self.stack is None else self.stack[chosen],
        )

    def in_canonical_order(self) -> Self:
        """Sorted by class and content, so that the order of upload changes nothing."""
        classes, keys = self.class_indices.tolist(), self.keys
        return self.subset(sorted(range(self.count), key=lambda i: (classes[i], keys[i])))


def _plane_shape(array: Any) -> tuple[int, ...]:
    shape = np.shape(array)
    return shape[:2] if len(shape) >= 2 else as_image(array).shape  # which says what is wrong


def _as_text(labels: Iterable[Any]) -> list[str]:
    values = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    text = {value: str(value) for value in set(values)}
    return list(map(text.__getitem__, values))
