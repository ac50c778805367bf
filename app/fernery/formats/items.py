"""What reading a dataset's upload gives."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from fernery.formats.archives import Upload
from fernery.images.raster import Range
from fernery.learning.examples import Eyes

Stored = TypeVar("Stored")


@dataclass(slots=True)
class Item(Generic[Stored]):
    """An image, a page or a patch, or one image's local features."""

    name: str
    stored: Stored
    """What `keep` returned for the bytes that hold it."""
    key: str
    """Equal keys mark repeats."""
    shape: tuple[int, ...]
    dtype: str
    signature: bytes = b""
    """Empty for a patch, and for local features."""
    levels: Range | None = None
    frame: int | None = None
    """Its place, if those bytes are a stack."""
    label: str | None = None
    group: str | None = None
    split: str | None = None
    eyes: Eyes | None = None


class Skipped(NamedTuple):
    file: str
    reason: str


@dataclass
class Contents(Generic[Stored]):
    items: list[Item[Stored]]
    skipped: list[Skipped]


@dataclass(slots=True, eq=False)
class Source:
    """A file of the upload, with the items that it gave."""

    path: str
    archive: Upload | None
    items: list[Item[Any]] = field(default_factory=list)
    unplaced: str | None = None
    """Why it has no label while the files around it have one."""

    def describe(self, **known: object) -> None:
        """Set what is known on each item, and leave the rest."""
        for name, value in known.items():
            if value is not None:
                for item in self.items:
                    setattr(item, name, value)
        if known.get("label") is not None:
            self.unplaced = None
