"""Jobs of every kind: watching them, stopping them and fetching their files."""

import asyncio
import time
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from fernery.api.calls import Call, Route
from fernery.api.openapi import Cursor, Limit, gives, media_types
from fernery.api.proxies import link
from fernery.api.replies import attachment
from fernery.formats.outputs import FORMATS
from fernery.service.records import ExtractionResult, JobKind, JobRecord, JobStatus, Page
from fernery.service.requests import JobRequest

router = APIRouter(prefix="/v1/jobs", tags=["jobs"], route_class=Route)

JobId = Annotated[str, Path(description="The `id` of a job.")]
Wait = Annotated[
    float,
    Query(ge=0, allow_inf_nan=False, description="Seconds to hold the reply until the job ends."),
]

_POLL_SECONDS = 0.02, 0.5


async def submit(call: Call, request: JobRequest, response: Response, wait: float) -> JobRecord:
    once = call.once(request.model_dump_json)
    job = await run_in_threadpool(call.service.jobs.submit, request, once)
    response.headers["Location"] = link(call, f"{router.prefix}/{job.id}")
    return await watch(call, job.id, wait) if wait else _with_links(call, job)


async def watch(call: Call, job_id: str, wait: float, kind: JobKind | None = None) -> JobRecord:
    """The job once it ends, the time is up, the client leaves or the server stops."""
    started = time.monotonic()
    while True:
        job = await run_in_threadpool(call.service.jobs.get, job_id, kind)
        waited = time.monotonic() - started
        if job.finished or waited >= wait or call.stopping() or await call.is_disconnected():
            return _with_links(call, job)
        shortest, longest = _POLL_SECONDS
        await asyncio.sleep(min(max(shortest, waited / 50), longest, wait - waited))


def page_of_jobs(
    call: Call,
    cursor: str | None,
    limit: int,
    kind: JobKind | None,
    status: JobStatus | None = None,
) -> Page[JobRecord]:
    page = call.service.jobs.list(cursor, limit, kind, status)
    return page.model_copy(update={"items": [_with_links(call, job) for job in page.items]})


def _with_links(call: Call, job: JobRecord) -> JobRecord:
    """A result is stored with our own paths, which a proxy may serve under a sub-path."""
    if not isinstance(result := job.result, ExtractionResult):
        return job
    links = {"npz": link(call, result.npz), "csv": link(call, result.csv)}
    return job.model_copy(update={"result": result.model_copy(update=links)})


@router.get("")
def list_jobs(
    call: Call,
    cursor: Cursor = None,
    limit: Limit = 100,
    kind: JobKind | None = None,
    status: JobStatus | None = None,
) -> Page[JobRecord]:
    """Newest first. A `result` over 16 kB is null here: read the job itself."""
    return page_of_jobs(call, cursor, limit, kind, status)


@router.get("/{id}")
async def get_job(call: Call, id: JobId, wait: Wait = 0) -> JobRecord:
    return await watch(call, id, wait)


@router.post("/{id}/cancel")
def cancel_job(call: Call, id: JobId) -> JobRecord:
    """A job that has ended already stays as it is."""
    return _with_links(call, call.service.jobs.cancel(id))


@router.delete("/{id}", status_code=204)
def delete_job(call: Call, id: JobId) -> None:
    """Cancels the job and frees its files. A model that it made stays."""
    call.service.jobs.delete(id)


@router.get(
    "/{id}/files/{name}", response_class=Response, responses=gives(*media_types(["npz", "csv"]))
)
def download_job_file(
    call: Call, id: JobId, name: Annotated[str, Path(examples=["features.npz", "features.csv"])]
) -> Response:
    """A file that an extraction's `result` links to."""
    chunks = call.service.jobs.open_file(id, name)
    media_type = FORMATS[PurePath(name).suffix.lstrip(".")].media_types[0]
    return StreamingResponse(chunks, headers=attachment(name), media_type=media_type)
