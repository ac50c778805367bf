"""The descriptors that come with Fernery, and loading any by name or path."""

from functools import cache
from os import PathLike
from pathlib import Path

from fernery.errors import NotFoundError
from fernery.learning.descriptor import Descriptor
from fernery.paths import shipped_folder


def shipped_names() -> list[str]:
    return sorted(path.stem for path in shipped_folder("models").glob("*.json"))


def load(name: str | PathLike[str]) -> Descriptor:
    """A shipped descriptor by its name, or any other by the path of its model file."""
    if name in shipped_names():
        return _shipped(name)
    if not Path(name).is_file():
        raise NotFoundError(
            f"{str(name)!r} is neither a file nor one of: {', '.join(shipped_names())}."
        )
    return Descriptor.from_json(Path(name).read_bytes())


@cache
def _shipped(name: str) -> Descriptor:
    return Descriptor.from_json((shipped_folder("models") / f"{name}.json").read_bytes())
