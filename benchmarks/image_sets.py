"""The public image sets, from a folder of `<name>-train.zip` and `<name>-test.zip`."""

from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from fernery.engine.arrays import Array
from fernery.images.files import decode


def read_set(path: Path, color: bool = False) -> tuple[list[Array], list[str]]:
    """The images of a zip of class folders, and their labels."""
    with ZipFile(path) as archive:
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        images = [decode(archive.read(name), color=color) for name in names]
    return images, [PurePosixPath(name).parent.name for name in names]
