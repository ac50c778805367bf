"""A descriptor: members that turn an image into code maps, and those into one vector."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self, get_args

import numpy as np
import orjson

from fernery.engine.arrays import Array, code_type
from fernery.engine.cells import CodeMap, Norm, Size, normalise
from fernery.engine.members import Border, Coder, Member
from fernery.engine.planes import as_image
from fernery.engine.threads import thread_map
from fernery.engine.vectors.coder import Source
from fernery.engine.vectors.features import Features, OwnFeatures
from fernery.errors import InvalidInputError, LimitError
from fernery.learning.model_file import DescriptorFile, file_fields
from fernery.learning.pooling import Pooling, pooling_of
from fernery.learning.validation import validated

MAX_LENGTH = 2**30
_BORDERS = get_args(Border)


class _Group(NamedTuple):
    coder: Coder
    members: list[int]


class Descriptor:
    """Made by `fernery.train` or `fernery.load`. It never changes, and threads may share it.

    An image is an HxW or HxWx3 array of any integer or floating-point type. A quantizer also takes
    `Features`; one that was learned on the user's own takes every array as such.
    """

    def __init__(self, members: Iterable[Member], info: dict[str, Any] | None = None) -> None:
        self.members = tuple(members)
        self.info = info or {}
        self.color = any(member.color for member in self.members)
        self.reads_pixels = not any(isinstance(m.source, OwnFeatures) for m in self.members)
        self.bins = sum(member.bins for member in self.members)

    def __repr__(self) -> str:
        return f"<Descriptor: {len(self.members)} member(s), {self.bins} bins>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Descriptor, (self.members, self.info)  # coders hold addresses of this process

    def codes(self, image: Any, member: int = 0, border: Border = "valid") -> Array:
        """One member's code at each position, in the smallest unsigned type that holds it."""
        coder, place = self._places.get(member) or self._no_such(member)
        return coder.codes(self._checked_image(image), place, _checked(border))

    def code_bytes(self, shape: Size, member: int) -> int:
        """No less than the size of that member's code map for an image of this shape."""
        coder, _ = self._places.get(member) or self._no_such(member)
        return coder.positions(shape) * code_type(self.members[member].bins).itemsize

    def code_maps(self, image: Any, border: Border = "valid") -> Iterator[tuple[int, CodeMap]]:
        """Every code map with the index of its member, in no particular order."""
        image = self._checked_image(image)
        for coder, members in self._groups:
            for place, code_map in coder.code_maps(image, _checked(border)):
                yield members[place], code_map

    def histogram(
        self,
        image: Any,
        grid: Size | str | int = (1, 1),
        norm: Norm = "l1",
        border: Border = "valid",
        *,
        pyramid: Iterable[Size | str | int] | str | None = None,
        cell: Size | str | int | None = None,
        mask: Any = None,
    ) -> Array:
        """One vector, ordered by member, cell row, cell column and code.

        It is float32, or uint32 counts with `norm="none"`. With a `mask` of the image's size,
        only positions centred on a non-zero value count.
        """
        pooling = pooling_of(grid=grid, norm=norm, border=border, pyramid=pyramid, cell=cell)
        return self.pool(image, pooling, mask)

    def histograms(self, images: Iterable[Any], **options: Any) -> Array:
        """The `histogram` of each image, one to a row, on all threads."""
        rows = thread_map(lambda image: self.histogram(image, **options), images)
        if len({len(row) for row in rows}) != 1:
            raise InvalidInputError("Give at least one image and, with `cell`, images of one size.")
        return np.stack(rows)

    def pool(self, image: Any, pooling: Pooling, mask: Any = None) -> Array:
        """`histogram`, with its options in one object."""
        image = self._checked_image(image)
        cells = pooling.cells((image.shape[0], image.shape[1]), mask)
        if (length := self.bins * sum(r * c for r, c in cells.grids)) > MAX_LENGTH:
            raise LimitError(
                f"The histogram would have {length:,} values, and the limit is {MAX_LENGTH:,}. "
                "Use fewer cells, or a descriptor with fewer codes."
            )
        blocks = [
            normalise(coder.count(image, pooling.border, cells), pooling.norm)
            for coder, _ in self._groups
        ]
        if len(blocks) == 1:
            return blocks[0].reshape(-1)
        return np.concatenate([blocks[group][rows] for group, rows in self._runs], axis=None)

    def length(self, pooling: Pooling, shape: Size | None = None) -> int:
        """The image's `shape` matters only for cells of a pixel size."""
        return self.bins * sum(rows * columns for rows, columns in pooling.grids(shape))

    def layout(self, pooling: Pooling, shape: Size | None = None) -> dict[str, Any]:
        """Which values of the vector are which: each part is (rows, columns, bins), flattened."""
        parts, offset = [], 0
        for index, member in enumerate(self.members):
            for rows, columns in pooling.grids(shape):
                length = rows * columns * member.bins
                place = {"offset": offset, "length": length}
                parts.append(
                    {"member": index, "grid": [rows, columns], "bins": member.bins} | place
                )
                offset += length
        order = ["member", "grid", "row", "column", "code"]
        return {"length": offset, "norm": pooling.norm, "order": order, "parts": parts}

    def select(self, members: Iterable[int]) -> "Descriptor":
        return Descriptor(self.members[index] for index in members)

    @staticmethod
    def join(descriptors: Iterable["Descriptor"]) -> "Descriptor":
        return Descriptor(member for descriptor in descriptors for member in descriptor.members)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_json())

    def to_json(self) -> bytes:
        return orjson.dumps(file_fields(self.members, self.info), option=orjson.OPT_APPEND_NEWLINE)

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        return cls.from_file(validated(DescriptorFile.model_validate_json, text, "invalid_model"))

    def to_file(self) -> DescriptorFile:
        return DescriptorFile.model_validate(file_fields(self.members, self.info))

    @classmethod
    def from_file(cls, file: DescriptorFile) -> Self:
        return cls((member.to_member() for member in file.members), file.info)

    def _no_such(self, member: int) -> NoReturn:
        raise InvalidInputError(
            f"There is no member {member}: they run from 0 to {len(self.members) - 1}.",
            code="unknown_member",
        )

    def _checked_image(self, image: Any) -> Array:
        if self.reads_pixels and not isinstance(image, Features):
            return as_image(image)
        if not all(isinstance(member.source, Source) for member in self.members):
            raise InvalidInputError(
                "This descriptor reads pixels. Only quantizers take local features.",
                code="no_pixels",
            )
        return Features(image)

    @cached_property
    def _groups(self) -> list[_Group]:
        sharing: dict[tuple[type[Member], Hashable, int], list[int]] = {}
        for index, member in enumerate(self.members):
            sharing.setdefault((type(member), member.source, member.bins), []).append(index)
        return [
            _Group(kind.coder([self.members[index] for index in members]), members)
            for (kind, _, _), members in sharing.items()
        ]

    @cached_property
    def _places(self) -> dict[int, tuple[Coder, int]]:
        """Each member's coder, and its place there."""
        return {m: (coder, i) for coder, members in self._groups for i, m in enumerate(members)}

    @cached_property
    def _runs(self) -> list[tuple[int, slice]]:
        """The members in order, as runs of neighbours within a group."""
        found = sorted(
            (member, group, place)
            for group, (_, members) in enumerate(self._groups)
            for place, member in enumerate(members)
        )
        runs: list[tuple[int, slice]] = []
        for _, group, place in found:
            start = runs.pop()[1].start if runs and runs[-1][0] == group else place
            runs.append((group, slice(start, place + 1)))
        return runs


def _checked(border: Border) -> Border:
    if border not in _BORDERS:
        raise InvalidInputError(f"border is one of {', '.join(_BORDERS)}, not {border!r}.")
    return border
