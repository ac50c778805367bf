"""Classifiers: fitting them and moving them. `encoding.py` has their predictions."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fernery.api.calls import Call, ModelFileCall, Route
from fernery.api.openapi import IDEMPOTENT, Cursor, Limit, Ref, examples, gives, takes_file
from fernery.api.options import ImportOptions
from fernery.api.replies import attachment, reply
from fernery.api.routes.jobs import Wait, submit
from fernery.service.records import ClassifierRecord, JobRecord, Page
from fernery.service.requests import ClassifierRequest

router = APIRouter(prefix="/v1/classifiers", tags=["classifiers"], route_class=Route)

_EXAMPLES = examples(
    automatic={"name": "samples", "dataset": "samples"},
    chosen={"name": "by-lbp", "dataset": "samples", "descriptor": "lbp-8-2", "method": "nn-chi2"},
)


@router.post("", status_code=202, openapi_extra=IDEMPOTENT)
async def create_classifier(
    call: Call, request: Annotated[ClassifierRequest, _EXAMPLES], response: Response, wait: Wait = 0
) -> JobRecord:
    """Start a job that fits a classifier. What is left out is chosen by cross-validation."""
    return await submit(call, request, response, wait)


@router.post(
    "/import",
    status_code=201,
    openapi_extra=takes_file("An exported classifier.", "application/octet-stream"),
)
def import_classifier(
    call: ModelFileCall, options: Annotated[ImportOptions, Query()]
) -> ClassifierRecord:
    once = call.once(lambda: (options, call.files.digest()))
    return call.service.classifiers.import_(options.name, call.model_file(), once)


@router.get("")
def list_classifiers(
    call: Call, cursor: Cursor = None, limit: Limit = 100
) -> Page[ClassifierRecord]:
    return call.service.classifiers.list(cursor, limit)


@router.get("/{ref}")
def get_classifier(call: Call, ref: Ref) -> ClassifierRecord:
    return call.service.classifiers.get(ref)


@router.delete("/{ref}", status_code=204)
def delete_classifier(call: Call, ref: Ref) -> None:
    call.service.classifiers.delete(ref)


@router.get("/{ref}/export", response_class=Response, responses=gives("application/octet-stream"))
async def export_classifier(call: Call, ref: Ref) -> Response:
    """An `.npz` of arrays and JSON, with nothing pickled."""
    data = await call.compute(lambda: call.service.classifiers.export(ref))
    return reply([data], "application/octet-stream", attachment(f"{ref}.npz"))
