"""Who may call: holders of the API key or, without one, programs on this machine.

A browser also calls on behalf of any site that it shows. `Origin` and `Sec-Fetch-Site` give away
another site's request, and `Host` gives away a site whose name was pointed at this machine.
Any caller can write `Forwarded` and `X-Forwarded-*`, so they count for nothing here.
"""

import ipaddress
import logging
import os
import re
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import SecretStr

from fernery.api.problems import RefusalError
from fernery.errors import InvalidInputError
from fernery.settings import Settings

_log = logging.getLogger(__name__)
_PORT = re.compile(r":\d*\Z")
_OPEN_PATHS = re.compile(r"/(|docs|openapi\.json|healthz|readyz|(static|docs)/.*)")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def needs_key(path: str) -> bool:
    """The page, the docs and the probes hold nothing of the user's."""
    return not _OPEN_PATHS.fullmatch(path)


def with_key_for(host: str, settings: Settings) -> Settings:
    """Settings that are safe to listen with at `host`: off loopback, there is always a key."""
    if settings.api_key or is_loopback(host):
        return settings
    path = settings.data_dir / "api-key"
    if not path.exists():
        _make_key(path)
    if not (key := path.read_text().strip()):
        raise InvalidInputError(f"{path} is empty. Delete it, and a new key will be made.")
    _log.warning("Requests need the API key, which is in %s", path.resolve())
    return settings.model_copy(update={"api_key": SecretStr(key)})


def _make_key(path: Path) -> None:
    """Linked into place whole and with owner-only rights; of two servers, the first one wins."""
    with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as draft:
        draft.write(secrets.token_urlsafe(32).encode() + b"\n")
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._key = settings.api_key.get_secret_value().encode() if settings.api_key else None
        self._hosts = {_PORT.sub("", host.lower()) for host in settings.allowed_hosts}
        self.origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}

    def check(self, path: str, headers: Mapping[bytes, bytes]) -> None:
        host = headers.get(b"host", b"localhost").decode("latin-1").lower()
        if self._key is None:
            self._check_host(_PORT.sub("", host))
        if needs_key(path):
            self._check_site(host, headers)
            if self._key is not None:
                _check_key(self._key, headers.get(b"authorization", b""))

    def _check_host(self, name: str) -> None:
        if not is_loopback(name) and name not in self._hosts:
            message = (
                f"Without an API key, this server does not answer to {name!r}. Set "
                "FERNERY_API_KEY or, if only this machine can reach it, FERNERY_ALLOWED_HOSTS."
            )
            raise RefusalError(403, "forbidden_host", message)

    def _check_site(self, host: str, headers: Mapping[bytes, bytes]) -> None:
        """The browser's own verdict comes first, since a proxy may have changed `Host`."""
        origin = headers.get(b"origin", b"").decode("latin-1").lower()
        verdict = headers.get(b"sec-fetch-site")
        if verdict in (b"same-origin", b"same-site", b"cross-site"):
            is_own = verdict == b"same-origin"
        else:  # not a browser, or one that uses plain HTTP off loopback
            is_own = not origin or origin.partition("://")[2] == host
        if not is_own and origin not in self.origins:
            message = "Pages of other sites may not call, unless in FERNERY_ALLOWED_ORIGINS."
            raise RefusalError(403, "forbidden_origin", message)


def _check_key(key: bytes, authorization: bytes) -> None:
    scheme, _, offered = authorization.partition(b" ")
    if scheme.lower() != b"bearer" or not secrets.compare_digest(offered.strip(), key):
        message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
        raise RefusalError(401, "unauthorized", message)
