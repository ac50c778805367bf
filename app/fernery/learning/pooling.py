"""How a code map becomes a vector."""

import re
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from fernery.engine.arrays import Array
from fernery.engine.cells import Cells, Norm, Size
from fernery.engine.members import Border
from fernery.errors import InvalidInputError
from fernery.learning.validation import validated


def _parse_size(size: Any) -> Any:
    if isinstance(size, int | np.integer) and not isinstance(size, bool):
        return size, size
    if not isinstance(size, str):
        return size
    if not (parts := re.fullmatch(r"\s*([0-9]+)\s*(?:[xX×]\s*([0-9]+)\s*)?", size)):  # noqa: RUF001
        raise ValueError(f"write rows and columns as in 6x6, not {size!r}")
    return int(parts[1]), int(parts[2] or parts[1])


def _parse_sizes(sizes: Any) -> Any:
    return re.split("[,;]", sizes) if isinstance(sizes, str) else sizes


_Length = Annotated[int, Field(ge=1, le=1_000_000)]
_LENGTH_SCHEMA = {"type": "integer", "minimum": 1}
RowsByColumns = Annotated[
    tuple[_Length, _Length],
    BeforeValidator(_parse_size),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "string", "examples": ["6x6"]},
                {"type": "array", "items": _LENGTH_SCHEMA, "minItems": 2, "maxItems": 2},
                _LENGTH_SCHEMA,
            ]
        }
    ),
]
Pyramid = Annotated[
    tuple[RowsByColumns, ...], Field(min_length=1, max_length=8), BeforeValidator(_parse_sizes)
]


class Pooling(BaseModel):
    """One of `grid`, `pyramid` and `cell` says where codes are counted."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    grid: RowsByColumns = (1, 1)
    pyramid: Pyramid | None = Field(None, description="Several grids, such as 1x1,2x2,4x4.")
    cell: RowsByColumns | None = Field(None, description="The size of each cell, in pixels.")
    norm: Norm = "l1"
    border: Border = "valid"

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if (self.grid != (1, 1)) + (self.pyramid is not None) + (self.cell is not None) > 1:
            raise ValueError("give only one of grid, pyramid and cell")
        return self

    def grids(self, image_shape: Size | None = None) -> tuple[Size, ...]:
        """The rows and columns of cells at each level."""
        if self.cell is None:
            return self.pyramid or (self.grid,)
        if image_shape is None:
            raise InvalidInputError("With cells of a pixel size, the length depends on the image.")
        return ((-(-image_shape[0] // self.cell[0]), -(-image_shape[1] // self.cell[1])),)

    def cells(self, image_shape: Size, mask: Array | None = None) -> Cells:
        if mask is not None and mask.shape != image_shape:
            raise InvalidInputError(
                f"The mask has shape {mask.shape}, but the image has {image_shape}.",
                code="invalid_mask",
            )
        return Cells(image_shape, self.grids(image_shape), self.cell, mask)


def pooling_of(**options: Any) -> Pooling:
    """A checked Pooling. Checking costs more than encoding a small image, so it is remembered."""
    try:
        return _remembered(**options)
    except TypeError:  # a list, which cannot be a key
        return _remembered.__wrapped__(**options)


@lru_cache(maxsize=256)
def _remembered(**options: Any) -> Pooling:
    return validated(Pooling.model_validate, options, "invalid_pooling")
