"""Designing a classifier from its examples: the layout, then the forest, then the copies.

Each step keeps what the steps before it chose, so some fifteen trials stand for all combinations.
"""

from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.images.raster import Raster
from fernery.learning.classify.batched import batch_rows
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.features import Block
from fernery.learning.classify.folds import balanced_sample
from fernery.learning.classify.forests import SIFT_SIDE, Layout, Nursery
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.spec import ClassifierSpec
from fernery.learning.classify.survey import Survey
from fernery.learning.classify.trials import Option, Trials
from fernery.learning.classify.units import Units
from fernery.learning.classify.variations import DISTANCE, FRAMING, LIGHT, NONE, VIEWPOINT
from fernery.learning.descriptor import Descriptor
from fernery.learning.progress import Progress
from fernery.learning.stages import Staged

_LAYOUTS = (
    Layout(8, any_scale=True),
    Layout(8),
    Layout(2, any_scale=True),
    Layout(2),
    Layout(2, (4, 4), 0.3, any_scale=True),
    Layout(2, (4, 4), 0.3),
    Layout(2, (6, 6), 0.05),
    Layout(1),
    Layout(1, (4, 4), 0.3),
)
"""From the most invariant: a texture any way up, an upright one, a scene, a face; then two for
classes that a mirror would confuse."""
_FINER_GRIDS = ((2, 2), (4, 4), (6, 6))
_SYMMETRIES = {8: "mirroring and quarter turns", 2: "mirroring", 1: "none"}

# What bounds the time and memory of a fit, however many and large the images are.
_SEEDBED_IMAGES = 64
_SAMPLE_IMAGES, _SAMPLE_PIXELS = 800, 50_000_000
_TRIAL_ROWS, _TRIAL_PIXELS, _TRIAL_COPIES = 2400, 130_000_000, 8
_FINAL_PIXELS, _FINAL_COPIES = 400_000_000, 24
_MAX_WEIGHTS = 2**25


class Plan(NamedTuple):
    design: Design
    copies: int
    canvas: Canvas | None
    """For predictions."""
    trials: Trials
    choice: dict[str, Any]


def design_classifier(
    lessons: Lessons, survey: Survey, spec: ClassifierSpec, progress: Progress
) -> Staged[Plan]:
    return _Search(lessons, survey, progress).plan(spec.grid)


