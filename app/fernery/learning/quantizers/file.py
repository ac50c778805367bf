"""Quantizers in the model file. Kernels check no bounds, so every index is checked here."""

from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

from fernery.engine.arrays import Array
from fernery.engine.vectors.coder import Source
from fernery.engine.vectors.features import LARGEST, MAX_WIDTH, OwnFeatures
from fernery.engine.vectors.members import VectorTree, Vocabulary
from fernery.engine.vectors.sift import Sift
from fernery.learning.long_json import array_pieces, pack_array, packed

MAX_LEAVES, MAX_CENTERS = 1024, 16_384

_Index = Annotated[StrictInt, Field(ge=0)]
_Value = Annotated[float, Field(ge=-2 * LARGEST, le=2 * LARGEST, strict=True)]
_Center = Annotated[list[_Value], Field(fail_fast=True)]
_Centers = Annotated[Array, packed(list[_Center], partial(pack_array, np.float32, MAX_CENTERS))]


class SourceFile(BaseModel):
    """`patch` and `step` for dense SIFT, or the `width` of the user's own features."""

    model_config = ConfigDict(extra="forbid")

    patch: Annotated[list[StrictInt], Field(fail_fast=True)] | None = None
    step: StrictInt | None = None
    width: Annotated[StrictInt, Field(ge=1, le=MAX_WIDTH)] | None = None

    def to_source(self) -> Source:
        match self.patch, self.step, self.width:
            case list(patches), int(step), None:
                return Sift(tuple(patches), step)
            case None, None, int(width):
                return OwnFeatures(width)
        raise ValueError("a source has patch and step, or width")


class VectorTreeFile(BaseModel):
    """Split i moves the vectors of leaves[i] with x[dimensions[i]] >= thresholds[i] to leaf i+1."""

    model_config = ConfigDict(extra="forbid")

    structure: Literal["vector_tree"]
    source: SourceFile
    leaves: list[_Index] = Field(min_length=1, max_length=MAX_LEAVES - 1)
    dimensions: list[_Index] = Field(max_length=MAX_LEAVES - 1)
    thresholds: list[_Value] = Field(max_length=MAX_LEAVES - 1)

    @model_validator(mode="after")
    def _splits_fit(self) -> Self:
        source = self.source.to_source()
        if not len(self.leaves) == len(self.dimensions) == len(self.thresholds):
            raise ValueError("leaves, dimensions and thresholds have one entry for each split")
        for split, leaf in enumerate(self.leaves):
            if leaf > split:
                raise ValueError(f"split {split} divides leaf {leaf}, which does not exist yet")
        if max(self.dimensions) >= source.width:
            raise ValueError(f"a split reads dimension {max(self.dimensions)} of {source.width}")
        if isinstance(source, Sift) and not set(self.thresholds) <= set(range(256)):
            raise ValueError("thresholds on SIFT are whole numbers from 0 to 255")
        return self

    def to_member(self) -> VectorTree:
        source = self.source.to_source()
        thresholds = np.array(self.thresholds, source.dtype)
        return VectorTree(source, np.array(self.leaves), np.array(self.dimensions), thresholds)

    @staticmethod
    def fields_of(member: VectorTree) -> dict[str, Any]:
        return {
            "structure": "vector_tree",
            "source": _source_fields(member.source),
            "leaves": member.leaves.tolist(),
            "dimensions": member.dimensions.tolist(),
            "thresholds": member.thresholds.tolist(),
        }


class VocabularyFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    structure: Literal["kmeans"]
    source: SourceFile
    centers: _Centers

    @model_validator(mode="after")
    def _centers_fit(self) -> Self:
        width = self.source.to_source().width
        if len(self.centers) < 2:
            raise ValueError("there are at least 2 centers")
        if self.centers.shape[1] != width:
            raise ValueError(f"each center needs {width} values")
        return self

    def to_member(self) -> Vocabulary:
        return Vocabulary(self.source.to_source(), self.centers)

    @staticmethod
    def fields_of(member: Vocabulary) -> dict[str, Any]:
        source = _source_fields(member.source)
        return {"structure": "kmeans", "source": source, "centers": array_pieces(member.centers)}


def _source_fields(source: Source) -> dict[str, Any]:
    if isinstance(source, Sift):
        return {"patch": list(source.patches), "step": source.step}
    return {"width": source.width}
