"""Datasets and their items."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from pydantic import Field

from fernery.api.calls import Call, Route, UploadCall
from fernery.api.openapi import Cursor, Limit, Ref, gives, takes_dataset_form
from fernery.api.options import ReadingOptions
from fernery.api.pictures import thumbnail
from fernery.api.replies import reply
from fernery.errors import InvalidInputError
from fernery.formats.outputs import png
from fernery.formats.uploads import Upload
from fernery.service.records import DatasetRecord, Idempotency, ItemRecord, Name, Page

router = APIRouter(prefix="/v1/datasets", tags=["datasets"], route_class=Route)

ItemId = Annotated[int, Path(ge=0, lt=2**31, examples=[1])]


class ItemsForm(ReadingOptions):
    label: str | None = Field(None, description="The class of these files.", examples=[""])


class DatasetForm(ItemsForm):
    name: Name = Field(examples=["textures"])
    features: bool = Field(False, description="Each `.npy` is N x D local features, not pixels.")


def _brought(call: UploadCall, options: ItemsForm) -> tuple[list[Upload], Idempotency | None]:
    if not call.files.uploads or call.files.masks:
        raise InvalidInputError("Send the images in the form field 'files'.", code="no_image")
    return call.files.uploads, call.once(lambda: (options, call.files.digest()))


@router.post("", status_code=201, openapi_extra=takes_dataset_form(DatasetForm))
def create_dataset(
    call: UploadCall, options: Annotated[DatasetForm, Query(include_in_schema=False)]
) -> DatasetRecord:
    """Store images to learn from. Labels come from folders, from `label` or from a table."""
    uploads, once = _brought(call, options)
    return call.service.datasets.create(
        options.name,
        uploads,
        label=options.label,
        features=options.features,
        options=options.reading,
        once=once,
    )


@router.get("")
def list_datasets(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[DatasetRecord]:
    return call.service.datasets.list(cursor, limit)


@router.get("/{ref}")
def get_dataset(call: Call, ref: Ref) -> DatasetRecord:
    return call.service.datasets.get(ref)


@router.delete("/{ref}", status_code=204)
def delete_dataset(call: Call, ref: Ref) -> None:
    """Frees its disk space. Models learned from it, and jobs that use it, are not affected."""
    call.service.datasets.delete(ref)


@router.post("/{ref}/items", openapi_extra=takes_dataset_form(ItemsForm))
def add_items(
    call: UploadCall, ref: Ref, options: Annotated[ItemsForm, Query(include_in_schema=False)]
) -> DatasetRecord:
    uploads, once = _brought(call, options)
    return call.service.datasets.add(
        ref, uploads, label=options.label, options=options.reading, once=once
    )


@router.get("/{ref}/items")
def list_items(
    call: Call, ref: Ref, cursor: Cursor = None, limit: Limit = 100, label: str | None = None
) -> Page[ItemRecord]:
    return call.service.datasets.items(ref, cursor, limit, label)


@router.get("/{ref}/items/{item}")
def get_item(call: Call, ref: Ref, item: ItemId) -> ItemRecord:
    return call.service.datasets.item(ref, item)


@router.delete("/{ref}/items/{item}", status_code=204)
def delete_item(call: Call, ref: Ref, item: ItemId) -> None:
    call.service.datasets.remove_item(ref, item)


@router.get("/{ref}/items/{item}/preview", response_class=Response, responses=gives("image/png"))
async def preview_item(
    call: Call, ref: Ref, item: ItemId, size: Annotated[int, Query(ge=1, le=4096)] = 256
) -> Response:
    """The item in 8 bits, at most `size` pixels a side."""
    datasets = call.service.datasets
    picture = await call.compute(lambda: png(thumbnail(datasets.read_item(ref, item), size)))
    return reply([picture], "image/png")
