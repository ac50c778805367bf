"""Reading a CSV or TSV of labels, as people type it and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

from fernery.errors import InvalidInputError
from fernery.formats.names import clean_label, clean_path, split_named
from fernery.images.files import looks_like_image
from fernery.learning.examples import Eyes

_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_HEADINGS = {  # in lower case and with only letters and digits; the first one found is taken
    "file": "file filepath path imagepath filename imagefile imagefilename image img imagename "
    "files images imageid name id",
    "label": "label labels class classname labelname category target",
    "group": "group groupid sample subject",
    "split": "split set subset partition",
    "left_eye_x": "lefteyex eyeleftx leftx lex eye1x",
    "left_eye_y": "lefteyey eyelefty lefty ley eye1y",
    "right_eye_x": "righteyex eyerightx rightx rex eye2x",
    "right_eye_y": "righteyey eyerighty righty rey eye2y",
}
_EYE_COLUMNS = ("left_eye_x", "left_eye_y", "right_eye_x", "right_eye_y")
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")


class NotLabelsError(InvalidInputError):
    """The text may be a table, but not one about files."""

    code = "invalid_labels"


class Row(NamedTuple):
    line: int
    file: str
    label: str | None
    group: str | None
    split: str | None
    eyes: Eyes | None


class _Layout(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    heading: list[str]
    lines_before: int


def read_rows(data: bytes) -> Iterator[Row]:
    from bs4.dammit import UnicodeDammit  # slow to import, and seldom needed

    # By byte-order mark, then in this order. Guessing by letter statistics misreads short tables.
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    layout = _layout(text)
    lines = islice(io.StringIO(text, newline=None), layout.lines_before, None)
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
    spellings: dict[str, str] = {}
    line = layout.lines_before + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells) and cells != layout.heading:
                row = _row(line, cells, layout)
                _check_spelling(row.label, spellings)
                yield row
            line = layout.lines_before + reader.line_num + 1
    except (csv.Error, ValueError) as problem:
        raise InvalidInputError(f"Line {line}: {problem}", code="invalid_labels") from None


def _layout(text: str) -> _Layout:
    """Find the header below any title, and with it the delimiter."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), _MOST_TITLE_LINES)):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True))
            columns = _columns(cells)
            if "file" in columns and len(columns) > 1:
                return _Layout(delimiter, columns, cells, number + 1)
            if number == 0 and len(cells) == 2 and looks_like_image(cells[0].strip()):
                return _Layout(delimiter, {"file": 0, "label": 1}, ["file", "label"], 0)
    raise NotLabelsError(
        "It has no header row with `file` and one of `label`, `group`, `split` or "
        f"`{'`, `'.join(_EYE_COLUMNS)}`."
    )


def _columns(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"\(.*?\)|[\W_]", "", normalize("NFKD", cell).casefold()) for cell in cells]
    found = {
        field: heading
        for field, headings in _HEADINGS.items()
        if (heading := next((h for h in headings.split() if h in names), None))
    }
    twice = [heading for heading in found.values() if names.count(heading) > 1]
    if twice and "file" in found and len(found) > 1:
        message = f"Two columns are called `{twice[0]}`. Rename or remove one."
        raise InvalidInputError(message, code="invalid_labels")
    return {field: names.index(heading) for field, heading in found.items()}


def _row(line: int, cells: list[str], layout: _Layout) -> Row:
    if any(cell.strip() for cell in cells[len(layout.heading) :]):
        raise ValueError(
            f"there are more cells than headings. Put quotes around a value that has "
            f"{layout.delimiter!r} in it."
        )
    cell = {name: cells[at].strip() for name, at in layout.columns.items() if at < len(cells)}
    if any("\n" in value and layout.delimiter in value for value in cell.values()):
        raise ValueError("a quote is opened and not closed.")
    return Row(
        line,
        clean_path(cell.get("file", "")),
        clean_label(cell.get("label", "")),
        clean_label(cell.get("group", "")),
        _split(cell.get("split", "")),
        _eyes([cell.get(name, "") for name in _EYE_COLUMNS]),
    )


def _split(text: str) -> str | None:
    if (split := split_named(text.rstrip("."))) or text.casefold() in _BLANKS:
        return split
    raise ValueError(f"the split is {text!r}. Write train, validation or test.")


def _eyes(texts: list[str]) -> Eyes | None:
    if all(text.casefold() in _BLANKS for text in texts):
        return None
    x1, y1, x2, y2 = map(_coordinate, _EYE_COLUMNS, texts)
    if (x1, y1) == (x2, y2):
        raise ValueError("both eyes are at one point.")
    # Some sets name the eyes from the subject's side, and some from the viewer's.
    return (x1, y1, x2, y2) if x1 <= x2 else (x2, y2, x1, y1)


def _coordinate(column: str, text: str) -> float:
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise ValueError(f"{column} is {text!r}, which can be read two ways. Leave out the comma.")
    try:
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    except ValueError:
        pass
    raise ValueError(f"{column} is {text!r}. Give all four eye coordinates, as plain numbers.")


def _check_spelling(label: str | None, spellings: dict[str, str]) -> None:
    """ "Oak" and "oak" are likely one class typed twice; "A" and "a" are likely two."""
    if label and len(label) > 1 and (first := spellings.setdefault(label.lower(), label)) != label:
        raise ValueError(
            f"the labels {first!r} and {label!r} differ only in letter case. "
            "Spell them alike, or rename one."
        )
