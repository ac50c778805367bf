"""A tree or fern in the model file. Kernels check no bounds, so every index is checked here."""

from array import array
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictInt,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from fernery.engine.arrays import Array
from fernery.engine.binary_tests import PAIR_WEIGHTS, BinaryTests
from fernery.engine.mappings import WORD_SCALE, Circle, CircleLabels, Codebook, Mapping, Table
from fernery.engine.patch_member import PatchMember, Source, Structure
from fernery.engine.simd.routines import MAX_SUPPORT
from fernery.learning.long_json import array_pieces, pack_array, packed, piece_slices

MAX_TREE_DEPTH, MAX_FERN_DEPTH, MAX_CODEBOOK_DEPTH = 16, 32, 24
MAX_WORDS = 4096
MAX_WEIGHTS = 2**30  # of one test, in all: sums of 32-bit pixels then fit 64 bits
MAX_TAPS = 2**22  # of one member, counting each test as wide as the widest

Scale = Annotated[float, Field(ge=0.5, le=32)]
_Side = Annotated[StrictInt, Field(ge=1, le=MAX_SUPPORT)]
_Position = Annotated[
    list[Annotated[StrictInt, Field(ge=0, lt=MAX_SUPPORT)]], Field(min_length=2, max_length=3)
]
_Word = Annotated[list[Annotated[StrictInt, Field(ge=0, le=WORD_SCALE)]], Field(fail_fast=True)]
_Label = Annotated[StrictInt, Field(ge=0, lt=2**16)]


@with_config(extra="forbid")
class BinaryTestFile(TypedDict, total=False):
    """`a` and `b`, or `taps` and `weights`. A position is [row, column], or with a channel last."""

    a: _Position | None
    b: _Position | None
    taps: Annotated[list[_Position], Field(fail_fast=True)] | None
    weights: Annotated[list[StrictInt], Field(fail_fast=True)] | None
    threshold: Annotated[float, Field(ge=-1e300, le=1e300, allow_inf_nan=False)]


def _pack_tests(pieces: Iterator[list[BinaryTestFile]]) -> BinaryTests:
    counts, taps, weights, thresholds = array("i"), bytearray(), array("i"), array("d")
    widest = 0
    for piece in pieces:
        for test in piece:
            own_taps, own_weights = _taps_and_weights(test, len(counts))
            for tap in own_taps:
                taps.extend(tap if len(tap) == 3 else (*tap, 0))
            counts.append(len(own_taps))
            weights.extend(own_weights)
            thresholds.append(test.get("threshold", 0))
        if not piece:
            raise ValueError("a member has at least one test")
        widest = max(widest, *counts[-len(piece) :])
        if len(counts) * widest > MAX_TAPS:
            raise ValueError(f"a member has {MAX_TAPS} taps at most")
    positions = np.frombuffer(taps, np.uint8).reshape(-1, 3)
    return BinaryTests.from_runs(
        np.array(counts), positions, np.array(weights), np.array(thresholds)
    )


def _taps_and_weights(test: BinaryTestFile, index: int) -> tuple[Any, Any]:
    a, b, taps, weights = test.get("a"), test.get("b"), test.get("taps"), test.get("weights")
    if a and b and not (taps or weights):
        return (a, b), PAIR_WEIGHTS
    if a or b or not taps or not weights:
        raise ValueError(f"test {index} needs a and b, or taps and weights")
    if len(taps) != len(weights):
        raise ValueError(f"test {index} needs one weight for each of its taps")
    if sum(map(abs, weights)) > MAX_WEIGHTS:
        raise ValueError(f"the weights of test {index} may add up to {MAX_WEIGHTS} at most")
    return taps, weights


_Tests = Annotated[BinaryTests, packed(list[BinaryTestFile], _pack_tests)]
_Table = Annotated[Array, packed(list[_Label], partial(pack_array, np.int32, 2**MAX_FERN_DEPTH))]
_Words = Annotated[Array, packed(list[_Word], partial(pack_array, np.uint8, MAX_WORDS))]


class PatchMemberFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    structure: Structure
    support: tuple[_Side, _Side]
    depth: StrictInt = Field(ge=1, le=MAX_FERN_DEPTH)
    scale: Scale = 1
    color: bool = False
    range: tuple[Literal[0], Literal[1, 255, 65535]] | None = None
    tests: _Tests
    mapping: CircleLabels | None = None
    table: _Table | None = None
    codebook: _Words | None = None

    @model_validator(mode="after")
    def _tests_fit(self) -> Self:
        if self.structure == "tree" and self.depth > MAX_TREE_DEPTH:
            raise ValueError(f"a tree has a depth of {MAX_TREE_DEPTH} at most")
        expected = 2**self.depth - 1 if self.structure == "tree" else self.depth
        if len(self.tests) != expected:
            raise ValueError(
                f"a {self.structure} of depth {self.depth} has {expected} tests, "
                f"not {len(self.tests)}"
            )
        (height, width), channels = self.support, 3 if self.color else 1
        for index, tap, axis in np.argwhere(self.tests.taps >= (height, width, channels))[:1]:
            row, column, channel = self.tests.taps[index, tap]
            if axis < 2:
                raise ValueError(f"test {index} reads [{row}, {column}], outside the support")
            raise ValueError(f"test {index} reads channel {channel} of {channels}")
        return self

    @model_validator(mode="after")
    def _mapping_fits(self) -> Self:
        if sum(part is not None for part in (self.mapping, self.table, self.codebook)) > 1:
            raise ValueError("a member has only one of mapping, table and codebook")
        if self.table is not None and len(self.table) != 2**self.depth:
            raise ValueError(f"the table needs {2**self.depth} entries, one for each code")
        if self.codebook is not None and self.depth > MAX_CODEBOOK_DEPTH:
            raise ValueError(f"a codebook takes codes of {MAX_CODEBOOK_DEPTH} bits at most")
        if self.codebook is not None and self.codebook.shape[1:] != (self.depth,):
            raise ValueError(f"the codebook needs words of {self.depth} entries")
        return self

    def to_member(self) -> PatchMember:
        source = Source(self.support, self.scale, self.color, self.range and self.range[1])
        return PatchMember(self.structure, self.depth, self.tests, source, self._mapping())

    def _mapping(self) -> Mapping | None:
        if self.table is not None:
            return Table(self.table)
        if self.codebook is not None:
            return Codebook(self.codebook)
        return self.mapping and Circle(self.mapping, self.depth)

    @staticmethod
    def fields_of(member: PatchMember) -> dict[str, Any]:
        """The member for `long_json.write`, without the fields that are at their defaults."""
        support, scale, color, top = member.source
        fields: dict[str, Any] = {
            "structure": member.structure,
            "support": list(support),
            "depth": member.depth,
        }
        if scale != 1:
            fields["scale"] = scale
        if color:
            fields["color"] = True
        if top is not None:
            fields["range"] = [0, top]
        fields["tests"] = _test_pieces(member.tests, color)
        match member.mapping:
            case Circle(name):
                fields["mapping"] = name
            case Table(data):
                fields["table"] = array_pieces(data)
            case Codebook(words):
                fields["codebook"] = array_pieces(words)
        return fields


def _test_pieces(tests: BinaryTests, color: bool) -> Iterator[list[dict[str, Any]]]:
    for rows in piece_slices(tests.taps):
        taps = tests.taps[rows, :, : 3 if color else 2].tolist()
        weights, thresholds = tests.weights[rows].tolist(), tests.thresholds[rows].tolist()
        yield list(map(_test_fields, taps, weights, thresholds))


def _test_fields(taps: list[list[int]], weights: list[int], threshold: float) -> dict[str, Any]:
    while len(weights) > 1 and weights[-1] == 0:
        weights.pop()
    if threshold.is_integer() and abs(threshold) < 2**53:
        threshold = int(threshold)
    if tuple(weights) == PAIR_WEIGHTS:
        return {"a": taps[0], "b": taps[1], "threshold": threshold}
    return {"taps": taps[: len(weights)], "weights": weights, "threshold": threshold}
