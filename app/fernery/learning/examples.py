"""The images that something learns from, read only when needed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike, fspath
from typing import Any, Self, TypeVar

import numpy as np
import xxhash

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError, naming
from fernery.images.bands import choose_bands, require_grey_or_rgb
from fernery.images.copies import SIGNATURE, SMALLEST_SIDE, Copies, find_copies, signature
from fernery.images.levels import EIGHT_BITS, Brightness, Levels
from fernery.images.missing import filled
from fernery.images.raster import AS_STORED, Range, Raster, ReadOptions, clipped
from fernery.images.sources import as_features, as_raster, holds_features, many
from fernery.learning.labels import Labels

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
    load: Callable[[int, bool], Raster]
    """`load(index, color)` gives HxW, or HxWx3 if `color` is true and the image has colour."""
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
    pages_of: Sequence[int | None] | None = None
    """A number shared by the pages of one file."""
    known_signatures: Array | None = None
    known_levels: Levels | None = None
    """Such as `EIGHT_BITS`, where the images' types say so and none need be read for it."""

    @classmethod
    def from_arrays(
        cls,
        images: Iterable[Any],
        labels: Iterable[Any] | None = None,
        groups: Iterable[Any] | None = None,
        *,
        options: ReadOptions = AS_STORED,
        labelled: bool = True,
        **known: Any,
    ) -> Self:
        """Images in a list, or stacked in an (N, h, w) or (N, h, w, 3) array.

        Where only some have a label, `labelled` work takes those, and other work takes no labels.
        """
        texts = None if labels is None else Labels.of(labels).texts
        features = known.pop("features", False)
        sources = many(images, len(texts) if texts and not options.bands else None, features)
        if len(sources) == 0:
            raise InvalidInputError("There are no images to learn from.")
        features = features or holds_features(sources[0])
        group_names = None if groups is None else Labels.of(groups, "groups").texts
        for column, what in ((texts, "labels"), (group_names, "groups")):
            if column is not None and len(column) != len(sources):
                raise InvalidInputError(
                    f"There are {len(sources)} images but {len(column)} {what}."
                )

        def load(index: int, color: bool) -> Raster:
            if features:
                return Raster(as_features(sources[index]))
            with naming(name_of(whole.names, index)):
                return filled(as_raster(sources[index], color, options))

        facts = {} if features else _known_unread(sources, options)
        whole = cls(len(sources), load, None, group_names, features=features, **facts | known)
        if texts is None or (None in texts and not labelled):
            return whole
        with_labels = replace(whole, labels=texts)  # type: ignore[arg-type]
        if None not in texts:
            return with_labels
        kept = [index for index, text in enumerate(texts) if text is not None]
        return with_labels.named().subset(kept) if kept else whole

    def named(self) -> Self:
        """Those that have no name are named after their place in the list."""
        return self if self.names else replace(self, names=list(map(_place, range(self.count))))

    def read(self, index: int, color: bool) -> Array:
        return self.load(index, color).pixels

    def __len__(self) -> int:
        return self.count

    @cached_property
    def keys(self) -> Sequence[str]:
        """Equal keys mark repeats of one image."""
        if self.known_keys or self.are_patches:  # threads would only slow such small work
            return self.known_keys or [pixel_key(self.read(i, True)) for i in range(self.count)]
        return thread_map(lambda index: pixel_key(self.read(index, True)), range(self.count))

    @cached_property
    def are_patches(self) -> bool:
        shapes = [self.stack.shape[1:3]] if self.stack is not None else self.shapes or ()
        return len(shapes) > 0 and all(min(shape[:2]) < SMALLEST_SIDE for shape in shapes)

    @cached_property
    def signatures(self) -> Array:
        if self.features or self.are_patches:
            return np.broadcast_to(np.zeros((), SIGNATURE), self.count)
        if self.known_signatures is not None:
            return self.known_signatures
        found = thread_map(lambda index: signature(self.read(index, True)), range(self.count))
        return np.frombuffer(b"".join(found), SIGNATURE)

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.keys, self.signatures, lambda index: self.read(index, True))

    @cached_property
    def levels(self) -> Levels:
        """The scale that all the images are on, or can be brought to."""
        if self.known_levels:
            return self.known_levels
        if not self.are_patches:
            measured = thread_map(lambda i: Brightness.of(self.load(i, True)), range(self.count))
            levels = self.levels_of(measured)
            return EIGHT_BITS if levels.is_eight_bit else levels
        # One patch says little, so all of a kind are measured as one image.
        kinds: dict[Any, list[Array]] = {}
        for index in range(self.count if self.stack is None else 1):
            raster = self.load(index, True)
            pixels = raster.pixels if self.stack is None else self.stack.astype(raster.pixels.dtype)
            kinds.setdefault((pixels.dtype, raster.levels), []).append(pixels.ravel())
        pooled = [Raster(np.sort(np.concatenate(v))[None], own) for (_, own), v in kinds.items()]
        levels = replace(self, names=["Some patches"] * len(pooled)).levels_of(
            list(map(Brightness.of, pooled))
        )
        return EIGHT_BITS if levels.is_eight_bit else levels.model_copy(update={"dimmest": None})

    def levels_of(self, measured: Sequence[Brightness]) -> Levels:
        """From the brightness of each image. One that does not fit the others is refused."""
        levels, peaks = Levels.of(measured), []
        for index, image in enumerate(measured):
            try:
                peaks.append(levels.peak_of(image))
            except InvalidInputError as error:
                raise InvalidInputError(
                    f"The images mix scales of levels: {name_of(self.names, index)}"
                    f" is {image.type} with values from {image.least:g} to {image.most:g}, and "
                    f"others are {levels.type} from {levels.black:g} to {levels.white:g}. Convert "
                    "them to one scale, or add each kind with its own `levels`.",
                    code=error.code,
                ) from None
        return levels.with_peaks(peaks)

    def on_one_scale(self) -> Self:
        if self.known_levels is EIGHT_BITS:
            return self
        levels = self.levels
        return replace(
            self,
            load=lambda index, color: Raster(levels.read(self.load(index, color))),
            known_keys=self.known_keys if self.are_patches else self.keys,
        )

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

        signed = vars(self).get("signatures", self.known_signatures)

        def pick(values: Sequence[Value] | None) -> list[Value] | None:
            return None if values is None else [values[index] for index in chosen]

        return replace(
            self,
            count=len(chosen),
            load=lambda index, color: self.load(chosen[index], color),
            labels=pick(self.labels),
            groups=pick(self.groups),
            splits=pick(self.splits),
            eyes=pick(self.eyes),
            names=pick(self.names),
            known_keys=pick(self.keys),
            shapes=pick(self.shapes),
            stack=None if self.stack is None else self.stack[chosen],
            pages_of=pick(self.pages_of),
            known_signatures=None if signed is None or self.are_patches else signed[chosen],
        )

    def in_canonical_order(self) -> Self:
        """Sorted by class and content, so that the order of upload changes nothing."""
        classes, keys = self.class_indices.tolist(), self.keys
        return self.subset(sorted(range(self.count), key=lambda i: (classes[i], keys[i])))


