"""Designing a classifier from its examples: the layout, then the forest, then the copies.

Each step keeps what the steps before it chose, so some fifteen trials stand for all combinations.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.learning.classify import forests, variations
from fernery.learning.classify.canvas import MAX_AREA, Canvas, Window
from fernery.learning.classify.committee import batch_rows
from fernery.learning.classify.features import Block
from fernery.learning.classify.folds import balanced_sample
from fernery.learning.classify.forests import Layout, Nursery
from fernery.learning.classify.lessons import Design, Lessons
from fernery.learning.classify.spec import ClassifierSpec
from fernery.learning.classify.tables import naming
from fernery.learning.classify.trials import Trials
from fernery.learning.descriptor import Descriptor
from fernery.learning.examples import Examples
from fernery.learning.progress import Progress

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
_DESCRIPTOR_GRIDS = ((1, 1), (2, 2), (4, 4), (6, 6))
_SYMMETRIES = {8: "mirroring and quarter turns", 2: "mirroring", 1: "none"}

# What bounds the time and memory of a fit, however many and large the images are.
_SURVEYED_IMAGES, _SURVEYED_PIXELS = 64, 2**25
_SAMPLE_IMAGES, _SAMPLE_PIXELS = 800, 50_000_000
_TRIAL_ROWS, _TRIAL_PIXELS, _TRIAL_COPIES = 2400, 130_000_000, 8
_FINAL_PIXELS, _FINAL_COPIES = 400_000_000, 24
_MAX_WEIGHTS = 2**25
_LARGEST_TEXTURE = 2**24  # up to here, a larger image is taken as more of the same surface


class Plan(NamedTuple):
    lessons: Lessons
    design: Design
    copies: int
    canvas: Canvas | None
    """For predictions."""
    trials: Trials
    choice: dict[str, Any]


def design_classifier(examples: Examples, spec: ClassifierSpec, progress: Progress) -> Plan:
    rng = np.random.default_rng(spec.seed)
    canvas, area = _survey(examples, rng)
    lessons = Lessons(examples, canvas, canvas.color, spec.seed)
    sample = _sample(lessons, min(_SAMPLE_IMAGES, _SAMPLE_PIXELS // area), rng)
    lessons.kept = dict(zip(sample.tolist(), thread_map(lessons.image, sample), strict=True))
    seedbed = [lessons.kept[index] for index in rng.permutation(sample)[:_SURVEYED_IMAGES]]
    nursery = Nursery(seedbed, canvas.min_side, spec.seed)
    trial_rows = min(_TRIAL_ROWS, _TRIAL_PIXELS // area)
    trial_copies = int(np.clip(trial_rows // len(sample) - 1, 1, _TRIAL_COPIES))
    trials = Trials(lessons, sample, trial_copies, progress)

    names = [name for name in forests.FORESTS if canvas.color or "colour" not in name]
    fullest = names[-1] if canvas.color else "thresholds"
    layouts = [o for o in _LAYOUTS if spec.grid in (None, o.grid)]
    layouts = layouts or [Layout(poses, spec.grid or (1, 1)) for poses in (2, 1)]
    by_layout = {option: Design(nursery.blocks(fullest, option)) for option in layouts}
    layout = trials.choose("the grid", _affordable(by_layout, lessons))

    if layout.grid == (1, 1):  # textures need their contrast, and relit copies do what signs would
        names[:2] = names[1::-1]
    by_forest = {name: Design(nursery.blocks(name, layout)) for name in names}
    forest = trials.choose("the forest", by_forest)
    design = by_forest[forest]
    if layout.grid == (4, 4) and canvas.min_side >= forests.SIFT_SIDE:
        with_sift = Design((*design.blocks, nursery.quantizer(layout)))
        by_forest = {forest: design, f"{forest}, with SIFT quantizers": with_sift}
        design = by_forest[forest := trials.choose("quantizers", by_forest)]

    rows = min(batch_rows(lessons.length(design)), _FINAL_PIXELS // area)
    copies = int(np.clip(rows // len(examples) - 1, 0, _FINAL_COPIES))
    if copies:
        by_variation = {v: design._replace(variation=v) for v in _variations_for(layout)}
        design = by_variation[trials.choose("the training copies", by_variation)]
    copies = 0 if design.variation == variations.NONE else copies

    if layout.grid != (1, 1):  # cells are parts of the frame, so a larger image is a finer one
        largest = max(image.shape[0] * image.shape[1] for image in lessons.kept.values())
        canvas = canvas.model_copy(update={"max_area": largest})
    color = "colour" in forest
    choice = {
        "forest": forest,
        "trees": sum(len(block.descriptor.members) for block in design.blocks),
        "scales": sorted({getattr(m, "scale", 1) for b in design.blocks for m in b.posed.members}),
        "pooled_over_scales": layout.any_scale,
        "color": color,
        "grid": "{}x{}".format(*layout.grid),
        "symmetry": _SYMMETRIES[layout.poses],
        "augmentation": design.variation.name,
        "copies": copies,
    }
    return Plan(lessons, design, copies, canvas.model_copy(update={"color": color}), trials, choice)


def choose_grid(
    examples: Examples, spec: ClassifierSpec, descriptor: Descriptor, progress: Progress
) -> Plan:
    """For a ridge on the user's own descriptor."""
    lessons = Lessons(examples, None, descriptor.color, spec.seed)
    sample = _sample(lessons, _SAMPLE_IMAGES, np.random.default_rng(spec.seed))
    trials = Trials(lessons, sample, 0, progress)
    poolings = [spec.pooling_for("ridge", grid) for grid in _DESCRIPTOR_GRIDS]
    if spec.method == "auto" and not spec.cells_given and descriptor.reads_pixels:
        smallest = min(map(lessons.image, sample[::8]), key=lambda image: min(image.shape[:2]))
        poolings = [
            p for p in poolings if p is poolings[0] or _fits(Block(descriptor, p), smallest)
        ]
    else:
        poolings = poolings[:1]
    options = {pooling: Design((Block(descriptor, pooling),)) for pooling in poolings}
    pooling = trials.choose("the grid", _affordable(options, lessons))
    return Plan(lessons, options[pooling], 0, None, trials, pooling.model_dump(mode="json"))


