"""Evaluations: jobs that compare descriptors, under their jobs' ids."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from fernery.api.calls import Call, Route
from fernery.api.openapi import IDEMPOTENT, Cursor, Limit, examples, gives
from fernery.api.routes.jobs import JobId, Wait, page_of_jobs, submit, watch
from fernery.errors import ConflictError
from fernery.learning.evaluation import EvaluationResult, PlotKind, plot
from fernery.service.records import JobRecord, Page
from fernery.service.requests import EvaluationRequest

router = APIRouter(prefix="/v1/evaluations", tags=["evaluations"], route_class=Route)

_EXAMPLES = examples(
    compare={
        "dataset": "samples",
        "descriptors": ["lbp-8-2", {"support": 5, "depth": 6}],
        "method": "nn-l1",
        "protocol": "kfold",
    }
)


@router.post("", status_code=202, openapi_extra=IDEMPOTENT)
async def create_evaluation(
    call: Call, request: Annotated[EvaluationRequest, _EXAMPLES], response: Response, wait: Wait = 0
) -> JobRecord:
    """Start a job that scores descriptors, or specs to learn, on the same splits."""
    return await submit(call, request, response, wait)


@router.get("")
def list_evaluations(call: Call, cursor: Cursor = None, limit: Limit = 100) -> Page[JobRecord]:
    """Newest first. A `result` over 16 kB is null here: read the job itself."""
    return page_of_jobs(call, cursor, limit, "evaluation")


@router.get("/{id}")
async def get_evaluation(call: Call, id: JobId, wait: Wait = 0) -> JobRecord:
    return await watch(call, id, wait, "evaluation")


@router.delete("/{id}", status_code=204)
def delete_evaluation(call: Call, id: JobId) -> None:
    call.service.jobs.delete(id, "evaluation")


@router.get("/{id}/plots/{kind}", response_class=Response, responses=gives("image/png"))
async def plot_evaluation(
    call: Call,
    id: JobId,
    kind: PlotKind,
    descriptor: Annotated[int, Query(ge=0, description="Whose confusion matrix.")] = 0,
) -> Response:
    def draw() -> bytes:
        job = call.service.jobs.get(id, "evaluation")
        if not isinstance(job.result, EvaluationResult):
            raise ConflictError(
                f"The evaluation has no result: it is {job.status}.", code="not_ready"
            )
        return plot(job.result, kind, descriptor)

    return Response(await call.compute(draw), media_type="image/png")
