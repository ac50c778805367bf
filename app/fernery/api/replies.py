"""Choosing an output format, bounding a reply's size, and sending it."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import ClassVar
from urllib.parse import quote

from fastapi import Response
from pydantic import BaseModel
from starlette.types import Receive, Scope, Send

from fernery.api.bodies import PATIENCE_SECONDS
from fernery.api.problems import RefusalError
from fernery.errors import LimitError, UnavailableError
from fernery.formats.outputs import FORMATS, Format, Piece
from fernery.settings import Settings

_BLOCK = 1 << 20


@lru_cache(maxsize=256)
def choose(names: tuple[str, ...], asked: str | None, accept: str | None) -> tuple[Format, str]:
    """The format and media type that `format=` or else `Accept` asks for; by default the first."""
    offers = [(FORMATS[name], media) for name in names for media in FORMATS[name].media_types]
    if asked:
        return FORMATS[asked], FORMATS[asked].media_types[0]
    for wanted in _by_preference(accept or "*/*"):
        for offer in offers:
            if wanted in ("*/*", offer[1], f"{offer[1].partition('/')[0]}/*"):
                return offer
    known = ", ".join(dict.fromkeys(media for _, media in offers))
    raise RefusalError(406, "not_acceptable", f"Accept one of {known}, or give `format`.")


def _by_preference(accept: str) -> list[str]:
    weights = {}
    for entry in accept.lower().replace(" ", "").split(","):
        weight = entry.partition(";q=")[2]
        is_number = weight.replace(".", "", 1).isdecimal()
        weights[entry.partition(";")[0]] = float(weight) if is_number else 1.0
    wanted = [media for media, weight in weights.items() if weight > 0]
    return sorted(wanted, key=lambda media: (-weights[media], media.count("*")))


def check_size(size: int, settings: Settings, way_out: str) -> None:
    if size > settings.max_output_bytes:
        raise LimitError(
            f"The reply would be about {size:,} bytes, over the limit of "
            f"{settings.max_output_bytes:,} (FERNERY_MAX_OUTPUT_BYTES). {way_out}",
            code="output_too_large",
        )


def reply(
    pieces: Iterable[Piece], media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """Writes on the calling thread, and leaves the event loop only the sending."""
    written = list(pieces)
    size = sum(map(len, written))
    if size <= _BLOCK:
        return Response(b"".join(written), headers=headers, media_type=media_type)
    return _LargeReply(written, size, media_type, headers)


class _LargeReply(Response):
    """Sent as fast as the client reads. Till then it takes memory, which the process bounds."""

    _unsent: ClassVar[int] = 0

    def __init__(
        self, pieces: list[Piece], size: int, media_type: str, headers: Mapping[str, str] | None
    ) -> None:
        super().__init__(None, 200, {**(headers or {}), "Content-Length": str(size)}, media_type)
        self._pieces, self._size = pieces, size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        settings: Settings = scope["app"].state.shared.service.settings
        most = settings.max_running_requests * settings.max_output_bytes
        if _LargeReply._unsent and _LargeReply._unsent + self._size > most:
            raise UnavailableError(
                "The server is busy: other large replies are still being read "
                "(FERNERY_MAX_RUNNING_REQUESTS x FERNERY_MAX_OUTPUT_BYTES). Try again shortly.",
                code="busy",
            )
        _LargeReply._unsent += self._size
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            for piece in self._pieces:
                for start in range(0, len(piece), _BLOCK):
                    block = memoryview(piece)[start : start + _BLOCK]
                    async with asyncio.timeout(PATIENCE_SECONDS):
                        await send({"type": "http.response.body", "body": block, "more_body": True})
                    await asyncio.sleep(0)  # a fast reader would otherwise keep the loop to itself
            await send({"type": "http.response.body"})
        finally:
            _LargeReply._unsent -= self._size


def as_json(record: BaseModel, status: int | None) -> Response:
    return Response(record.model_dump_json(), status or 200, media_type="application/json")


def attachment(name: str) -> dict[str, str]:
    """The header that names a download. Quoting keeps any name plain text."""
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
