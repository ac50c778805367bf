"""Failures of the database, the blob store and the disk, as errors that say what to expect."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

from fernery.errors import UnavailableError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

logger = logging.getLogger(__name__)

# As the system, SQLite and PostgreSQL word it: obstore passes on only the text.
_NO_ROOM = ("No space left", "quota exceeded", "File too large", "disk is full")


class OutageError(UnavailableError):
    code = "storage_unavailable"


class FullError(UnavailableError):
    code = "storage_full"


class BlobGoneError(UnavailableError):
    """Usually because its owner was deleted or changed a moment ago."""

    code = "blob_missing"

    def __init__(self, key: str) -> None:
        super().__init__(f"The blob store no longer has {key}.")
        self.key = key


def cause_of(error: BaseException | None) -> str:
    """The driver's own words, without SQLAlchemy's wrapping or obstore's debug dump."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


def is_disk_full(error: BaseException) -> bool:
    return any(words in cause_of(error) for words in _NO_ROOM)


@contextmanager
def failing_as(what: str, *kinds: type[Exception]) -> Iterator[None]:
    """The cause goes to the log only, since it can name hosts, users and paths."""
    try:
        yield
    except kinds as error:
        logger.warning("The %s failed: %s", what, cause_of(error))
        if is_disk_full(error):
            raise FullError(f"The disk of the {what} is full. Nothing was stored.") from error
        raise OutageError(f"The {what} cannot be reached or written. Try again soon.") from error


def retried_on_change(call: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a call that reads a row and then its blob, which may go in between."""

    @wraps(call)
    def retrying(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        gone = None
        while True:
            try:
                return call(*args, **kwargs)
            except BlobGoneError as error:
                if error.key == gone:  # the row still names it, so it is really lost
                    raise
                gone = error.key

    return retrying
