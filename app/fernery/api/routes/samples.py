"""The bundled sample images, for clients that have none at hand."""

import io

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field

from fernery.api.calls import Call, Route
from fernery.api.openapi import IDEMPOTENT, gives
from fernery.api.proxies import link
from fernery.errors import NotFoundError
from fernery.formats.uploads import Upload
from fernery.samples import Split, sample_archive, sample_files
from fernery.service.records import DatasetRecord, Name

router = APIRouter(prefix="/v1/samples", tags=["samples"], route_class=Route)


class Sample(BaseModel):
    split: Split
    label: str = Field(examples=["brick"])
    url: str


class Samples(BaseModel):
    items: list[Sample]
    next_cursor: None = None


class SamplesRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Name = Field("samples", examples=["samples"])


@router.post("", status_code=201, openapi_extra=IDEMPOTENT)
def create_sample_dataset(call: Call, request: SamplesRequest | None = None) -> DatasetRecord:
    """A dataset of the bundled training images. The other examples here use it."""
    name = (request or SamplesRequest()).name
    archive = Upload("samples.zip", io.BytesIO(sample_archive("train")))
    return call.service.datasets.create(name, [archive], once=call.once(lambda: name))


@router.get("")
def list_samples(call: Call) -> Samples:
    splits: tuple[Split, ...] = ("train", "test")
    return Samples(
        items=[
            Sample(
                split=split,
                label=path.parent.name,
                url=link(call, f"{router.prefix}/{split}/{path.parent.name}/{path.name}"),
            )
            for split in splits
            for path in sample_files(split)
        ]
    )


@router.get("/{split}.zip", response_class=Response, responses=gives("application/zip"))
def get_sample_archive(split: Split) -> Response:
    """A zip of class folders."""
    return Response(sample_archive(split), media_type="application/zip")


@router.get("/{split}/{label}/{file}", response_class=Response, responses=gives("image/png"))
def get_sample(split: Split, label: str, file: str) -> Response:
    for path in sample_files(split):
        if path.parts[-2:] == (label, file):
            return Response(path.read_bytes(), media_type="image/png")
    raise NotFoundError(f"There is no such sample. {router.prefix} lists them.")
