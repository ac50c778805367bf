"""Logs on standard error: JSON lines, or readable ones on a terminal."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
"""The request on whose behalf this code runs. A job keeps that of its submission."""

_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_encode = json.JSONEncoder(default=str).encode
_TALKATIVE = ("alembic", "dbos", "httpx", "matplotlib", "numba", "PIL")


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    fields = {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
    if request := request_id.get():
        fields.setdefault("request_id", request)
    return fields


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_fields(record),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return _encode(line)


class _Readable(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = "".join(f" {key}={value!r}" for key, value in _fields(record).items())
        line = f"{self.formatTime(record, '%H:%M:%S')} {record.levelname:7} {record.message}"
        # A user's text must neither start a line nor steer the terminal.
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line) + fields


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Readable() if sys.stderr.isatty() else _JsonLines())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None  # as the logging HOWTO advises: no line says where it was logged
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    # Finding no handler, DBOS would add its own, in another format.
    logging.getLogger("dbos").addHandler(logging.NullHandler())
