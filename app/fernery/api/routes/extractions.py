"""Extractions: jobs that encode a whole dataset, under their jobs' ids."""

from typing import Annotated

from fastapi import APIRouter, Response

from fernery.api.calls import Call, Route
from fernery.api.openapi import IDEMPOTENT, Cursor, Limit, examples
from fernery.api.routes.jobs import JobId, Wait, page_of_jobs, submit, watch
from fernery.service.records import JobRecord, Page
from fernery.service.requests import ExtractionRequest

router = APIRouter(prefix="/v1/extractions", tags=["extractions"], route_class=Route)

_EXAMPLES = examples(grid={"dataset": "samples", "descriptor": "lbp-8-2-u2", "grid": "2x2"})


@router.post("", status_code=202, openapi_extra=IDEMPOTENT)
async def create_extraction(
    call: Call, request: Annotated[ExtractionRequest, _EXAMPLES], response: Response, wait: Wait = 0
) -> JobRecord:
    """Start a job whose result links to every item's histogram, as `.npz` and as `.csv`."""
    return await submit(call, request, response, wait)


@router.get("")
def list_extractions(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[JobRecord]:
    """Newest first. A `result` over 16 kB is null here: read the job itself."""
    return page_of_jobs(call, cursor, limit, "extraction")


@router.get("/{id}")
async def get_extraction(call: Call, id: JobId, wait: Wait = 0) -> JobRecord:
    return await watch(call, id, wait, "extraction")


@router.delete("/{id}", status_code=204)
def delete_extraction(call: Call, id: JobId) -> None:
    call.service.jobs.delete(id, "extraction")
