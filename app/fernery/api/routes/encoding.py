"""Images in, answers out. These are the hot routes, and are matched first."""

from typing import Annotated, Any
from urllib.parse import quote

import numpy as np
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from fernery.api.calls import Route
from fernery.api.images import ClassifierCall, DescriptorCall, ImageCall
from fernery.api.openapi import DescriptorRef, Ref, gives, media_types, takes_images
from fernery.api.options import (
    CODE_FORMATS,
    EVIDENCE_FORMATS,
    HISTOGRAM_FORMATS,
    CodeOptions,
    EvidenceOptions,
    HistogramOptions,
    PredictionOptions,
    PreviewOptions,
)
from fernery.api.pictures import thumbnail
from fernery.api.replies import check_size, choose, reply
from fernery.engine.arrays import Array
from fernery.engine.cells import Size
from fernery.errors import InvalidInputError
from fernery.formats import outputs
from fernery.images.levels import full_range
from fernery.images.raster import Raster
from fernery.learning.classify import Prediction, overlay

router = APIRouter(prefix="/v1", tags=["encoding"], route_class=Route)

_ONE = "One image, as the body or in a form."
_MANY = "One image or an archive of many as the body, or any number of either in a form."


class HistogramsReply(BaseModel):
    files: list[str] = Field(examples=[["brick.png"]])
    histograms: list[list[float]] = Field(description="One row a file.")
    layout: dict[str, Any] = Field(description="Which part of a row is which member and cell.")


class CodesReply(BaseModel):
    shape: list[int] = Field(examples=[[2, 3]])
    dtype: str = Field(examples=["uint8"])
    bins: int = Field(description="Every code is below this.", examples=[256])
    codes: list[list[int]] = Field(examples=[[[5, 255, 0], [7, 7, 128]]])


class FilePrediction(Prediction):
    file: str
    label: str | None = Field(description="The class of the highest score, or null if rejected.")
    scores: dict[str, float]


class PredictionsReply(BaseModel):
    predictions: list[FilePrediction]


@router.post(
    "/descriptors/{ref}/histograms",
    responses=gives(*media_types(HISTOGRAM_FORMATS), json=HistogramsReply),
    openapi_extra=takes_images(_MANY, mask=True),
)
def compute_histograms(
    call: DescriptorCall, ref: DescriptorRef, options: Annotated[HistogramOptions, Query()]
) -> Response:
    """One pooled histogram an image, in the order sent. A `mask` limits which pixels count."""
    output, media_type = choose(HISTOGRAM_FORMATS, options.format, call.headers.get("accept"))
    descriptor, pooling = call.model, options.pooling

    def check_length(shape: Size | None) -> None:
        size = call.image_count * descriptor.length(pooling, shape) * 4 * output.swell
        way_out = "Ask for fewer cells, codes or images, or for format=npy, or use an extraction."
        check_size(size, call.settings, way_out)

    def pool(image: Raster, mask: Array | None) -> tuple[Size, Array]:
        shape = image.shape[0], image.shape[1]
        if pooling.cell:
            check_length(shape)
        return shape, descriptor.pool(image, pooling, mask)

    if not pooling.cell:
        check_length(None)
    files: list[str] = []
    for file, (shape, row) in call.map_images(pool):
        if not files:
            grids, layout = pooling.grids(shape), descriptor.layout(pooling, shape)
            rows = np.empty((call.image_count, row.size), row.dtype)
        elif pooling.grids(shape) != grids:
            raise InvalidInputError(
                f"With `cell`, {file} gives other cells than {files[0]}, since its size differs. "
                "Send one size a call, or use `grid`."
            )
        rows[len(files)] = row
        files.append(file)
    call.lap("encode")
    return reply(
        output.write(outputs.Histograms(files, rows, layout)), media_type, call.model_header
    )


@router.post(
    "/descriptors/{ref}/codes",
    response_class=Response,
    responses=gives(*media_types(CODE_FORMATS), json=CodesReply),
    openapi_extra=takes_images(_ONE),
)
def compute_codes(
    call: DescriptorCall, ref: DescriptorRef, options: Annotated[CodeOptions, Query()]
) -> Response:
    """The code at each position. `png` is lossless; `preview` is coloured, to be looked at."""
    output, media_type = choose(CODE_FORMATS, options.format, call.headers.get("accept"))
    descriptor = call.model
    members = range(len(descriptor.members)) if output.every_member else [options.member]
    shape = call.first_shape()
    size = sum(descriptor.code_bytes(shape, member) for member in members) * output.swell
    way_out = "Ask for one member as format=npy, send the image in tiles, or use histograms."
    check_size(size, call.settings, way_out)

    chosen = None if output.every_member else options.member
    codes = outputs.Codes.of(descriptor, call.only_image(), chosen, options.border)
    call.lap("encode")
    return reply(output.write(codes), media_type, call.model_header)


@router.post(
    "/classifiers/{ref}/predictions",
    response_model=PredictionsReply,
    openapi_extra=takes_images(_MANY),
)
def predict(
    call: ClassifierCall, ref: Ref, options: Annotated[PredictionOptions, Query()]
) -> Response:
    """The label of each image, with a score for every class."""
    if call.files.masks:
        raise InvalidInputError("Only histograms take a mask.")
    classifier = call.model
    size = call.image_count * sum(len(label) + 24 for label in classifier.classes)
    check_size(size, call.settings, "Send fewer images a call.")
    answers = call.map_images(lambda image, _: classifier.predict_one(image, options.reject_below))
    predictions = [FilePrediction(file=file, **dict(answer)) for file, answer in answers]
    call.lap("encode")
    body = PredictionsReply(predictions=predictions).model_dump_json().encode()
    return reply([body], "application/json", call.model_header)


@router.post(
    "/classifiers/{ref}/evidence",
    response_class=Response,
    responses=gives(*media_types(EVIDENCE_FORMATS)),
    openapi_extra=takes_images(_ONE),
)
def compute_evidence(
    call: ClassifierCall, ref: Ref, options: Annotated[EvidenceOptions, Query()]
) -> Response:
    """Each pixel's share of a class's score, or as `png` the image with red for and blue against.

    The headers `Fernery-Label` (percent-encoded) and `Fernery-Score` give the class and its score.
    """
    output, media_type = choose(EVIDENCE_FORMATS, options.format, call.headers.get("accept"))
    classifier = call.model
    image = call.only_image()
    check_size(image.shape[0] * image.shape[1] * 4, call.settings, "Send a smaller image.")
    evidence = classifier.evidence(image, options.label)
    call.lap("encode")
    headers = {"Fernery-Label": quote(evidence.label), "Fernery-Score": str(evidence.score)}
    headers |= call.model_header
    if output is outputs.FORMATS["png"]:
        picture = overlay(image.pixels, evidence.map)
        del evidence  # so that the map, the picture and its file are never held together
        return reply([outputs.png(picture)], media_type, headers)
    return reply(outputs.npy(evidence.map), media_type, headers)


@router.post(
    "/previews",
    response_class=Response,
    responses=gives("image/png"),
    openapi_extra=takes_images(_ONE),
)
def preview_image(call: ImageCall, options: Annotated[PreviewOptions, Query()]) -> Response:
    """An image as the service reads it, upright and in 8 bits: for files a browser cannot show."""
    image = call.only_image()
    return reply([outputs.png(thumbnail(full_range(image), options.size))], "image/png")
