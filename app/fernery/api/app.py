"""The ASGI application: the gateway, then FastAPI's router, then an endpoint."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from fernery.api import openapi
from fernery.api.access import Guard
from fernery.api.calls import Route, Shared
from fernery.api.gateway import Gateway
from fernery.api.lanes import Lane
from fernery.api.pages import add_page
from fernery.api.proxies import without_prefix
from fernery.api.routes import (
    classifiers,
    datasets,
    descriptors,
    encoding,
    evaluations,
    extractions,
    jobs,
    operations,
    samples,
)
from fernery.service.core import Service

_RESOURCES = (
    encoding,
    datasets,
    descriptors,
    classifiers,
    evaluations,
    extractions,
    jobs,
    samples,
    operations,
)
_DESCRIPTION = """
Learn what to measure in images from your own examples, then measure it.

To try it, run **create_sample_dataset** first: the other examples use that dataset.
Every failure is an RFC 9457 problem with a stable `code`.
"""


def create_app(service: Service, stopping: Callable[[], bool]) -> ASGIApp:
    """`stopping` says when to answer the calls that wait for jobs, so that the server can drain."""
    api = FastAPIOffline(
        title="Fernery",
        version=version("fernery"),
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None, "displayOperationId": True},
        routes=[route for resource in _RESOURCES for route in resource.router.routes],
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    lanes = {name: Lane(name, service.settings) for name in ("encode", "upload")}
    api.state.shared = Shared(service, lanes, stopping)
    add_page(api)
    describe = api.openapi
    api.openapi = cache(lambda: openapi.complete(describe()))  # type: ignore[method-assign]

    for kind in (HTTPException, RequestValidationError):
        api.add_exception_handler(kind, _leave_to_gateway)
    guard = Guard(service.settings)
    api.add_middleware(Gateway, guard=guard)
    if guard.origins:
        api.add_middleware(
            CORSMiddleware,
            allow_origins=list(guard.origins),
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    return api


async def _leave_to_gateway(request: Request, failure: Exception) -> Response:
    if isinstance(failure, HTTPException) and failure.status_code == 405:
        # The router names the methods of only one of the routes that have this path.
        path, routes = without_prefix(request, request.scope["path"]), request.app.routes
        same_path = (r for r in routes if isinstance(r, Route) and r.path_regex.match(path))
        if methods := {method for route in same_path for method in route.methods or ()}:
            failure.headers = {"Allow": ", ".join(sorted(methods))}
    raise failure
