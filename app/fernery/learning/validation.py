"""pydantic's findings as our own errors."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from fernery.errors import InvalidInputError

Model = TypeVar("Model")

_SHOWN = 3


def validated(validate: Callable[[Any], Model], data: Any, code: str) -> Model:
    """`validate(data)`, or an InvalidInputError that names the first few fields at fault."""
    try:
        return validate(data)
    except ValidationError as error:
        findings = [
            (".".join(map(str, found["loc"])), found["msg"].removeprefix("Value error, "))
            for found in error.errors()[:_SHOWN]
        ]
        detail = "; ".join(f"{field}: {fault}" if field else fault for field, fault in findings)
        summary = code.replace("_", " ").capitalize()
        raise InvalidInputError(f"{summary}: {detail}.", code=code) from None
