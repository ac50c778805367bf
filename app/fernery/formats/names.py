"""File names and labels as text. A path in an upload is only a name: nothing opens it."""

import re
import unicodedata

from fernery.errors import InvalidInputError

_LONGEST = 1000
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_CLUTTER = re.compile(
    r"(?:^|/)(?:\.[^/.][^/]*|__MACOSX|@eaDir|Thumbs\.db|ehthumbs\.db|desktop\.ini|Icon\ufffd)(?:/|$)",
    re.IGNORECASE,
)
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def clean_text(text: str) -> str:
    """One spelling for accents (macOS decomposes them), and nothing that a database refuses."""
    if len(text) > _LONGEST:
        raise InvalidInputError(
            f"The name or label {text[:40]!r}... is longer than {_LONGEST:,} characters."
        )
    return _UNPRINTABLE.sub("\ufffd", unicodedata.normalize("NFC", text))


def clean_label(text: str) -> str | None:
    return clean_text(" ".join(text.strip("\0").split())) or None


def clean_path(path: str) -> str:
    """
    >>> clean_path(r".\\brick\\1.png")
    'brick/1.png'
    """
    parts = clean_text(path).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))


def is_clutter(path: str) -> bool:
    """Hidden files, and what desktops leave in folders."""
    return _CLUTTER.search(path) is not None


def split_named(name: str) -> str | None:
    """The split that a folder or a cell stands for: "Training", "val" or "test_set", say."""
    return _SPLITS.get(re.sub(r"[ _-]?(set|data|images)$", "", name.casefold()))
