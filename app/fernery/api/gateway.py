"""What every request goes through: an id, the guard, problems, metrics and one log line."""

import logging
import os
import re
import time
from http import HTTPMethod, HTTPStatus

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fernery.api import metrics
from fernery.api.access import Guard
from fernery.api.problems import explain
from fernery.api.proxies import apply_prefix, make_redirect_relative
from fernery.logs import request_id

_log = logging.getLogger("fernery.requests")
_PLAIN_ID = re.compile(rb"[\w.:-]{1,128}")
_METHODS = frozenset(HTTPMethod.__members__)
_PROBES = frozenset({"/healthz", "/readyz", "/metrics"})


class Gateway:
    def __init__(self, app: ASGIApp, guard: Guard) -> None:
        self._app = app
        self._guard = guard

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        started = time.perf_counter()
        path, headers = scope["path"], dict(scope["headers"])
        offered = headers.get(b"x-request-id", b"")
        identity = offered if _PLAIN_ID.fullmatch(offered) else os.urandom(8).hex().encode()
        request_id.set(identity.decode())
        status, code = 0, None

        async def send_marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                marks = (b"x-request-id", identity), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *marks]
                if status == HTTPStatus.TEMPORARY_REDIRECT:
                    make_redirect_relative(message)
            await send(message)

        try:
            self._guard.check(path, headers)
            apply_prefix(scope, headers)
            await self._app(scope, receive, send_marked)
        except Exception as failure:
            if status:
                raise  # too late for a problem: a cut connection tells the client
            problem = explain(failure)
            code = problem.code
            metrics.refusals.labels(problem.status_code, code).inc()
            await problem(scope, receive, send_marked)
        finally:
            _record(scope, path, status, code, time.perf_counter() - started)


def _record(scope: Scope, path: str, status: int, code: str | None, seconds: float) -> None:
    method = scope["method"]
    route = getattr(scope.get("route"), "path", "other")
    metrics.request_timer(method if method in _METHODS else "other", route, status).observe(seconds)
    fields = {"method": method, "path": path, "status": status, "ms": round(seconds * 1000, 2)}
    if code:
        fields["code"] = code
    _log.log(logging.DEBUG if path in _PROBES else logging.INFO, "request", extra=fields)
