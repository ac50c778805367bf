"""Failures that a user can act on. Each has a stable `code`; the API picks the status."""

from collections.abc import Iterator
from contextlib import contextmanager


class FerneryError(Exception):
    """The message names the cause and, where there is one, the way out."""

    code = "error"

    def __init__(self, message: str, *, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code


class InvalidInputError(FerneryError, ValueError):
    code = "invalid_input"


class UnsupportedFormatError(InvalidInputError):
    code = "unsupported_format"


class LimitError(InvalidInputError):
    """The work asked for is past a limit. The message names the limit and its setting."""

    code = "limit_exceeded"


class TooLargeError(LimitError):
    """The input itself is past a limit on bytes, pixels or files."""

    code = "too_large"


class NotFoundError(FerneryError, LookupError):
    code = "not_found"


class ConflictError(FerneryError):
    code = "conflict"


class UnavailableError(FerneryError):
    """Nothing is wrong with the request: it may succeed later."""

    code = "unavailable"


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which of many files or images an error is about."""
    try:
        yield
    except InvalidInputError as error:
        if name and not str(error).startswith(name):
            error.args = (f"{name}: {error}",)
        raise
