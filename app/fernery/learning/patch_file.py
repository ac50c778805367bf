"""A tree or fern in the model file. Kernels check no bounds, so every index is checked here."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, StrictInt, model_validator

from fernery.engine.binary_tests import PAIR_WEIGHTS, BinaryTests
from fernery.engine.mappings import WORD_SCALE, Circle, CircleLabels, Codebook, Mapping, Table
from fernery.engine.patch_member import PatchMember, Source, Structure
from fernery.engine.simd.routines import MAX_SUPPORT

MAX_TREE_DEPTH, MAX_FERN_DEPTH, MAX_CODEBOOK_DEPTH = 16, 32, 24
MAX_WORDS = 4096
MAX_WEIGHTS = 2**30  # of one test, in all: sums of 32-bit pixels then fit 64 bits
MAX_TAPS = 2**22  # of one member, counting each test as wide as the widest

Scale = Annotated[float, Field(ge=0.5, le=32)]
_Side = Annotated[StrictInt, Field(ge=1, le=MAX_SUPPORT)]
_Position = Annotated[
    list[Annotated[StrictInt, Field(ge=0, lt=MAX_SUPPORT)]], Field(min_length=2, max_length=3)
]
_Word = list[Annotated[StrictInt, Field(ge=0, le=WORD_SCALE)]]


class BinaryTestFile(BaseModel):
    """`a` and `b`, or `taps` and `weights`. A position is [row, column], or with a channel last."""

    model_config = ConfigDict(extra="forbid")

    a: _Position | None = None
    b: _Position | None = None
    taps: list[_Position] | None = None
    weights: list[StrictInt] | None = None
    threshold: StrictInt | FiniteFloat = Field(0, ge=-1e300, le=1e300)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        pair, weighted = (self.a, self.b), (self.taps, self.weights)
        if not ((all(pair) and not any(weighted)) or (all(weighted) and not any(pair))):
            raise ValueError("a test has a and b, or taps and weights")
        if self.taps and self.weights:
            if len(self.taps) != len(self.weights):
                raise ValueError("a test has one weight for each of its taps")
            if sum(map(abs, self.weights)) > MAX_WEIGHTS:
                raise ValueError(f"the weights of a test add up to {MAX_WEIGHTS} at most")
        return self

    def positions(self) -> list[list[int]]:
        return [[*tap, 0][:3] for tap in self.taps or (self.a, self.b) if tap]


class PatchMemberFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    structure: Structure
    support: tuple[_Side, _Side]
    depth: StrictInt = Field(ge=1, le=MAX_FERN_DEPTH)
    scale: Scale = 1
    color: bool = False
    range: tuple[Literal[0], Literal[1, 255, 65535]] | None = None
    tests: list[BinaryTestFile]
    mapping: CircleLabels | None = None
    table: list[Annotated[StrictInt, Field(ge=0, lt=2**16)]] | None = None
    codebook: Annotated[list[_Word], Field(min_length=1, max_length=MAX_WORDS)] | None = None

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
        if expected * max(len(test.taps or ()) for test in self.tests) > MAX_TAPS:
            raise ValueError(f"a member has {MAX_TAPS} taps at most")
        (height, width), channels = self.support, 3 if self.color else 1
        for index, test in enumerate(self.tests):
            for row, column, channel in test.positions():
                if row >= height or column >= width:
                    raise ValueError(f"test {index} reads [{row}, {column}], outside the support")
                if channel >= channels:
                    raise ValueError(f"test {index} reads channel {channel} of {channels}")
        return self

    @model_validator(mode="after")
    def _mapping_fits(self) -> Self:
        if sum(part is not None for part in (self.mapping, self.table, self.codebook)) > 1:
            raise ValueError("a member has only one of mapping, table and codebook")
        if self.table is not None and len(self.table) != 2**self.depth:
            raise ValueError(f"the table needs {2**self.depth} entries, one for each code")
        if self.codebook and self.depth > MAX_CODEBOOK_DEPTH:
            raise ValueError(f"a codebook takes codes of {MAX_CODEBOOK_DEPTH} bits at most")
        if any(len(word) != self.depth for word in self.codebook or ()):
            raise ValueError(f"each word of the codebook needs {self.depth} entries")
        return self

    def to_member(self) -> PatchMember:
        tests = BinaryTests.padded(
            [test.positions() for test in self.tests],
            [test.weights or PAIR_WEIGHTS for test in self.tests],
            [test.threshold for test in self.tests],
        )
        source = Source(self.support, self.scale, self.color, self.range and self.range[1])
        return PatchMember(self.structure, self.depth, tests, source, self._mapping())

    def _mapping(self) -> Mapping | None:
        if self.table:
            return Table(np.array(self.table, np.int32))
        if self.codebook:
            return Codebook(np.array(self.codebook, np.int32))
        return self.mapping and Circle(self.mapping, self.depth)

    @staticmethod
    def fields_of(member: PatchMember) -> dict[str, Any]:
        """The member as plain JSON values, without the fields that are at their defaults."""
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
        taps = member.tests.taps[..., : 3 if color else 2].tolist()
        weights, thresholds = member.tests.weights.tolist(), member.tests.thresholds.tolist()
        fields["tests"] = list(map(_test_fields, taps, weights, thresholds))
        match member.mapping:
            case Circle(name):
                fields["mapping"] = name
            case Table(data):
                fields["table"] = data.tolist()
            case Codebook(words):
                fields["codebook"] = words.tolist()
        return fields


def _test_fields(taps: list[list[int]], weights: list[int], threshold: float) -> dict[str, Any]:
    while len(weights) > 1 and weights[-1] == 0:
        weights.pop()
    if threshold.is_integer() and abs(threshold) < 2**53:
        threshold = int(threshold)
    if tuple(weights) == PAIR_WEIGHTS:
        return {"a": taps[0], "b": taps[1], "threshold": threshold}
    return {"taps": taps[: len(weights)], "weights": weights, "threshold": threshold}
