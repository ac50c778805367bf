"""JSON whose long lists are read and written a piece at a time.

As Python objects a model's lists take thirty times the room of their text, and as arrays a third
of it. So each piece is checked and packed before the next is parsed.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
from pydantic import GetPydanticSchema, ValidationError, ValidatorFunctionWrapHandler
from pydantic_core import core_schema, from_json

from fernery.engine.arrays import Array
from fernery.engine.jit import kernel

Layout = dict[str, "Layout"] | list["Layout"] | None
"""Where the long lists are: `{"a": [None]}` is an object whose `a` is one, of plain items."""

_WHOLE_BYTES = 1 << 17
"""A text of this size is parsed at once."""
_PIECE_BYTES, _PIECE_VALUES = 1 << 12, 1 << 10
"""The objects of larger pieces would live long enough to set off full garbage collections."""
_MOST_FIELDS = 256
_MOST_VALUES, _MOST_ITEM_VALUES = 1 << 22, 1 << 19
"""What is parsed at once: the plain fields of one object, and one item of a long list."""
_QUOTE, _BACKSLASH, _COMMA, _COLON, _OPEN, _CLOSE = b'"\\,:{}'
_EITHER_BRACKET = 0x20  # the bit in which square brackets differ from curly ones
_SPACE = 0x20


def parse(text: bytes, layout: Layout) -> Any:
    """Plain values, but for the long lists, which only a `packed` field can read."""
    return _parse(text, 0, len(text), layout, _MOST_VALUES)


def _parse(text: bytes, start: int, stop: int, layout: Layout, most_values: int) -> Any:
    if stop - start > _WHOLE_BYTES:
        if layout is not None:
            is_list = isinstance(layout, list)
            marks = _marks(np.frombuffer(text, np.uint8), start, stop, is_list).tolist()
            ends = bytes([text[marks[0]], text[marks[-1]]]) if marks else b""
            if isinstance(layout, list) and ends == b"[]":
                return _LongList(text, marks, layout[0])
            if isinstance(layout, dict) and ends == b"{}" and len(marks) > 2:
                return _fields(text, marks, layout)
        if _count_values(text, start, stop) > most_values:
            raise ValueError(
                f"the JSON from byte {start:,} on is malformed, or far too long: "
                f"the limit there is {most_values:,} values"
            )
    try:
        return from_json(text[start:stop])
    except ValueError as fault:
        where = f", counting from byte {start:,}" if start else ""
        raise ValueError(f"Invalid JSON: {fault}{where}") from None


def _count_values(text: bytes, start: int, stop: int) -> int:
    return sum(text.count(mark, start, stop) for mark in b",[{")


def _fields(text: bytes, marks: list[int], layout: dict[str, Layout]) -> dict[str, Any]:
    fields, spare = {}, _MOST_VALUES
    if bytes(text[mark] for mark in marks[1:-1]) != (b":," * (len(marks) // 2))[:-1]:
        raise ValueError(f"Invalid JSON: the object at byte {marks[0]:,} is malformed")
    for before, colon, after in zip(marks[::2], marks[1::2], marks[2::2], strict=False):
        name = _parse(text, before + 1, colon, None, spare)
        if not isinstance(name, str):
            raise ValueError(f"Invalid JSON: the name at byte {before + 1:,} is not a string")
        fields[name] = _parse(text, colon + 1, after, layout.get(name), spare)
        if name not in layout:
            spare -= _count_values(text, colon + 1, after)
    return fields


class _LongList:
    def __init__(self, text: bytes, marks: list[int], layout: Layout) -> None:
        self._text, self._marks, self._layout = text, marks, layout

    def pieces(self) -> Iterator[list[Any]]:
        for before, after in pairwise(self._marks):
            if after - before > 2 * _PIECE_BYTES:  # one item alone
                yield [_parse(self._text, before + 1, after, self._layout, _MOST_ITEM_VALUES)]
                continue
            try:
                items = from_json(b"[%b]" % self._text[before + 1 : after])
            except ValueError as fault:
                raise ValueError(f"Invalid JSON: {fault}, counting from byte {before:,}") from None
            if not items and len(self._marks) > 2:
                raise ValueError(f"Invalid JSON: an item is missing at byte {after:,}")
            yield items


@kernel
def _marks(text: Array, start: int, stop: int, is_list: bool) -> Array:
    """Where a container opens, is divided and closes; or nothing, if the text is not just one.

    An object is divided at each of its own colons and commas. A list is divided at commas, into
    pieces of about `_PIECE_BYTES`, and a longer item is a piece by itself.
    """
    most = 2 * (stop - start) // _PIECE_BYTES if is_list else 2 * _MOST_FIELDS
    marks = np.empty(most + 4, np.int64)
    count, depth, item, at = 0, 0, start, start
    while at < stop:
        byte = text[at]
        is_open, is_close = byte | _EITHER_BRACKET == _OPEN, byte | _EITHER_BRACKET == _CLOSE
        if depth == 0:
            if is_open and count == 0:
                marks[0], count, item = at, 1, at
            elif byte > _SPACE:
                return marks[:0]
        elif depth == 1 and (is_close or byte == _COMMA or (byte == _COLON and not is_list)):
            if count + 2 > len(marks):
                return marks[:0]
            if is_list and at - item > _PIECE_BYTES and marks[count - 1] < item:
                marks[count], count = item, count + 1
            if is_close or not is_list or at - marks[count - 1] > _PIECE_BYTES:
                marks[count], count = at, count + 1
            item = at
        elif byte == _QUOTE:
            at += 1
            while at < stop and text[at] != _QUOTE:
                at += 2 if text[at] == _BACKSLASH else 1
        depth += int(is_open) - int(is_close)
        at += 1
    return marks[: count if depth == 0 else 0]


def packed(items: Any, pack: Callable[[Iterator[Any]], Any]) -> GetPydanticSchema:
    """Marks a field that is written as the list type `items`, and kept as `pack` of its pieces."""

    def checked_pieces(value: Any, check: ValidatorFunctionWrapHandler) -> Iterator[Any]:
        passed = 0
        for piece in value.pieces() if isinstance(value, _LongList) else [value]:
            try:
                checked = check(piece)
            except ValidationError as error:
                if not passed:
                    raise
                raise ValueError(_first_fault(error, passed)) from None
            passed += len(piece)
            yield checked

    return GetPydanticSchema(
        lambda _, schema_of: core_schema.no_info_wrap_validator_function(
            lambda value, check: pack(checked_pieces(value, check)), schema_of(items)
        )
    )


def _first_fault(error: ValidationError, passed: int) -> str:
    """pydantic counts items from the start of a piece."""
    fault = error.errors()[0]
    index, *rest = fault["loc"] or (0,)
    place = ".".join(map(str, [passed + int(index), *rest]))
    return f"{place}: {fault['msg'].removeprefix('Value error, ')}"


def write(value: Any) -> Iterator[bytes]:
    """An iterator is written as a list. Each thing it gives is an object, or a list of items."""
    if isinstance(value, Iterator):
        yield b"["
        for index, piece in enumerate(value):
            yield b"," if index else b""
            yield from write(piece) if isinstance(piece, dict) else [orjson.dumps(piece)[1:-1]]
        yield b"]"
    elif _holds_iterator(value):
        for index, (name, field) in enumerate(value.items()):
            yield b'%b"%b":' % (b"," if index else b"{", name.encode())
            yield from write(field)
        yield b"}"
    else:
        yield orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)


def _holds_iterator(value: Any) -> bool:
    return isinstance(value, dict) and any(
        isinstance(field, Iterator) or _holds_iterator(field) for field in value.values()
    )


def piece_slices(array: Array) -> list[slice]:
    """How to divide an array's rows for `write`."""
    step = max(1, _PIECE_VALUES * len(array) // array.size)
    return [slice(start, start + step) for start in range(0, len(array), step)]


def array_pieces(array: Array) -> Iterator[Any]:
    return (array[rows].tolist() for rows in piece_slices(array))


def pack_array(dtype: type[np.generic], most_rows: int, pieces: Iterator[Any]) -> Array:
    """For `packed`: one array from a list of numbers, or of rows of one length."""
    data, rows, shape = bytearray(), 0, None
    for piece in pieces:
        lengths = {len(row) for row in piece if isinstance(row, list)} | set(shape or ())
        if len(lengths) > 1:
            raise ValueError(f"its rows differ, with {min(lengths)} to {max(lengths)} values")
        if (rows := rows + len(piece)) > most_rows:
            raise ValueError(f"List should have at most {most_rows} items")
        array = np.array(piece, dtype)
        data += array.tobytes()
        shape = array.shape[1:]
    return np.frombuffer(data, dtype).reshape(rows, *shape or ())
