"""Running the API on a socket, from warm-up to drain."""

import gc
import logging
import socket
import sys

import uvicorn

from fernery.api.app import create_app
from fernery.api.warming import warm
from fernery.service.core import Service
from fernery.settings import Settings

_log = logging.getLogger(__name__)
_DRAIN_SECONDS = 25  # inside the 30 that orchestrators usually allow
# A proxy must close an idle connection before we do, or it may send a request into a closed one.
# Of the common ones, Google Cloud's load balancer keeps its connections longest: 600 seconds.
_KEEP_ALIVE_SECONDS = 620


def run_api(settings: Settings, bound: socket.socket) -> None:
    """Serve until SIGTERM or SIGINT. No connection is taken before the kernels are loaded."""
    with Service(settings) as service:
        config = uvicorn.Config(
            create_app(service, stopping=lambda: server.should_exit),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)

        warm()
        gc.freeze()  # or each full collection would walk all that is loaded, and stall a request
        gc.enable()
        sys.setswitchinterval(0.001)  # the event loop's longest wait for a busy thread

        bound.listen(config.backlog)
        host, port = bound.getsockname()[:2]
        _log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, port)
        server.run([bound])