def _fits(block: Block, image: Array) -> bool:
    """With room to spare, since other images may be smaller."""
    try:
        block.vector(image[: len(image) // 2, : image.shape[1] // 2])
    except InvalidInputError:
        return False
    return True


def _sample(lessons: Lessons, size: int, rng: np.random.Generator) -> Array:
    return balanced_sample(lessons.classes, lessons.units, size, rng)


def _affordable(options: dict[Any, Design], lessons: Lessons) -> dict[Any, Design]:
    """The first, and those others whose weights for every class are not too many."""
    most = _MAX_WEIGHTS // max(len(lessons.examples.classes), 64)
    first = next(iter(options))
    return {o: d for o, d in options.items() if o == first or lessons.length(d) <= most}


def _variations_for(layout: Layout) -> tuple[variations.Variation, ...]:
    if layout.grid != (1, 1):
        return variations.FRAMING, variations.LIGHT, variations.NONE
    turning = (variations.VIEWPOINT,) if layout.poses == 8 else ()
    return *turning, variations.DISTANCE, variations.LIGHT, variations.NONE


def _survey(examples: Examples, rng: np.random.Generator) -> tuple[Canvas, int]:
    """The canvas for these images, and their usual area on it."""
    shapes: list[Sequence[int]] = []
    glimpses = []
    for index in rng.permutation(len(examples))[:_SURVEYED_IMAGES].tolist():
        with naming(examples, index):
            image = examples.read(index, True)
        step = math.isqrt(image.size // MAX_AREA) + 1
        shapes.append(image.shape[:2])
        glimpses.append(image[::step, ::step].copy())
    shapes = [shape[:2] for shape in examples.shapes or shapes]
    side, areas = int(np.median(np.min(shapes, axis=1))), np.prod(shapes, axis=1)
    largest_scale = float(
        np.clip(side / forests.SIDE_PER_SCALE, forests.SCALES[1], forests.SCALES[-1])
    )
    canvas = Canvas(
        window=Window.around(glimpses),
        color=any(image.ndim == 3 and np.ptp(image, axis=2).any() for image in glimpses),
        refused_below=int(np.clip(np.min(shapes) // 2, 1, 8)),
        min_side=math.ceil(largest_scale * forests.SIDE_PER_SCALE),
        max_area=MAX_AREA if areas.max() > MAX_AREA else _LARGEST_TEXTURE,
    )
    return canvas, max(int(areas.clip(max=MAX_AREA).mean()), canvas.min_side**2)
