"""A few texture images in class folders, so that there is something to try at once."""

import io
import zipfile
from pathlib import Path
from typing import Literal

Split = Literal["train", "test"]

_FOLDER = Path(__file__).parent


def sample_files(split: Split) -> list[Path]:
    """The images of a split. Each one's folder is named after its class."""
    return sorted((_FOLDER / split).glob("*/*.png"))


def sample_archive(split: Split) -> bytes:
    """The same images as a zip of class folders."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sample_files(split):
            archive.writestr(zipfile.ZipInfo(f"{path.parent.name}/{path.name}"), path.read_bytes())
    return buffer.getvalue()
