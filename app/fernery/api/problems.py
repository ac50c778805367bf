"""Every failure as an RFC 9457 problem: the one place where errors meet HTTP statuses."""

import errno
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from fernery import errors
from fernery.logs import request_id

MEDIA_TYPE = "application/problem+json"

_log = logging.getLogger(__name__)
_MOST_FIELDS = 10
_STATUSES: dict[type[Exception], int] = {  # the most specific first
    errors.UnsupportedFormatError: 415,
    errors.TooLargeError: 413,
    errors.InvalidInputError: 422,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.UnavailableError: 503,
}


class RefusalError(errors.FerneryError):
    """A failure that only exists over HTTP, and so brings its own status."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message, code=code)
        self.status = status


class FieldProblem(BaseModel):
    field: str = Field(examples=["spec.depth"])
    message: str = Field(examples=["Input should be less than or equal to 16"])


class Problem(BaseModel):
    type: str = "about:blank"
    title: str = Field(examples=["Not Found"])
    status: int = Field(examples=[404])
    code: str = Field(description="Stable: for programs to act on.", examples=["not_found"])
    detail: str = Field(description="The cause and the way out, for people.")
    request_id: str | None = Field(None, description="Marks the request's lines in the log.")
    errors: list[FieldProblem] | None = None


class ProblemResponse(Response):
    media_type = MEDIA_TYPE

    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        fields: list[FieldProblem] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.code = code
        problem = Problem(
            title=HTTPStatus(status).phrase,
            status=status,
            code=code,
            detail=detail,
            request_id=request_id.get(),
            errors=fields,
        )
        super().__init__(problem.model_dump_json(exclude_none=True), status, headers)
        if status == 401:
            self.headers["WWW-Authenticate"] = "Bearer"
        if status == 503:
            self.headers["Retry-After"] = "5"


def explain(failure: Exception) -> ProblemResponse:
    match failure:
        case RefusalError():
            return ProblemResponse(failure.status, failure.code, str(failure))
        case errors.FerneryError():
            statuses = (status for kind, status in _STATUSES.items() if isinstance(failure, kind))
            return ProblemResponse(next(statuses, 500), failure.code, str(failure))
        case RequestValidationError():
            return _invalid_request(failure.errors())
        case HTTPException(status_code=404):
            return ProblemResponse(404, "not_found", "There is no such route. /docs lists them.")
        case HTTPException():
            code = HTTPStatus(failure.status_code).name.lower()
            return ProblemResponse(failure.status_code, code, failure.detail, None, failure.headers)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT | errno.EFBIG):
            return ProblemResponse(503, "storage_full", "The server's disk is full.")
        case MemoryError():
            return ProblemResponse(503, "out_of_memory", "The server has no memory left for this.")
    _log.error("A request failed", exc_info=failure)
    return ProblemResponse(500, "internal_error", "The server failed. Its log has the cause.")


def _invalid_request(faults: Sequence[Any]) -> ProblemResponse:
    fields = [_field_problem(fault) for fault in faults[:_MOST_FIELDS]]
    detail = "; ".join(f"{each.field}: {each.message}" for each in fields)
    return ProblemResponse(422, "invalid_request", detail, fields)


def _field_problem(fault: Mapping[str, Any]) -> FieldProblem:
    source, *path = fault["loc"]
    if fault["type"] == "json_invalid":
        message = f"Not valid JSON at character {path[0]}: {fault['ctx']['error']}"
        return FieldProblem(field=source, message=message)
    message = "Unknown field" if fault["type"] == "extra_forbidden" else fault["msg"]
    field = ".".join(map(str, path)) or source
    return FieldProblem(field=field, message=message.removeprefix("Value error, "))