class _Search:
    def __init__(self, lessons: Lessons, survey: Survey, progress: Progress) -> None:
        self._lessons, self._survey = lessons, survey
        self._canvas = canvas = survey.by_area()
        self._area = int(survey.scaled(canvas).prod(axis=1).mean())
        rng = np.random.default_rng(lessons.seed)
        rng.permutation(len(lessons.classes))  # so that a seed keeps the sample that it had
        sample = _sample(lessons, min(_SAMPLE_IMAGES, _SAMPLE_PIXELS // self._area), rng)
        images = thread_map(lambda index: lessons.image(index, canvas), sample.tolist())
        lessons.kept = {
            (i, canvas): image for i, image in zip(sample.tolist(), images, strict=True)
        }
        seedbed = [lessons.kept[i, canvas] for i in rng.permutation(sample)[:_SEEDBED_IMAGES]]
        self._nursery = Nursery(seedbed, canvas.min_side, lessons.seed)
        rows = min(_TRIAL_ROWS, _TRIAL_PIXELS // self._area)
        copies = int(np.clip(rows // len(sample) - 1, 1, _TRIAL_COPIES))
        self._trials = Trials(lessons, sample, copies, progress)

    def plan(self, grid: Size | None) -> Staged[Plan]:
        layout = yield from self._layout(grid)
        forest, design = yield from self._forest(layout)
        forest, design = yield from self._quantizers(layout, forest, design)
        canvas, design = yield from self._sizing(layout, design)
        design, copies = yield from self._copies(layout, design)

        areas = self._survey.scaled(canvas).clip(canvas.min_side).prod(axis=1)
        known = {"min_area": int(areas.min()), "max_area": int(areas.max())}
        canvas = canvas.model_copy(update={"color": "colour" in forest} | known)
        members = [member for block in design.blocks for member in block.posed.members]
        choice = {
            "forest": forest,
            "trees": sum(len(block.descriptor.members) for block in design.blocks),
            "scales": sorted({float(getattr(member, "scale", 1)) for member in members}),
            "pooled_over_scales": layout.any_scale,
            "color": canvas.color,
            "grid": "{}x{}".format(*layout.grid),
            "zoom": canvas.zoom and round(canvas.zoom, 4),
            "symmetry": _SYMMETRIES[layout.poses],
            "augmentation": design.variation.name,
            "copies": copies,
        }
        return Plan(design, copies, canvas, self._trials, choice)

    def _design(self, forest: str, layout: Layout) -> Design:
        return Design(self._nursery.blocks(forest, layout), self._canvas)

    def _sizing(self, layout: Layout, design: Design) -> Staged[tuple[Canvas, Design]]:
        """Cells are parts of the frame, so with them a larger image is a finer one. Without them
        it is more of the same surface, unless images of several sizes show otherwise."""
        by_area, by_zoom = self._canvas, self._survey.by_zoom()
        if layout.grid != (1, 1):
            return by_area, design
        if np.array_equal(self._survey.scaled(by_area), self._survey.scaled(by_zoom)):
            return by_zoom, design
        options = {canvas: design._replace(canvas=canvas) for canvas in (by_zoom, by_area)}
        canvas = yield from self._trials.choose("the scale", options)
        return canvas, options[canvas]

    def _layout(self, grid: Size | None) -> Staged[Layout]:
        layouts = [layout for layout in _LAYOUTS if grid in (None, layout.grid)]
        layouts = layouts or [Layout(2, grid or (1, 1)), Layout(1, grid or (1, 1))]
        forest = "thresholds and colour" if self._canvas.color else "thresholds"
        options = {layout: self._design(forest, layout) for layout in layouts}
        return (yield from self._trials.choose("the grid", _affordable(options, self._lessons)))

    def _forest(self, layout: Layout) -> Staged[tuple[str, Design]]:
        """From the one that light changes least, but for textures, which need their contrast."""
        names = ["thresholds", "signs"] if layout.grid == (1, 1) else ["signs", "thresholds"]
        if self._canvas.color:
            names += ["thresholds and colour", "thresholds, colour and brightness"]
        else:
            names += ["thresholds and brightness"]
        options = {name: self._design(name, layout) for name in names}
        name = yield from self._trials.choose("the forest", options)
        return name, options[name]

    def _quantizers(
        self, layout: Layout, forest: str, design: Design
    ) -> Staged[tuple[str, Design]]:
        options = {forest: design}
        if layout.grid == (4, 4) and self._canvas.min_side >= SIFT_SIDE:
            sift = self._nursery.quantizer(layout)
            options[f"{forest}, with SIFT quantizers"] = design._replace(
                blocks=(*design.blocks, sift)
            )
        name = yield from self._trials.choose("quantizers", options)
        return name, options[name]

    def _copies(self, layout: Layout, design: Design) -> Staged[tuple[Design, int]]:
        rows = min(batch_rows(self._lessons.length(design)), _FINAL_PIXELS // self._area)
        copies = min(rows // len(self._lessons.examples) - 1, _FINAL_COPIES)
        if copies < 1:
            return design, 0
        moves = [FRAMING] if layout.grid != (1, 1) else [DISTANCE]
        moves = [VIEWPOINT, *moves] if layout.poses == 8 else moves
        options = {v: design._replace(variation=v) for v in (*moves, LIGHT, NONE)}
        variation = yield from self._trials.choose("the training copies", options)
        return options[variation], 0 if variation == NONE else copies


def choose_grid(
    lessons: Lessons, spec: ClassifierSpec, descriptor: Descriptor, progress: Progress
) -> Staged[Plan]:
    """For a ridge on the user's own descriptor."""
    sample = _sample(lessons, _SAMPLE_IMAGES, np.random.default_rng(spec.seed))
    trials = Trials(lessons, sample, 0, progress)
    poolings = [spec.pooling_for("ridge")]
    if spec.method == "auto" and not spec.cells_given and not lessons.examples.features:
        some = (lessons.image(index, None) for index in sample[::8])
        smallest = min(some, key=lambda image: min(image.shape[:2]))
        finer = [spec.pooling_for("ridge", grid) for grid in _FINER_GRIDS]
        poolings += [pooling for pooling in finer if _fits(Block(descriptor, pooling), smallest)]
    options = {pooling: Design((Block(descriptor, pooling),)) for pooling in poolings}
    pooling = yield from trials.choose("the grid", _affordable(options, lessons))
    return Plan(options[pooling], 0, None, trials, pooling.model_dump(mode="json"))


def _fits(block: Block, image: Raster) -> bool:
    """With room to spare, since other images may be smaller."""
    try:
        height, width = image.shape[:2]
        block.vector(Raster(image.pixels[: height // 2, : width // 2], image.levels))
    except InvalidInputError:
        return False
    return True


def _sample(lessons: Lessons, size: int, rng: np.random.Generator) -> Array:
    """Drawn by exact repeats and groups alone, so that how copies are found moves no forest."""
    return balanced_sample(lessons.classes, Units.of(lessons.examples, None).for_tuning, size, rng)


def _affordable(options: dict[Option, Design], lessons: Lessons) -> dict[Option, Design]:
    """The first, and those others whose weights for every class are not too many."""
    most = _MAX_WEIGHTS // max(len(lessons.examples.classes), 64)
    first = next(iter(options))
    return {o: d for o, d in options.items() if o == first or lessons.length(d) <= most}
