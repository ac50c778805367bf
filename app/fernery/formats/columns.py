"""A dataset's items by column, and the examples that they make, for the service and for files."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any, Self, TypeVar, cast

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.planes import as_image, to_grey
from fernery.engine.vectors.features import Features
from fernery.errors import InvalidInputError
from fernery.formats.items import Item
from fernery.images.copies import SIGNATURE, SMALLEST_SIDE
from fernery.images.files import decode_raster
from fernery.images.npy import NPY_SIGNATURE, read_array, read_features, read_header
from fernery.images.raster import Range, Raster, ReadOptions, clipped
from fernery.learning.examples import Examples, Eyes, levels_by_type

Cell = TypeVar("Cell")
ReadSpan = Callable[[int, int], bytes]
"""Reads so many bytes from an offset, of whatever holds an item's file."""

_NPY_HEADER_BYTES = 128
_PAGE = re.compile(r"(.*)\[([0-9]+)\]", re.DOTALL)
_NO_SIGNATURE = bytes(SIGNATURE.itemsize)


@dataclass(frozen=True)
class Columns:
    """An object for each of a million patches would be slow to load."""

    names: Sequence[str]
    offsets: Sequence[int]
    sizes: Sequence[int]
    frames: Sequence[int | None]
    """The place of an item whose file is a stack."""
    shapes: Sequence[Sequence[int]]
    dtypes: Sequence[str]
    labels: Sequence[str | None]
    groups: Sequence[str | None]
    splits: Sequence[str | None]
    eyes: Sequence[Eyes | None]
    levels: Sequence[Range | None]

    @classmethod
    def of(cls, items: Sequence[Item[Any]], **more: Any) -> Self:
        """Each is stored at an `offset` and has a `size`."""
        return cls(
            names=[item.name for item in items],
            offsets=[item.stored.offset for item in items],
            sizes=[item.stored.size for item in items],
            frames=[item.frame for item in items],
            shapes=[item.shape for item in items],
            dtypes=[item.dtype for item in items],
            labels=[item.label for item in items],
            groups=[item.group for item in items],
            splits=[item.split for item in items],
            eyes=[item.eyes for item in items],
            levels=[item.levels for item in items],
            **more,
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        def joined(column: str) -> list[Any]:
            return list(chain.from_iterable(getattr(part, column) for part in parts))

        return cls(*(joined(column.name) for column in fields(cls)))

    def pick(self, rows: Sequence[int]) -> Self:
        return type(self)(*([cells[row] for row in rows] for cells in vars(self).values()))

    def rows_to_learn_from(self, labelled: bool, testing_too: bool = False) -> list[int]:
        """Not those set aside for testing and, if `labelled` and any has a label, only those."""
        rows = [row for row, split in enumerate(self.splits) if testing_too or split != "test"]
        if not rows:
            raise InvalidInputError(
                "Every image is in the test split, and nothing is ever learned from that. Add "
                "training images, or give these without their split.",
                code="no_training_images",
            )
        return [row for row in rows if self.labels[row] is not None or not labelled] or rows

    def load(self, row: int, color: bool, span: ReadSpan, features: bool = False) -> Raster:
        offset, levels = self.offsets[row], self.levels[row]
        levels = levels and (levels[0], levels[1])
        if (frame := self.frames[row]) is not None:  # only one patch, of what may be 100,000
            stack = read_header(span(offset, _NPY_HEADER_BYTES))
            patch = stack._replace(shape=stack.shape[1:], offset=0)
            array = patch.view(span(offset + stack.offset + frame * patch.nbytes, patch.nbytes))
        elif (data := span(offset, self.sizes[row])).startswith(NPY_SIGNATURE):
            if features:
                return Raster(Features(read_features(data)))
            array = read_array(data)
            array = array[0] if array.ndim == 4 else array
        else:  # it passed the limit of its day
            options = ReadOptions(levels)
            return decode_raster(data, color=color, max_pixels=sys.maxsize, options=options)
        image = as_image(array) if levels is None else clipped(as_image(array), levels)
        return Raster(image if color else to_grey(image), levels)

    def examples(self, load: Callable[[int, bool], Raster], **known: Any) -> Examples:
        # Patches are not pictures of a specimen, and there may be a million of them.
        paged = None in self.frames or min(self.shapes[0][:2]) >= SMALLEST_SIDE
        stated = {levels and tuple(levels) for levels in self.levels}
        return Examples(
            count=len(self.names),
            load=load,
            labels=None if None in self.labels else cast(Sequence[str], self.labels),
            groups=_unless_empty(self.groups),
            splits=_unless_empty(self.splits),
            eyes=_unless_empty(self.eyes),
            names=self.names,
            shapes=self.shapes,
            pages_of=_unless_empty(self._pages_of()) if paged else None,
            known_levels=levels_by_type(set(self.dtypes), cast(set[Range | None], stated)),
            **known,
        )

    def _pages_of(self) -> Sequence[int | None]:
        """Pages are named `file[n]`. Two files of one name show where `n` starts again."""
        files: list[int | None] = []
        last_file, last_page, first_row = None, 0, 0
        for row, name in enumerate(self.names):
            if found := name.endswith("]") and _PAGE.fullmatch(name):
                if found[1] != last_file or int(found[2]) <= last_page:
                    first_row = row
                last_file, last_page = found[1], int(found[2])
            files.append(first_row if found else None)
        return files


def join_signatures(items: Sequence[Item[Any]]) -> bytes:
    """Empty where none has one."""
    if not any(item.signature for item in items):
        return b""
    return b"".join(item.signature or _NO_SIGNATURE for item in items)


def split_signatures(data: bytes, count: int) -> Array:
    return (
        np.frombuffer(data, SIGNATURE) if data else np.broadcast_to(np.zeros((), SIGNATURE), count)
    )


def _unless_empty(cells: Sequence[Cell | None]) -> Sequence[Cell | None] | None:
    return None if cells.count(None) == len(cells) else cells
