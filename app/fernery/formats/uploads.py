"""Many named images, in order, from loose files, archives and stacks."""

import mimetypes
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError, naming
from fernery.formats.archives import Allowance, Member, Upload, members
from fernery.formats.names import is_clutter
from fernery.formats.patches import is_column, stack_pieces
from fernery.images.bands import is_stack
from fernery.images.files import decode_raster, image_size, looks_like_image
from fernery.images.npy import NPY_SIGNATURE, read_features, read_header, write_stack
from fernery.images.raster import AS_STORED, Raster, ReadOptions
from fernery.limits import Limits

__all__ = ["ImageFile", "Upload", "batches", "naming", "read_images"]

_BATCH_FILES = 256
_BATCH_BYTES = 32 << 20


class _HasData(Protocol):
    @property
    def data(self) -> bytes: ...


File = TypeVar("File", bound=_HasData)


@dataclass(frozen=True, slots=True)
class ImageFile:
    name: str
    data: bytes
    of_stack: bool = False
    """Its bands are chosen already."""

    def decode(
        self,
        *,
        color: bool = False,
        frame: int | None = None,
        max_pixels: int = Limits.max_pixels,
        options: ReadOptions = AS_STORED,
    ) -> Raster:
        with naming(self.name):
            return decode_raster(
                self.data,
                color=color,
                frame=frame,
                max_pixels=max_pixels,
                options=options._replace(bands=None) if self.of_stack else options,
            )

    def size(self, frame: int | None = None, options: ReadOptions = AS_STORED) -> tuple[int, int]:
        with naming(self.name):
            return image_size(self.data, frame, options)

    def features(self) -> Array:
        with naming(self.name):
            return read_features(self.data)


def read_images(
    uploads: Iterable[Upload], limits: Limits, bands: tuple[int, ...] | None = None
) -> Iterator[ImageFile]:
    """Every loose file, and whatever in an archive is meant as an image. None is decoded yet."""
    count = 0
    for member in members(uploads, Allowance(limits)):
        if member.archive and not _meant_as_image(member):
            continue
        with naming(member.name):
            for file in _images_in(member, limits, bands):
                count += 1
                limits.check("max_items", count, "The upload", "images or more")
                yield file
    if count == 0:
        raise InvalidInputError("The upload holds no image.", code="no_images")


def batches(files: Iterable[File]) -> Iterator[list[File]]:
    """Enough files to keep the threads busy, and few enough to hold in memory."""
    batch: list[File] = []
    size = 0
    for file in files:
        batch.append(file)
        size += len(file.data)
        if len(batch) == _BATCH_FILES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _meant_as_image(member: Member) -> bool:
    if is_clutter(member.name):
        return False
    if member.start.startswith(NPY_SIGNATURE):
        with naming(member.name):
            return not is_column(member.name, read_header(member.start))
    if member.obstacle or looks_like_image(member.name, member.start):
        return True
    return (mimetypes.guess_type(member.name)[0] or "").startswith("image/")


def _images_in(
    member: Member, limits: Limits, bands: tuple[int, ...] | None
) -> Iterator[ImageFile]:
    if member.obstacle:
        raise InvalidInputError(member.obstacle)
    if member.start.startswith(NPY_SIGNATURE) and is_stack(read_header(member.start).shape, bands):
        images = (image for piece in stack_pieces(member, limits, bands) for image in piece)
        for index, image in enumerate(images):
            yield ImageFile(f"{member.name}[{index}]", write_stack(image[None]), of_stack=True)
    else:
        yield ImageFile(member.name, member.read_whole(limits))
