"""The shapes of patch that a spec may ask for."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator

from fernery.engine.arrays import Array

MAX_SIDE = 31
MIN_PIXELS = 3

_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]
_Row = Annotated[tuple[Annotated[int, Field(ge=0, le=1)], ...], Field(max_length=MAX_SIDE)]


class Disc(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    disc: float = Field(ge=1, le=MAX_SIDE // 2, description="The radius in pixels.")


_Shape = (
    Annotated[int, Field(ge=3, le=MAX_SIDE)]
    | tuple[_Side, _Side]
    | Disc
    | Annotated[tuple[_Row, ...], Field(min_length=1, max_length=MAX_SIDE)]
)


def support_mask(support: _Shape) -> Array:
    """Which pixels of the support's bounding box a test may read.

    >>> support_mask(Disc(disc=1)).astype(int).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    if isinstance(support, Disc):
        offsets = np.arange(-int(support.disc), int(support.disc) + 1)
        return offsets[:, None] ** 2 + offsets**2 <= support.disc**2
    given = np.array(support)
    return given != 0 if given.ndim == 2 else np.ones(np.broadcast_to(given, 2), bool)


def _one_message(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """pydantic would list what is wrong with the value as each of the four forms."""
    try:
        support = validate(value.tolist() if isinstance(value, np.ndarray) else value)
        pixels = support_mask(support).sum()
    except ValueError:
        raise ValueError(
            f'give a side from 3 to {MAX_SIDE}, [height, width], {{"disc": radius}}, or equal '
            f"rows of 0 and 1, within {MAX_SIDE}x{MAX_SIDE}"
        ) from None
    if pixels < MIN_PIXELS:
        raise ValueError(f"a support has at least {MIN_PIXELS} pixels, not {pixels}")
    return support


Support = Annotated[_Shape, WrapValidator(_one_message)]
