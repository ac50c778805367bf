"""What orchestrators and monitors ask."""

from typing import Literal

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from fernery.api import metrics
from fernery.api.calls import Call, Route
from fernery.errors import UnavailableError
from fernery.service.records import Health

router = APIRouter(tags=["operations"], route_class=Route)


class Alive(BaseModel):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def check_health() -> Alive:
    """The process answers. It asks nothing of the database."""
    return Alive()


@router.get("/readyz")
def check_readiness(call: Call) -> Health:
    """The kernels are loaded, and the database and the blob store answer; otherwise 503."""
    health = call.service.health()
    if not health.ready:
        away = "The blob store" if health.database else "The database"
        raise UnavailableError(f"{away} does not answer.", code="storage_unavailable")
    return health


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(call: Call) -> Response:
    """In Prometheus's text format."""
    return Response(metrics.report(call.service), media_type=CONTENT_TYPE_PLAIN_0_0_4)