def levels_by_type(types: Iterable[Any], stated: Iterable[Range | None]) -> Levels | None:
    plain = all(np.dtype(type) == np.uint8 for type in types)
    return EIGHT_BITS if plain and all(s in (None, (0, 255)) for s in stated) else None


def name_of(names: Sequence[str] | None, index: int) -> str:
    return names[index] if names else _place(index)


def _place(index: int) -> str:
    return f"images[{index}]"


def _known_unread(sources: Any, options: ReadOptions) -> dict[str, Any]:
    """The fields of `Examples` that need no file to be read."""
    if isinstance(sources, np.ndarray) and not np.ma.is_masked(sources):
        stack = np.asarray(sources)
        if options.bands:
            stack = choose_bands(stack if stack.ndim == 4 else stack[..., None], options.bands)
        if stack.ndim == 4:
            require_grey_or_rgb(stack)
        stack = clipped(stack, options.levels) if options.levels else stack
        return {"stack": stack, "known_levels": levels_by_type([stack.dtype], [options.levels])}
    if all(type(source) is np.ndarray and source.ndim >= 2 for source in sources):
        levels = levels_by_type({source.dtype for source in sources}, [options.levels])
        return {"shapes": [source.shape[:2] for source in sources], "known_levels": levels}
    if all(isinstance(source, str | PathLike) for source in sources):
        return {"names": list(map(fspath, sources))}
    return {}
