"""Links that lead back through a reverse proxy.

No link names a host or a scheme, so no forwarded header has to be believed about those. A proxy
that serves us under a sub-path says so in `X-Forwarded-Prefix`. That changes only the links in the
reply to the same request, and the guard never reads it.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Scope

from fernery.api.problems import RefusalError

_PREFIX = re.compile(rb"(/[\w~@+-][\w~@+.-]*)*")


def apply_prefix(scope: Scope, headers: Mapping[bytes, bytes]) -> None:
    """Put back the sub-path that the proxy took off, where ASGI applications look for it."""
    if prefix := headers.get(b"x-forwarded-prefix", b"").rstrip(b"/"):
        if not _PREFIX.fullmatch(prefix):
            message = "X-Forwarded-Prefix must be a plain path, such as /fernery."
            raise RefusalError(400, "invalid_prefix", message)
        scope["root_path"] = prefix.decode()
        scope["path"] = scope["root_path"] + scope["path"]


def link(request: Request, path: str) -> str:
    """One of our paths, as this caller must ask for it."""
    return f"{request.scope['root_path']}{path}"


def without_prefix(request: Request, path: str) -> str:
    return path.removeprefix(request.scope["root_path"])


def make_redirect_relative(start: Message) -> None:
    """The router redirects a path with a stray slash to the host and scheme that it saw."""
    headers = MutableHeaders(scope=start)
    target = urlsplit(headers["location"])
    headers["location"] = f"{target.path}?{target.query}".removesuffix("?")
