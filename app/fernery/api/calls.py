"""How a request reaches its endpoint. The type of the endpoint's `call` chooses the way.

A plain `Call` goes through FastAPI. An `UploadCall` is the hot path: its body is spooled, and then
at most one hand-off to a thread parses the options, runs the endpoint and writes the reply. FastAPI
reads such an endpoint's signature only to document it.
"""

import time
from collections.abc import Callable, Coroutine, Hashable
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, TypeVar, get_type_hints
from urllib.parse import parse_qsl

import orjson
import xxhash
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.datastructures import MutableHeaders

from fernery.api.bodies import Body, limited_chunks
from fernery.api.lanes import Lane
from fernery.api.metrics import stage_timer
from fernery.api.proxies import without_prefix
from fernery.api.replies import as_json
from fernery.errors import InvalidInputError
from fernery.service.core import Service
from fernery.service.records import Idempotency

Result = TypeVar("Result")
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

LONGEST_IDEMPOTENCY_KEY = 255


class Shared(NamedTuple):
    """What all calls to one application share."""

    service: Service
    lanes: dict[str, Lane]
    stopping: Callable[[], bool]


class Call(Request):
    """A request, with the service that answers it."""

    lane_name: ClassVar[str] = "encode"
    _json_text = ""

    def __init__(self, request: Request) -> None:
        super().__init__(request.scope, request.receive)
        shared: Shared = request.app.state.shared
        self.service, self.settings = shared.service, shared.service.settings
        self.lane, self.stopping = shared.lanes[self.lane_name], shared.stopping

    async def compute(self, work: Callable[[], Result]) -> Result:
        """Run heavy work within the bounds on running and waiting requests."""
        with self.lane:
            return await self.lane.run(work)

    def once(self, content: Callable[[], object]) -> Idempotency | None:
        """The call's `Idempotency-Key`, tied to what it asks for."""
        if not (key := self.headers.get("idempotency-key")):
            return None
        if len(key) > LONGEST_IDEMPOTENCY_KEY:
            raise InvalidInputError(
                f"An Idempotency-Key has at most {LONGEST_IDEMPOTENCY_KEY} characters."
            )
        path = without_prefix(self, self.url.path)
        return Idempotency(key, xxhash.xxh3_128_hexdigest(repr((path, content())).encode()))

    async def receive_json(self) -> None:
        chunks = limited_chunks(self, self.settings, "max_json_bytes")
        try:
            self._json_text = b"".join([chunk async for chunk in chunks]).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise InvalidInputError(
                "The body is not JSON in UTF-8.", code="invalid_request"
            ) from None

    async def body(self) -> bytes:
        return self._json_text.encode()

    async def json(self) -> Any:
        """Stricter than FastAPI's: no NaN, and no text that cannot be stored."""
        return orjson.loads(self._json_text)


class UploadCall(Call):
    """Brings files. Uploads have a lane of their own, so that they never hold up an encode."""

    lane_name = "upload"
    limit: ClassVar[str] = "max_upload_bytes"
    files: Body
    options: BaseModel
    _lap_start: float

    def glance(self) -> Hashable | None:
        """What kind of work this is, if the event loop can tell at little cost: see `Lane.run`."""
        return None

    def lap(self, stage: str | None = None) -> None:
        """Count the time since the last lap towards `stage`."""
        now = time.perf_counter()
        if stage:
            stage_timer(self.scope["route"].path, stage).observe(now - self._lap_start)
        self._lap_start = now


class ModelFileCall(UploadCall):
    """Brings a model file."""

    limit = "max_model_bytes"

    def model_file(self) -> bytes:
        if len(self.files.uploads) != 1:
            raise InvalidInputError("Send one model file, as the body or as the form's 'file'.")
        return self.files.uploads[0].file.read()


class Route(APIRoute):
    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        """An endpoint's name is its operation id, which generated clients rely on."""
        options["operation_id"] = endpoint.__name__
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Handler:
        hints = get_type_hints(self.endpoint)
        if issubclass(hints.get("call", Call), UploadCall):
            return self._upload_handler(hints["call"], hints["options"])
        solve_and_run = super().get_route_handler()

        async def handle(request: Request) -> Response:
            if not self.body_field:
                return await solve_and_run(Call(request))
            # `curl -d` calls its JSON a form. The guard, not this header, keeps other sites out.
            MutableHeaders(scope=request.scope)["content-type"] = "application/json"
            call = Call(request)
            await call.receive_json()
            return await solve_and_run(call)

        return handle

    def _upload_handler(self, kind: type[UploadCall], options_model: type[BaseModel]) -> Handler:
        def parse(call: UploadCall) -> None:
            call.files.finish()
            call.options = _options(options_model, call.scope["query_string"], *call.files.fields)

        def answer(call: UploadCall, parsed: bool) -> Response:
            call.lap("wait")
            if not parsed:
                parse(call)
            reply = self.endpoint(call=call, options=call.options, **call.path_params)
            response = reply if isinstance(reply, Response) else as_json(reply, self.status_code)
            call.lap("write")
            return response

        async def handle(request: Request) -> Response:
            call = kind(request)
            call.files = Body(call.headers, call.settings, waiting=call.lane.is_full)
            with call.files, call.lane:
                call.lap()
                await call.files.receive(limited_chunks(call, call.settings, kind.limit))
                call.lap("receive")
                if slight := call.files.is_slight():
                    parse(call)
                return await call.lane.run(lambda: answer(call, slight), slight and call.glance())

        return handle


@lru_cache(maxsize=256)
def _options(model: type[BaseModel], query: bytes, *fields: tuple[str, str]) -> BaseModel:
    """Options may come in the query or as form fields. An empty one is left out."""
    given: dict[str, str] = {}
    for name, value in (*parse_qsl(query.decode(errors="replace")), *fields):
        if value and given.setdefault(name, value) != value:
            raise InvalidInputError(f"{name!r} is given twice, with different values.")
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        faults = [{**fault, "loc": ("query", *fault["loc"])} for fault in failure.errors()]
        raise RequestValidationError(faults) from None
