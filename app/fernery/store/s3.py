"""Clients of an S3 bucket that wait for a slow link, but not for a store that has stopped."""

import os
from datetime import timedelta
from typing import TYPE_CHECKING, cast

from obstore.store import S3Store

if TYPE_CHECKING:
    from obstore.store import ClientConfig, RetryConfig

_PATIENCE = timedelta(seconds=30)
"""For the next bytes of a reply, and for each MiB of an upload."""
_NO_LIMIT = timedelta(days=30)
# obstore's own default keeps a request waiting for three minutes.
_RETRIES: "RetryConfig" = {
    "max_retries": 2,
    "retry_timeout": timedelta(seconds=5),
    "backoff": {
        "init_backoff": timedelta(seconds=0.1),
        "max_backoff": timedelta(seconds=1),
        "base": 2,
    },
}
# obstore stops reading these from AWS_* variables as soon as it is given any client option.
_CLIENT_VARIABLES = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "user_agent"),
    *("http1_only", "http2_only", "pool_idle_timeout", "pool_max_idle_per_host"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes"),
)


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        self._clients: dict[int, S3Store] = {}

    def client(self, upload_size: int = 0) -> S3Store:
        """The wait for a reply includes the upload, and obstore sets it only for a whole client."""
        mebibytes = 1 << (upload_size >> 20).bit_length()  # a power of two, so that clients are few
        if mebibytes not in self._clients:
            given = {name: os.environ.get(f"AWS_{name.upper()}") for name in _CLIENT_VARIABLES}
            timeouts = {"timeout": _NO_LIMIT, "read_timeout": mebibytes * _PATIENCE}
            options = {name: value for name, value in given.items() if value} | timeouts
            self._clients[mebibytes] = S3Store.from_url(
                self._url,
                client_options=cast("ClientConfig", options),
                retry_config=_RETRIES,
                disable_bulk_delete=True,  # not every S3-compatible store has it
            )
        return self._clients[mebibytes]
