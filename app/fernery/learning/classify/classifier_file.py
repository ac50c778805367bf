"""A classifier's file: an uncompressed .npz of plain arrays, with `classifier.json` beside them."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any, Literal, Self

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator
from pydantic_core import to_json

from fernery.engine.arrays import Array
from fernery.engine.distances import Metric
from fernery.engine.patch_member import PatchMember
from fernery.engine.symmetry import Poses
from fernery.errors import InvalidInputError
from fernery.images.levels import Levels
from fernery.images.npy import read_header
from fernery.learning import long_json
from fernery.learning.classify.canvas import Canvas
from fernery.learning.classify.familiarity import SKETCH, Colors, Distances, Familiarity, Norms
from fernery.learning.classify.features import Block, Extractor, View
from fernery.learning.classify.heads import Head, Linear, Nearest
from fernery.learning.descriptor import Descriptor
from fernery.learning.model_file import LAYOUT, MAX_MEMBERS, DescriptorFile, Info, read_file
from fernery.learning.patch_file import Scale
from fernery.learning.pooling import Pooling

_HEADER = "classifier.json"
_LAYOUT: long_json.Layout = {"blocks": [{"descriptor": LAYOUT}]}
_MOST_BLOCKS = 16
_ENTRY = struct.Struct("<26xHH")  # a zip entry's header ends in the lengths of its name and extras
_ZIP64_BYTES, _PADDING_FIELD, _ALIGNMENT, _ARRAY_HEADER_BYTES = 20, 0x4646, 64, 512
_FIRST_SKETCH = 512  # of format 1
_LARGEST = 1e15  # sums of products of such values stay finite in float32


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
        _require(len(members) * self.poses * (len(self.scales) or 1) <= MAX_MEMBERS, "scales")
        return block


_Blocks = Annotated[list[_BlockFile], Field(min_length=1, max_length=_MOST_BLOCKS, fail_fast=True)]


def _join_blocks(pieces: Iterator[list[_BlockFile]]) -> list[_BlockFile]:
    blocks = list(islice(chain.from_iterable(pieces), _MOST_BLOCKS + 1))
    if len(blocks) > _MOST_BLOCKS:
        raise ValueError(f"List should have at most {_MOST_BLOCKS} items")
    return blocks


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2]
    classes: list[str] = Field(min_length=2, fail_fast=True)
    labels: list[bool | int | FiniteFloat | str] = Field(fail_fast=True)
    canvas: Canvas | None
    levels: Levels | None = None
    blocks: Annotated[list[_BlockFile], long_json.packed(_Blocks, _join_blocks)]
    metric: Metric | None
    files: list[str] = Field(fail_fast=True)
    reject_below: float | None = Field(ge=0, le=1)
    info: Info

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
    canvas = parts.extractor.canvas
    header = {
        "format": 2 if isinstance(parts.familiarity, Familiarity) else 1,
        "classes": parts.names,
        # pydantic writes whole numbers of any size, and orjson does not.
        "labels": orjson.Fragment(to_json(list(map(_plain_label, parts.labels)))),
        "canvas": canvas and canvas.model_dump(exclude_unset=True),
        "blocks": map(_block_fields, parts.extractor.blocks),
        "metric": parts.head.metric if isinstance(parts.head, Nearest) else None,
        "files": parts.files,
        "reject_below": parts.reject_below,
        "info": orjson.Fragment(to_json(parts.info, inf_nan_mode="null")),
    }
    if (levels := parts.extractor.levels) and levels.recorded:
        header["levels"] = levels.model_dump()
    arrays = parts.head._asdict() | parts.familiarity._asdict()
    arrays |= parts.colors._asdict() if parts.colors else {}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:  # a ZipInfo has a fixed date, so files repeat
        with archive.open(zipfile.ZipInfo(_HEADER), "w", force_zip64=True) as member:
            member.writelines(long_json.write(header))
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                entry = _aligned_entry(f"{name}.npy", file.tell())
                with archive.open(entry, "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    return file.getvalue()


def _plain_label(label: Any) -> Any:
    is_number = isinstance(label, int) or (isinstance(label, float) and math.isfinite(label))
    return label if is_number else str(label)


def _block_fields(block: Block) -> dict[str, Any]:
    return {
        "descriptor": block.descriptor.file_fields(),
        "pooling": block.pooling.model_dump(exclude_unset=True),
        "view": block.view,
        "poses": block.poses,
        "scales": list(map(float, block.scales)),
        "overlap": float(block.overlap),
        "weight": float(block.weight),
    }


def _aligned_entry(name: str, offset: int) -> zipfile.ZipInfo:
    """Padded so that its array can be used where it lies in the file's bytes."""
    entry = zipfile.ZipInfo(name)
    padding = -(offset + _ENTRY.size + len(name) + _ZIP64_BYTES + 4) % _ALIGNMENT
    entry.extra = struct.pack("<HH", _PADDING_FIELD, padding) + bytes(padding)
    return entry


def read_parts(data: bytes) -> Parts:
    text, arrays = _unpack(data)
    header = read_file(_Header, _LAYOUT, text)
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
        means, spreads, lengths = array("means", 3), array("spreads", 3), array("lengths", kept)
        _require(min(*norms[:3], *spreads) > 0 and abs(axes).max() < 2, "norms")
        whitened = centre, axes, sketches, lengths
        familiarity = Familiarity(signs, *whitened, owners, means, spreads, norms)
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
            entries = archive.infolist()
            is_stored = all(entry.compress_type == zipfile.ZIP_STORED for entry in entries)
            if not is_stored or sum(entry.file_size for entry in entries) > len(data):
                raise ValueError("it is compressed")
            arrays = {e.filename: _array(data, e) for e in entries if e.filename.endswith(".npy")}
            return archive.read(_HEADER), arrays
    except Exception as error:  # zipfile and numpy raise many kinds on a damaged file
        raise InvalidInputError(
            f"This is not a classifier file as Fernery exports it: {error}.", code="invalid_model"
        ) from None


def _array(data: bytes, entry: zipfile.ZipInfo) -> Array:
    """A view of `data`, unless it is not aligned there."""
    at = entry.header_offset
    start = at + _ENTRY.size + sum(_ENTRY.unpack_from(data, at))
    content = memoryview(data)[start : start + entry.file_size]
    if zlib.crc32(content) != entry.CRC:
        raise ValueError(f"{entry.filename} has a wrong checksum")
    header = read_header(bytes(content[:_ARRAY_HEADER_BYTES]))
    if header.offset + header.nbytes > len(content):
        raise ValueError(f"{entry.filename} is cut off")
    return header._replace(offset=start + header.offset).view(data)


def _require(sound: Any, part: str) -> None:
    if not sound:
        raise InvalidInputError(
            f"Invalid model: `{part}` does not fit the rest of the classifier.",
            code="invalid_model",
        )
