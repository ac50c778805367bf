"""Where the folders that ship beside the code are."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent


def shipped_folder(name: Literal["models", "migrations"]) -> Path:
    """A wheel carries the folder inside the package; a checkout has it at the top level."""
    packaged = _PACKAGE / "_shipped" / name
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / name
