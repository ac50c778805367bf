"""The classic descriptors, each as a fern and an optional table."""

import warnings
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from threadpoolctl import threadpool_limits

from fernery.engine.arrays import Array
from fernery.engine.binary_tests import BinaryTests
from fernery.engine.cells import Size
from fernery.engine.mappings import WORD_SCALE, Circle, Codebook
from fernery.engine.patch_member import PatchMember, Source
from fernery.engine.simd.routines import MAX_SUPPORT
from fernery.errors import InvalidInputError
from fernery.learning.circles import circle_side, circle_tests
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.patch_file import MAX_FERN_DEPTH
from fernery.learning.progress import Progress, within
from fernery.learning.recipe import Recipe
from fernery.learning.sampling import Draw, Patches, Sampler
from fernery.learning.supports import MAX_SIDE

_FILTER_PEAK = 4096  # the largest weight of a stored filter


def _fern(tests: BinaryTests, side: int, mapping: Circle | None = None) -> Descriptor:
    return Descriptor([PatchMember("fern", len(tests), tests, Source((side, side)), mapping)])


def _filter_fern(filters: Array, side: int) -> Descriptor:
    """Zero-mean filters, the first as the lowest bit, as integers that still sum to zero."""
    scaled = filters[::-1] * _FILTER_PEAK / np.abs(filters).max()
    weights = np.rint(scaled).astype(np.int64)
    weights[:, side * side // 2] -= weights.sum(axis=1)
    taps = np.broadcast_to(np.argwhere(np.ones((side, side, 1))), (*weights.shape, 3))
    return _fern(BinaryTests.signs(taps, weights), side)


class LbpSpec(Recipe):
    """Circular local binary patterns (Ojala, Pietikäinen and Mäenpää 2002)."""

    kind: Literal["lbp"] = "lbp"
    points: int = Field(8, ge=1, le=MAX_FERN_DEPTH)
    radius: float = Field(2, ge=0.01, le=MAX_SUPPORT // 2)
    mapping: Literal["none", "u2", "ri", "riu2"] = "none"

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        side = circle_side(self.radius)
        mapping = None if self.mapping == "none" else Circle(self.mapping, self.points)
        return _fern(circle_tests([(self.points, self.radius)], side), side, mapping)


class BriefSpec(Recipe):
    """BRIEF at every pixel: pairs drawn from a Gaussian (Calonder et al. 2010)."""

    kind: Literal["brief"] = "brief"
    support: int = Field(7, ge=3, le=MAX_SIDE)
    depth: int = Field(8, ge=1, le=MAX_FERN_DEPTH)

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        pixels = np.argwhere(np.ones((self.support, self.support, 1)))
        squares = ((pixels[:, :2] - (self.support - 1) / 2) ** 2).sum(axis=1)
        pairs = np.column_stack(np.triu_indices(len(pixels), 1))
        odds = np.exp(-squares[pairs].sum(axis=1) / (2 * (self.support / 5) ** 2))
        rng = np.random.default_rng(self.seed)
        chosen = rng.choice(pairs, self.depth, replace=False, p=odds / odds.sum())
        return _fern(BinaryTests.signs(pixels[chosen]), self.support)


class LpqSpec(Recipe):
    """Local phase quantization (Ojansivu and Heikkilä 2008): the signs of four frequencies."""

    kind: Literal["lpq"] = "lpq"
    support: int = Field(7, ge=3, le=MAX_SIDE)
    decorrelate: bool = True

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        offsets = np.argwhere(np.ones((self.support, self.support))) - (self.support - 1) / 2
        frequencies = np.array([(0, 1), (1, 0), (1, 1), (-1, 1)]) / self.support  # (down, along)
        waves = np.exp(-2j * np.pi * frequencies @ offsets.T)
        filters = np.stack([waves.real, waves.imag], axis=1).reshape(8, -1)
        if self.decorrelate:
            covariance = 0.9 ** np.linalg.norm(offsets[:, None] - offsets, axis=2)
            # Symmetry makes eigenvalues equal, which would leave their vectors to chance.
            uneven = filters * (1 + 1e-6 * np.arange(7, -1, -1))[:, None]
            _, axes = np.linalg.eigh(uneven @ covariance @ uneven.T)
            filters = _signed(axes.T[::-1]) @ filters
        return _filter_fern(filters, self.support)


def _signed(rows: Array) -> Array:
    """Eigenvectors have no sign of their own: make the first large entry of each positive."""
    large = np.abs(rows) > 0.5 * np.abs(rows).max(axis=1, keepdims=True)
    signs: Array = np.sign(rows[np.arange(len(rows)), large.argmax(axis=1)])
    return rows * signs[:, None]


class _LearnedFromPatches(Recipe):
    patches: int = Field(200_000, ge=100, le=1_000_000)

    @property
    def needs_data(self) -> bool:
        return True

    def cost(self, examples: Examples | None) -> float:
        return self.patches * 5e-5

    def _sample(self, examples: Examples | None, progress: Progress) -> Patches:
        assert examples is not None
        sampler = Sampler(self.smallest_image, self.patches, by_value=True)
        draw = Draw(1, np.random.default_rng(self.seed))
        return sampler.sample(examples, [draw], within(progress, 0, 0.3))[0]


class BsifSpec(_LearnedFromPatches):
    """Binarized statistical image features (Kannala and Rahtu 2012): the signs of ICA filters."""

    kind: Literal["bsif"] = "bsif"
    support: int = Field(7, ge=3, le=17)
    depth: int = Field(8, ge=1, le=16)
    patches: int = Field(50_000, ge=100, le=1_000_000)

    @model_validator(mode="after")
    def _filters_fit(self) -> Self:
        if self.depth >= self.support**2:
            raise ValueError(f"this support has room for {self.support**2 - 1} filters at most")
        return self

    @property
    def smallest_image(self) -> Size:
        return self.support, self.support

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        from sklearn.decomposition import FastICA
        from sklearn.exceptions import ConvergenceWarning

        pixels = self._sample(examples, progress).pixels
        patches = pixels.reshape(len(pixels), -1).astype(np.float64)
        patches -= patches.mean(axis=1, keepdims=True)
        patches -= patches.mean(axis=0)
        progress(0.3, "finding independent components")
        with threadpool_limits(1), warnings.catch_warnings():
            variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
            variances, axes = variances[-self.depth :], _signed(axes.T[-self.depth :])
            if variances[0] <= 1e-10 * variances[-1]:
                raise InvalidInputError(
                    f"The images vary too little to give {self.depth} independent filters.",
                    code="too_little_variety",
                )
            whitening = axes / np.sqrt(variances)[:, None]
            # Any rotation of whitened filters gives useful codes, the best one or not.
            warnings.simplefilter("ignore", ConvergenceWarning)
            ica = FastICA(whiten=False, random_state=self.seed % 2**32).fit(patches @ whitening.T)
        return _filter_fern(ica.components_ @ whitening, self.support)


class LqpSpec(_LearnedFromPatches):
    """Local quantized patterns (Hussain and Triggs 2012) on Disk5: 8 + 16 points, then k-means."""

    kind: Literal["lqp"] = "lqp"
    words: int = Field(256, ge=32, le=1024)
    threshold: float = Field(5, ge=0, le=255, description="In grey levels of an 8-bit image.")
    halves: Literal["positive", "both"] = Field(
        "positive", description="Of the split ternary code. Each half is a member."
    )
    patches: int = Field(1_000_000, ge=100, le=5_000_000)

    @property
    def has_thresholds(self) -> bool:
        return True

    @property
    def smallest_image(self) -> Size:
        return 5, 5

    def learn_part(self, examples: Examples | None, part: int, progress: Progress) -> Descriptor:
        assert examples is not None
        pixels, _, top = self._sample(examples, progress)
        span = examples.levels.white - examples.levels.black
        source = Source((5, 5), range_top=top)
        above = circle_tests([(16, 2), (8, 1)], 5, self.threshold * span / 255)
        halves = [above]
        if self.halves == "both":
            halves.append(BinaryTests(above.taps, -above.weights, above.thresholds))
        progress(0.3, "clustering patterns")
        members = []
        for tests in halves:
            raw = Descriptor([PatchMember("fern", len(tests), tests, Source((5, 5)))])
            side_by_side = pixels[:, 0].swapaxes(0, 1).reshape(5, -1)
            codebook = self._cluster(raw.codes(side_by_side)[0, ::5], len(tests))
            members.append(PatchMember("fern", len(tests), tests, source, codebook))
        return Descriptor(members)

    def _cluster(self, codes: Array, bits: int) -> Codebook:
        from sklearn.cluster import KMeans

        patterns, counts = np.unique(codes, return_counts=True)
        if len(patterns) < self.words:
            raise InvalidInputError(
                f"The images show only {len(patterns)} patterns, too few for {self.words} words.",
                code="too_little_variety",
            )
        # The method keeps patterns seen 10 times; a small sample must make do with rarer ones.
        common = counts >= min(10, np.sort(counts)[-self.words])
        vectors = (patterns[common, None] >> np.arange(bits)[::-1] & 1).astype(np.float64)
        with threadpool_limits(1):  # the order of sums, and so the result, follows the threads
            means = KMeans(self.words, n_init=1, max_iter=30, random_state=self.seed % 2**32)
            means.fit(vectors, sample_weight=counts[common])
        return Codebook(np.rint(means.cluster_centers_ * WORD_SCALE).astype(np.int32))
