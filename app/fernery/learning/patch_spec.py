"""Trees, ferns and forests learned on patches of pixels."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fernery.engine.cells import Size
from fernery.engine.growing import Growth, grow, random_tests
from fernery.engine.patch_member import PatchMember, Source, Structure
from fernery.engine.threads import thread_map
from fernery.learning.candidates import MAX_POOL, Family, candidate_pool
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_file import MAX_TREE_DEPTH, Scale
from fernery.learning.progress import Progress, within
from fernery.learning.recipe import Recipe
from fernery.learning.sampling import Draw, Patches, Sampler
from fernery.learning.supports import Support, support_mask
from fernery.learning.usage import code_usage
from fernery.limits import check_model_bytes

_MAX_SAMPLE = 2**31  # pixels in one member's patches
_PART_SAMPLE, _PART_TREES = 2**27, 32  # the members of a part share one pass over the images
_FOREST_CANDIDATES, _LARGE_POOL_CANDIDATES, _SEARCHABLE_POOL = 100, 1000, 4000
_PAIR = 2, '{"a":"b":"threshold":},'
_WRITTEN_TESTS = {
    "pair": _PAIR,
    "center": _PAIR,
    "trio": (3, '{"taps":[],"weights":[1,1,-2],"threshold":},'),
    "filter": (6, '{"taps":[],"weights":[-15,-3,-3,-3,-3,-3],"threshold":},'),
}
"""Of each family: its taps, and a test's text without positions or threshold."""
_LONGEST_NUMBER, _MEMBER_OVERHEAD, _FILE_OVERHEAD = 24, 256, 1 << 20


class PatchSpec(Recipe):
    kind: Literal["patch"] = "patch"
    structure: Structure = "tree"
    support: Support = 7
    depth: int = Field(8, ge=1, le=MAX_TREE_DEPTH)
    tests: Family = Field("pair", description="pair is BRIEF-like and center LBP-like.")
    objective: Literal["entropy", "gain", "random"] = Field(
        "entropy", description="gain is supervised. random is the baseline, and needs no data."
    )
    thresholds: bool = Field(False, description="Learn a threshold for each test, in place of 0.")
    candidates: int | None = Field(
        None, ge=1, le=MAX_POOL, description="Tests drawn for each node; by default, what suits."
    )
    patches: int = Field(200_000, ge=2, le=20_000_000, description="Sampled for each member.")
    trees: int = Field(1, ge=1, le=1024, description="In all. Each scale gets at least one.")
    scales: tuple[Scale, ...] = Field((1,), min_length=1, max_length=32)
    color: bool = False

    @model_validator(mode="after")
    def _sample_fits(self) -> Self:
        if self._patch_pixels * self.patches > _MAX_SAMPLE:
            most = _MAX_SAMPLE // self._patch_pixels
            raise ValueError(f"this support allows {most:,} patches at most")
        return self

    @property
    def needs_data(self) -> bool:
        return self.objective != "random" or self.thresholds

    @property
    def needs_labels(self) -> bool:
        return self.objective == "gain"

    @property
    def has_thresholds(self) -> bool:
        return self.thresholds

    @property
    def smallest_image(self) -> Size:
        height, width = (round(s * max(self.scales)) for s in support_mask(self.support).shape)
        return height, width

    def check(self, examples: Examples | None) -> None:
        check_model_bytes(self._file_bytes, "Use fewer trees, or a lower depth.")
        super().check(examples)

    def cost(self, examples: Examples | None) -> float:
        pixels = self._patch_pixels
        candidates = self._candidates(pixels * (pixels - 1) // 2) or pixels**2 // 2
        per_test = 2e-11 if self.tests in ("pair", "center") else 5e-10
        growing = self.patches * self.depth * (candidates * per_test + pixels * 1e-10)
        choosing = min(2**self.depth, self.patches) * candidates * 1e-8
        storing = self._test_count * 1e-5
        return self._members * ((growing + choosing) * self.needs_data + storing)

    def rough_bins(self, examples: Examples | None) -> int:
        return self._members << self.depth

    def part_count(self, examples: Examples | None) -> int:
        return -(-self._members // self._part_size)

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        mask = support_mask(self.support)
        support = mask.shape[0], mask.shape[1]
        draws = [
            Draw(self.scales[index % len(self.scales)], np.random.default_rng([self.seed, index]))
            for index in range(self._members)[part * self._part_size :][: self._part_size]
        ]

        def random_member(draw: Draw) -> PatchMember:
            pool = candidate_pool(self.tests, mask, self.color, draw.rng)
            tests = random_tests(pool, self.structure, self.depth, draw.rng)
            source = Source(support, draw.scale, self.color)
            return PatchMember(self.structure, self.depth, tests, source)

        if examples is None or not self.needs_data:
            return Descriptor(map(random_member, draws))

        sampler = Sampler(support, self.patches, self.color, by_value=self.thresholds)
        samples: list[Patches] = sampler.sample(examples, draws, within(progress, 0, 0.5))

        def learned_member(index: int) -> tuple[PatchMember, dict[str, Any]]:
            progress(0.5 + 0.5 * index / len(draws), f"growing {self.structure}s")
            (scale, rng), (pixels, classes, top) = draws[index], samples[index]
            pool = candidate_pool(self.tests, mask, self.color, rng)
            growth = Growth(
                self.structure, self.depth, self._candidates(len(pool)), self.thresholds
            )
            tests, leaves = grow(pixels, classes if self.needs_labels else None, pool, growth, rng)
            source = Source(support, scale, self.color, top)
            member = PatchMember(self.structure, self.depth, tests, source)
            return member, code_usage(leaves, member.bins)

        members, usage = zip(*thread_map(learned_member, range(len(draws))), strict=True)
        return Descriptor(members, {"usage": list(usage)})

    def _candidates(self, pool_size: int) -> int | None:
        """How many tests a node draws, or None to try the whole pool as the paper does."""
        if self.objective == "random":
            return 1
        if self.candidates is not None:
            return self.candidates if self.thresholds or self.candidates < pool_size else None
        if self.thresholds:
            return _FOREST_CANDIDATES
        if self._members > len(set(self.scales)):  # a full search would grow one tree many times
            return min(_FOREST_CANDIDATES, -(-pool_size // 3))
        return _LARGE_POOL_CANDIDATES if pool_size > _SEARCHABLE_POOL else None

    @property
    def _test_count(self) -> int:
        return 1 << self.depth if self.structure == "tree" else self.depth

    @property
    def _file_bytes(self) -> int:
        """No less than the model file takes."""
        digits = len(str(max(support_mask(self.support).shape) - 1))
        position = len("[,],") + 2 * digits + len(",0") * self.color
        taps, form = _WRITTEN_TESTS[self.tests]
        test = len(form) + taps * position + (_LONGEST_NUMBER if self.thresholds else 1)
        return _FILE_OVERHEAD + self._members * (_MEMBER_OVERHEAD + self._test_count * test)

    @property
    def _members(self) -> int:
        return max(self.trees, len(self.scales))

    @property
    def _patch_pixels(self) -> int:
        return support_mask(self.support).size * (3 if self.color else 1)

    @property
    def _part_size(self) -> int:
        """Even, so that two threads finish together."""
        fitting = _PART_SAMPLE // (self._patch_pixels * max(self.patches, 10_000) * 2)
        return max(1, min(fitting // 2 * 2, _PART_TREES))
