"""From a call's files to the arrays that models read."""

import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import repeat
from typing import Any, Generic, TypeVar

from fernery.api.calls import UploadCall
from fernery.api.options import ImageOptions
from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.engine.threads import thread_map
from fernery.engine.vectors.features import Features
from fernery.errors import InvalidInputError, naming
from fernery.formats.names import clean_path
from fernery.formats.uploads import ImageFile, Upload, batches, read_images
from fernery.images.files import decode_raster
from fernery.images.raster import Raster
from fernery.learning.classify import Classifier
from fernery.learning.descriptor import Descriptor
from fernery.service.model_cache import Served
from fernery.service.registry import Registry
from fernery.settings import Settings

Model = TypeVar("Model", Descriptor, Classifier)
Result = TypeVar("Result")
MaskReader = Callable[[], Array | None]

_GLANCED_PIXELS = 1 << 17
_GLANCED_FORMATS = (b"\x89PNG", b"\xff\xd8", b"\x93NUMPY")  # within 1 ms, at that size


class ImageCall(UploadCall):
    """Brings images."""

    lane_name = "encode"
    options: ImageOptions
    _glanced: Raster | None = None

    @property
    def color(self) -> bool:
        return True

    @property
    def image_count(self) -> int:
        return self._files.count if self._glanced is None else 1

    def first_shape(self) -> Size:
        """From its header, so that a reply's size is known before any work is done."""
        if self._glanced is not None:
            return self._glanced.shape[0], self._glanced.shape[1]
        height, width = self._files.first.size(self.options.frame, self.options.reading)
        self.settings.limits.check("max_pixels", height * width, "The image", "pixels")
        return height, width

    def only_image(self) -> Raster:
        if self.files.masks:
            raise InvalidInputError("Only histograms take a mask.")
        if self.image_count > 1:
            raise InvalidInputError(f"This call takes one image, not {self.image_count}.")
        return self._first_image()

    def map_images(
        self, work: Callable[[Raster, Array | None], Result]
    ) -> Iterator[tuple[str, Result]]:
        """Each image's name with `work(image, mask)`, in order."""
        masks = self._masks()
        if self.image_count == 1:
            name = clean_path(self.files.uploads[0].name)
            name = self._files.first.name if self._glanced is None else name
            yield name, work(self._first_image(), next(masks)())
            return

        def take(pair: tuple[ImageFile, MaskReader]) -> tuple[str, Result]:
            file, read_mask = pair
            with naming(file.name):
                return file.name, work(self._decode(file), read_mask())

        for batch in batches(self._files):
            yield from thread_map(take, zip(batch, masks, strict=False))

    @cached_property
    def _files(self) -> "_Files":
        if not self.files.uploads:
            raise InvalidInputError(
                "There is no image: send one as the body, or in the form field 'files'.",
                code="no_image",
            )
        return _Files(self.files.uploads, self.settings, self.options.reading.bands)

    def _first_image(self) -> Raster:
        if self._glanced is not None:
            return self._glanced
        image = self._decode(self._files.first)
        self.lap("decode")
        return image

    def _decode(self, file: ImageFile) -> Raster:
        options, most = self.options, self.settings.max_pixels
        if options.features:
            return Raster(Features(file.features()))
        return file.decode(
            color=self.color, frame=options.frame, max_pixels=most, options=options.reading
        )

    def _masks(self) -> Iterator[MaskReader]:
        if not self.files.masks:
            return repeat(lambda: None)

        def read(file: ImageFile) -> Array:
            # In colour, since a dark blue that counts would round to a grey of zero.
            return file.decode(color=True, max_pixels=self.settings.max_pixels).pixels

        masks = _Files(self.files.masks, self.settings)
        if masks.count == 1:
            shared = read(masks.first)
            return repeat(lambda: shared)
        if masks.count != self.image_count:
            raise InvalidInputError(
                f"Send one mask, or one for each image: there are {masks.count} masks for "
                f"{self.image_count} images."
            )
        return (partial(read, file) for file in masks)


class _ModelCall(ImageCall, Generic[Model]):
    """Brings images for the model that its path names."""

    _served: Served[Model] | None = None

    @property
    def registry(self) -> Registry[Model, Any]:
        raise NotImplementedError

    @property
    def model(self) -> Model:
        self._served = self._served or self.registry.serve(self.path_params["ref"])
        return self._served.model

    @property
    def model_header(self) -> dict[str, str]:
        """Names the very model that answers, since a name may pass to another."""
        assert self._served is not None
        return {"Fernery-Model": self._served.id}

    def glance(self) -> Hashable | None:
        """Decode a lone small image for a model that is in memory. Errors take the usual way."""
        options, settings = self.options, self.settings
        if len(self.files.uploads) != 1 or self.files.masks or options.features or options.frame:
            return None
        data = self.files.uploads[0].file.read()
        self._served = self.registry.cached(self.path_params["ref"])
        if (
            self._served
            and data.startswith(_GLANCED_FORMATS)
            and len(data) <= settings.max_file_bytes
        ):
            with suppress(InvalidInputError):
                most = min(_GLANCED_PIXELS, settings.max_pixels)
                self._glanced = decode_raster(
                    data, color=self.color, max_pixels=most, options=options.reading
                )
                image = self._glanced.pixels
                self.lap("decode")
                size = image.ndim, image.size.bit_length()
                return weakref.ref(self.model), options, image.dtype, size
        return None


class DescriptorCall(_ModelCall[Descriptor]):
    @property
    def registry(self) -> Registry[Descriptor, Any]:
        return self.service.descriptors

    @property
    def color(self) -> bool:
        return self.model.color


class ClassifierCall(_ModelCall[Classifier]):
    @property
    def registry(self) -> Registry[Classifier, Any]:
        return self.service.classifiers

    @property
    def color(self) -> bool:
        return self.model.needs_color


class _Files:
    """The image files among some uploads. They are counted first, so limits come before work."""

    def __init__(
        self, uploads: list[Upload], settings: Settings, bands: tuple[int, ...] | None = None
    ) -> None:
        self._read = partial(read_images, uploads, settings.limits, bands)
        files = batches(self._read())
        self._first_batch = next(files)
        self.first = self._first_batch[0]
        self.count = len(self._first_batch) + sum(map(len, files))

    def __iter__(self) -> Iterator[ImageFile]:
        if self.count == len(self._first_batch):
            return iter(self._first_batch)
        return self._read()
