"""Descriptors: learning them, moving them and looking inside."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Response

from fernery.api.calls import Call, ModelFileCall, Route
from fernery.api.openapi import (
    IDEMPOTENT,
    Cursor,
    DescriptorRef,
    Limit,
    Ref,
    examples,
    gives,
    takes_file,
)
from fernery.api.options import ImportOptions
from fernery.api.pictures import typical_patches
from fernery.api.replies import attachment, reply
from fernery.api.routes.jobs import Wait, submit
from fernery.engine.arrays import Array
from fernery.errors import NotFoundError
from fernery.formats.outputs import png
from fernery.images.files import decode
from fernery.learning.model_file import DescriptorFile
from fernery.samples import sample_files
from fernery.service.core import Service
from fernery.service.records import DescriptorRecord, JobRecord, Page
from fernery.service.requests import DescriptorRequest

router = APIRouter(prefix="/v1/descriptors", tags=["descriptors"], route_class=Route)

_IMAGES_SEARCHED = 32
_SIDE_SEARCHED = 1024
_SMALLEST_MODEL = {
    "format": 1,
    "members": [
        {
            "structure": "tree",
            "support": [3, 3],
            "depth": 1,
            "tests": [{"a": [0, 0], "b": [1, 1], "threshold": 0}],
        }
    ],
}
_EXAMPLES = examples(
    tree={"name": "my-tree", "dataset": "samples", "spec": {"support": 7, "depth": 8}},
    forest={
        "name": "my-forest",
        "dataset": "samples",
        "spec": {"support": 5, "objective": "gain", "trees": 4, "scales": [1, 2]},
    },
    lbp={"name": "my-lbp", "spec": {"kind": "lbp", "points": 16, "radius": 2, "mapping": "riu2"}},
)


@router.post("", status_code=202, openapi_extra=IDEMPOTENT)
async def create_descriptor(
    call: Call, request: Annotated[DescriptorRequest, _EXAMPLES], response: Response, wait: Wait = 0
) -> JobRecord:
    """Start a job that learns a descriptor. Leave `dataset` out where nothing is learned."""
    return await submit(call, request, response, wait)


@router.post(
    "/import",
    status_code=201,
    openapi_extra=takes_file("A model file.", "application/json", _SMALLEST_MODEL),
)
def import_descriptor(
    call: ModelFileCall, options: Annotated[ImportOptions, Query()]
) -> DescriptorRecord:
    once = call.once(lambda: (options, call.files.digest()))
    return call.service.descriptors.import_(options.name, call.model_file(), once)


@router.get("")
def list_descriptors(
    call: Call, cursor: Cursor = None, limit: Limit = 100
) -> Page[DescriptorRecord]:
    return call.service.descriptors.list(cursor, limit)


@router.get("/{ref}")
def get_descriptor(call: Call, ref: DescriptorRef) -> DescriptorRecord:
    return call.service.descriptors.get(ref)


@router.delete("/{ref}", status_code=204)
def delete_descriptor(call: Call, ref: Ref) -> None:
    call.service.descriptors.delete(ref)


@router.get("/{ref}/export", responses=gives(json=DescriptorFile))
async def export_descriptor(call: Call, ref: DescriptorRef) -> Response:
    """The model file, which `fernery.load` and any other registry read."""
    data = await call.compute(lambda: call.service.descriptors.export(ref))
    return reply([data], "application/json", attachment(f"{ref}.json"))


@router.get("/{ref}/patches", response_class=Response, responses=gives("image/png"))
async def get_typical_patches(
    call: Call,
    ref: DescriptorRef,
    code: Annotated[int, Query(ge=0, lt=2**32, examples=[15])],
    member: Annotated[int, Query(ge=0)] = 0,
    count: Annotated[int, Query(ge=0, le=256)] = 16,
    dataset: Annotated[
        str | None, Query(description="Else the one it learned from, or else the samples.")
    ] = None,
) -> Response:
    """Equal tiles in a row: the mean patch of a code, then up to `count` patches most like it.

    The header `Fernery-Tiles` says how many tiles there are.
    """

    def draw() -> Response:
        descriptor = call.service.descriptors.load(ref)
        images = _some_images(call.service, dataset or _source_of(call.service, ref))
        tiles = typical_patches(descriptor, member, code, images, count)
        return reply([png(np.hstack(tiles))], "image/png", {"Fernery-Tiles": str(len(tiles))})

    return await call.compute(draw)


def _source_of(service: Service, ref: str) -> str | None:
    """The dataset that a descriptor learned from, if it is still here."""
    source = (service.descriptors.get(ref).data or {}).get("dataset_id")
    try:
        return service.datasets.get(str(source)).id if source else None
    except NotFoundError:
        return None


def _some_images(service: Service, dataset: str | None) -> Iterator[Array]:
    if dataset is None:
        yield from (decode(path.read_bytes()) for path in sample_files("train"))
        return
    items = service.datasets.items(dataset, None, 1000).items
    for item in items[:: max(1, len(items) // _IMAGES_SEARCHED)]:
        yield service.datasets.read_item(dataset, item.id)[:_SIDE_SEARCHED, :_SIDE_SEARCHED]
