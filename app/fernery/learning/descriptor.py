"""A descriptor: members that turn an image into code maps, and those into one vector."""

import io
import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, Self, get_args

import numpy as np

from fernery.engine.arrays import Array, code_type
from fernery.engine.cells import Axis, CodeMap, Norm, Size, normalise
from fernery.engine.members import Border, Coder, CodeTile, Member
from fernery.engine.patch_member import PatchMember
from fernery.engine.threads import thread_map
from fernery.engine.vectors.coder import Source
from fernery.engine.vectors.features import OwnFeatures
from fernery.engine.vectors.sift import Sift
from fernery.errors import InvalidInputError, LimitError
from fernery.images.levels import Levels
from fernery.images.missing import present_box, touched, without_nan_outside
from fernery.images.raster import ReadOptions
from fernery.images.sources import as_features, as_mask, as_raster, holds_features, many
from fernery.learning import long_json
from fernery.learning.model_file import (
    LAYOUT,
    DescriptorFile,
    file_fields,
    implied_levels,
    read_file,
)
from fernery.learning.pooling import Pooling, pooling_of
from fernery.learning.seen import Seen

MAX_LENGTH = 2**30
_BORDERS = get_args(Border)


class _Group(NamedTuple):
    coder: Coder
    members: list[int]


class Descriptor:
    """Made by `fernery.train` or `fernery.load`. It never changes, and threads may share it.

    An image is an HxW or HxWx3 array of any integer or floating-point type, a masked array, a path,
    bytes, an open file or a PIL image. `levels` gives its black and white, and `bands` which of its
    bands to read. A quantizer also takes `Features`; one that was learned on the user's own takes
    every array as such.
    """

    def __init__(
        self,
        members: Iterable[Member],
        info: dict[str, Any] | None = None,
        levels: Levels | None = None,
        seen: Seen | None = None,
    ) -> None:
        self.members = tuple(members)
        self.info = info or {}
        self.levels, self.seen = levels, seen
        self.color = any(member.color for member in self.members)
        self.reads_pixels = not any(isinstance(m.source, OwnFeatures) for m in self.members)
        self.bins = sum(member.bins for member in self.members)
        plain = ("u1", "u2") if levels is None else ("u1",) if levels.is_eight_bit else ()
        self._taken_as_is = frozenset(map(np.dtype, plain if self.reads_pixels else ()))

    def __repr__(self) -> str:
        return f"<Descriptor: {len(self.members)} member(s), {self.bins} bins>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Coders hold addresses of this process.
        return Descriptor, (self.members, self.info, self.levels, self.seen)

    def codes(
        self,
        image: Any,
        member: int = 0,
        border: Border = "valid",
        *,
        levels: Any = None,
        bands: Any = None,
    ) -> Array:
        """One member's code at each position, in the smallest unsigned type that holds it.

        Of a masked array it is a masked array, masked wherever a patch holds a missing pixel.
        """
        coder, place = self._places.get(member) or self._no_such(member)
        pixels, missing = self._read(image, levels, bands)
        if missing is None:
            return coder.codes(pixels, place, _checked(border))
        alone = self.members[member].coder([self.members[member]])
        _, (codes, lattice) = alone.code_maps(pixels, _checked(border))[0]
        rows, columns = map(Axis.pixels, lattice, missing.shape)
        spoiled = touched(missing, _footprint(self.members[member]), border)
        return np.ma.array(codes, mask=spoiled[np.ix_(rows, columns)])

    def code_bytes(self, shape: Size, member: int) -> int:
        """No less than the size of that member's code map for an image of this shape."""
        coder, _ = self._places.get(member) or self._no_such(member)
        return coder.positions(shape) * code_type(self.members[member].bins).itemsize

    def code_maps(self, image: Any, border: Border = "valid") -> Iterator[tuple[int, CodeMap]]:
        """Every code map with the index of its member, in no particular order."""
        image, _ = self._read(image, None, None)
        for coder, members in self._groups:
            for place, code_map in coder.code_maps(image, _checked(border)):
                yield members[place], code_map

    def code_tiles(self, image: Any, border: Border) -> Iterator[tuple[list[int], CodeTile]]:
        """All of `code_maps` a part at a time, each with the indices of the members in it."""
        image, _ = self._read(image, None, None)
        for coder, members in self._groups:
            for tile in coder.code_tiles(image, _checked(border)):
                yield members, tile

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
        levels: Any = None,
        bands: Any = None,
    ) -> Array:
        """One vector, ordered by member, cell row, cell column and code.

        It is float32, or uint32 counts with `norm="none"`. With a `mask` of the image's size,
        only positions centred on a non-zero value count.
        """
        pooling = pooling_of(grid=grid, norm=norm, border=border, pyramid=pyramid, cell=cell)
        return self.pool(image, pooling, mask, levels=levels, bands=bands)

    def histograms(self, images: Iterable[Any], **options: Any) -> Array:
        """The `histogram` of each image, one to a row, on all threads."""
        images = many(images, features=not self.reads_pixels)
        rows = thread_map(lambda image: self.histogram(image, **options), images)
        if len({len(row) for row in rows}) != 1:
            raise InvalidInputError("Give at least one image and, with `cell`, images of one size.")
        return np.stack(rows)

    def pool(
        self,
        image: Any,
        pooling: Pooling,
        mask: Any = None,
        *,
        levels: Any = None,
        bands: Any = None,
    ) -> Array:
        """`histogram`, with its options in one object."""
        if mask is not None:
            mask = as_mask(mask)
            image = without_nan_outside(image, mask)
        image, missing = self._read(image, levels, bands)
        cells = pooling.cells((image.shape[0], image.shape[1]), mask)
        if missing is not None and not pooling.cell:  # a grid divides what is there
            box = present_box(missing)
            image, missing = image[box], missing[box] if missing[box].any() else None
            cells = pooling.cells((len(image), image.shape[1]), None if mask is None else mask[box])
        if (length := self.bins * sum(r * c for r, c in cells.grids)) > MAX_LENGTH:
            raise LimitError(
                f"The histogram would have {length:,} values, and the limit is {MAX_LENGTH:,}. "
                "Use fewer cells, or a descriptor with fewer codes."
            )
        blocks = []
        for coder, members in self._groups:
            counted = cells
            if missing is not None:
                whole = ~touched(missing, _footprint(self.members[members[0]]), pooling.border)
                counted = replace(cells, mask=whole if cells.mask is None else whole & cells.mask)
            blocks.append(normalise(coder.count(image, pooling.border, counted), pooling.norm))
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
        return Descriptor((self.members[index] for index in members), None, self.levels, self.seen)

    @staticmethod
    def join(descriptors: Iterable["Descriptor"]) -> "Descriptor":
        parts = list(descriptors)
        scales = {(s.type, s.black, s.white): s for part in parts if (s := part.levels)}
        if len(scales) > 1:
            raise InvalidInputError(
                "These descriptors have thresholds on different levels.", code="range_mismatch"
            )
        members = (member for part in parts for member in part.members)
        return Descriptor(members, levels=next(iter(scales.values()), None))

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_bytes(self.to_json())

    def to_json(self) -> bytes:
        text = io.BytesIO()
        text.writelines(long_json.write(self.file_fields()))
        text.write(b"\n")
        return text.getvalue()

    def file_fields(self) -> dict[str, Any]:
        return file_fields(self.members, self.info, self.levels, self.seen)

    @classmethod
    def from_json(cls, text: bytes | str) -> Self:
        data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        return cls.from_file(read_file(DescriptorFile, LAYOUT, data))

    @classmethod
    def from_file(cls, file: DescriptorFile) -> Self:
        return cls(file.members, file.info, file.levels or implied_levels(file.members), file.seen)

    def _no_such(self, member: int) -> NoReturn:
        raise InvalidInputError(
            f"There is no member {member}: they run from 0 to {len(self.members) - 1}.",
            code="unknown_member",
        )

    def _read(self, image: Any, levels: Any, bands: Any) -> tuple[Array, Array | None]:
        """Checked pixels on the levels that were learned, and where any are missing."""
        plain = type(image) is np.ndarray and levels is None and bands is None
        if (
            plain
            and image.dtype in self._taken_as_is
            and image.size
            and (image.ndim == 2 or image.shape[2:] == (3,))
        ):
            return image, None  # the way below would add half to the time of a small code map
        if self.reads_pixels and not holds_features(image):
            raster = as_raster(image, self.color, ReadOptions.of(levels, bands))
            return self.levels.read(raster) if self.levels else raster.pixels, raster.missing
        if not all(isinstance(member.source, Source) for member in self.members):
            raise InvalidInputError(
                "This descriptor reads pixels. Only quantizers take local features.",
                code="no_pixels",
            )
        return as_features(image), None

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


def _footprint(member: Member) -> Size:
    """A window around a position that holds every pixel that the member reads for it."""
    source = member.source
    if isinstance(source, Sift):  # its bins overlap, and its gradients take a pixel more
        side = max(source.patches) * 5 // 4 + 5
        return side, side
    assert isinstance(member, PatchMember)
    (height, width), scale = member.source.support, member.scale
    if scale == 1:
        return height, width
    margin = 2 * max(scale, 1) + 2  # for the filter that resamples, and its rounding
    return math.ceil(height * scale + margin), math.ceil(width * scale + margin)


def _checked(border: Border) -> Border:
    if border not in _BORDERS:
        raise InvalidInputError(f"border is one of {', '.join(_BORDERS)}, not {border!r}.")
    return border
