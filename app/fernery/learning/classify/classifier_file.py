"""A classifier's file: an uncompressed .npz of plain arrays, with `classifier.json` beside them."""

import io
import zipfile
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from fernery.engine.arrays import Array
from fernery.engine.distances import Metric
from fernery.engine.patch_member import PatchMember
from fernery.engine.symmetry import Poses
from fernery.errors import InvalidInputError
from fernery.images.levels import Levels
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.familiarity import SKETCH, Colors, Distances, Familiarity, Norms
from fernery.learning.classify.features import Block, Extractor, View
from fernery.learning.classify.heads import Head, Linear, Nearest
from fernery.learning.descriptor import Descriptor
from fernery.learning.model_file import DescriptorFile
from fernery.learning.patch_file import Scale
from fernery.learning.pooling import Pooling
from fernery.learning.validation import validated

_HEADER = "classifier.json"
_FIRST_SKETCH = 512  # of format 1
_LARGEST = 1e15  # sums of products of such values stay finite in float32
_Label = bool | int | float | str


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    extractor: Extractor
    head: Head
    familiarity: Familiarity | Distances
    colors: Colors | None
    names: list[str]
    """Each class as text, in the order of the head."""
    labels: list[Any]
    """Each class as the user gave it, such as an integer."""
    files: list[str]
    """The name of each training image of a nearest-neighbour head."""
    reject_below: float | None
    info: dict[str, Any]


class _BlockFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    descriptor: DescriptorFile
    pooling: Pooling
    view: View
    poses: Poses
    scales: tuple[Scale, ...] = Field(max_length=8)
    overlap: float = Field(ge=0, le=1)
    weight: float = Field(gt=0, le=1000)

    def to_block(self) -> Block:
        descriptor = Descriptor.from_file(self.descriptor)
        block = Block(
            descriptor, self.pooling, self.view, self.poses, self.scales, self.overlap, self.weight
        )
        members = descriptor.members
        # Kernels check no bounds, and a turned test must stay inside its support.
        square = all(
            isinstance(m, PatchMember) and len(set(m.source.support)) == 1 for m in members
        )
        on_grid = self.pooling == Pooling(grid=self.pooling.grid, norm="hellinger")
        _require(block.is_plain or (on_grid and len({m.bins for m in members}) == 1), "pooling")
        _require(square or (self.poses == 1 and not self.scales), "poses")
        return block


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2]
    classes: list[str] = Field(min_length=2)
    labels: list[_Label]
    canvas: Canvas | None
    levels: Levels | None = None
    blocks: list[_BlockFile] = Field(min_length=1, max_length=16)
    metric: Metric | None
    files: list[str]
    reject_below: float | None = Field(ge=0, le=1)
    info: dict[str, JsonValue]

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        sizes = {
            len(kind(values)) for kind in (list, set) for values in (self.classes, self.labels)
        }
        if len(sizes) > 1:
            raise ValueError("each class needs a name of its own, and one label")
        if self.canvas is None and any(block.view != "image" for block in self.blocks):
            raise ValueError("views need a canvas")
        return self


def write_parts(parts: Parts) -> bytes:
    header = _Header(
        format=2 if isinstance(parts.familiarity, Familiarity) else 1,
        classes=parts.names,
        labels=[label if isinstance(label, _Label) else str(label) for label in parts.labels],
        canvas=parts.extractor.canvas,
        blocks=[
            _BlockFile(
                descriptor=block.descriptor.to_file(),
                **{name: getattr(block, name) for name in list(_BlockFile.model_fields)[1:]},
            )
            for block in parts.extractor.blocks
        ],
        metric=parts.head.metric if isinstance(parts.head, Nearest) else None,
        files=parts.files,
        reject_below=parts.reject_below,
        info=parts.info,
    )
    if (levels := parts.extractor.levels) and levels.recorded:
        header.levels = Levels(**dict(levels))
    arrays = parts.head._asdict() | parts.familiarity._asdict()
    arrays |= parts.colors._asdict() if parts.colors else {}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:  # a ZipInfo has a fixed date, so files repeat
        archive.writestr(zipfile.ZipInfo(_HEADER), header.model_dump_json(exclude_unset=True))
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    return file.getvalue()


def read_parts(data: bytes) -> Parts:
    text, arrays = _unpack(data)
    header = validated(_Header.model_validate_json, text, "invalid_model")
    blocks = tuple(block.to_block() for block in header.blocks)
    count, images = len(header.classes), len(header.files)

    def array(name: str, *shape: int) -> Array:
        found = arrays.get(f"{name}.npy", np.empty(0))
        _require(found.shape == shape and found.size > 0 and found.dtype.kind in "fi", name)
        _require(-_LARGEST <= found.min() <= found.max() <= _LARGEST, name)
        return np.ascontiguousarray(found, np.float32)

    def class_list(name: str, size: int) -> Array:
        found = array(name, size)
        _require(np.array_equal(np.unique(found), np.arange(count)), name)
        _require((np.diff(found) >= 0).all(), name)
        return found.astype(np.intp)

    length, kept = (np.size(arrays.get(f"{name}.npy", ())) for name in ("signs", "owners"))
    if not any(block.pooling.cell for block in blocks):  # then it follows the images' size
        _require(length == sum(block.length() for block in blocks), "blocks")
    signs, owners = array("signs", length), class_list("owners", kept)
    familiarity: Familiarity | Distances
    if header.format == 1:
        sketches, reaches = array("sketches", kept, _FIRST_SKETCH), array("reaches", count)
        _require(reaches.min() > 0, "reaches")
        familiarity = Distances(signs, sketches, owners, reaches)
    else:
        width, norms = min(length, SKETCH), array("norms", len(Norms._fields))
        axes = array("axes", np.size(arrays.get("axes.npy", ())) // width, width)
        centre, sketches = array("centre", width), array("sketches", kept, width)
        _require(norms[:5].min() > 0 and abs(axes).max() < 2, "norms")
        familiarity = Familiarity(
            signs, centre, axes, sketches, array("lengths", kept), owners, norms
        )
    colors = None
    if tints := np.size(arrays.get("tint_owners.npy", ())):
        radii = array("tint_radii", count)
        _require(radii.min() > 0, "tint_radii")
        colors = Colors(array("tints", tints, 3), class_list("tint_owners", tints), radii)
    levels = header.levels or (header.canvas.implied_levels() if header.canvas else None)
    head: Head
    if header.metric:
        head = Nearest(
            array("vectors", images, length), class_list("classes", images), header.metric
        )
        _require(head.vectors.min() >= 0, "vectors")
    else:
        head = Linear(array("weights", count, length), array("bias", count))
    return Parts(
        Extractor(blocks, header.canvas, levels),
        head,
        familiarity,
        colors,
        header.classes,
        header.labels,
        header.files,
        header.reject_below,
        header.info,
    )


def _unpack(data: bytes) -> tuple[bytes, dict[str, Array]]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > len(data):
                raise ValueError("it is compressed")
            names = (name for name in archive.namelist() if name.endswith(".npy"))
            arrays = {name: np.lib.format.read_array(archive.open(name)) for name in names}
            return archive.read(_HEADER), arrays
    except Exception as error:  # zipfile and numpy raise many kinds on a damaged file
        raise InvalidInputError(
            f"This is not a classifier file as Fernery exports it: {error}.", code="invalid_model"
        ) from None


def _require(sound: Any, part: str) -> None:
    if not sound:
        raise InvalidInputError(
            f"Invalid model: `{part}` does not fit the rest of the classifier.",
            code="invalid_model",
        )
