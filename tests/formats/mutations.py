"""Seeded damage that gets past checksums and syntax, to the code behind them."""

import copy
import io
import json
import zipfile
import zlib

from tests.formats.files import zipped

_EXTREMES = [0, 1, 2, 3, 127, 128, 255, 256, 1000, 32767, 32768, 65535, 2**24, 2**31 - 1, 2**32 - 1]
_ODD_VALUES = [
    *(None, True, "", "\ud800", "\0", "valid", [], {}, [[]], [0, 0], [[0, 0, 2]], {"a": [0, 0]}),
    *(-1, 0, 1, 2, 3, 8, 17, 129, 1000, 10**6, 2**31, 2**63, -(2**63), 2**64, 10**400),
    *(0.5, 1e-320, 1e30, 1e308, float("nan"), float("inf")),
]


def damaged(data, rng):
    """A few edits, half of them near the start, where the headers are."""
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at = rng.randrange(max(1, min(len(data), rng.choice([300, len(data)]))))
        size, way = rng.choice([1, 1, 2, 4]), rng.randrange(10)
        if way < 4:
            number = rng.choice(_EXTREMES) % 256**size
            data[at : at + size] = number.to_bytes(size, rng.choice(["big", "little"]))
        elif way < 7:
            data[at : at + 1] = [byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]]
        elif way == 7:
            data[at : at + size] = rng.randbytes(size)
        elif way == 8:
            del data[at : at + rng.choice([size, 40, len(data)])]
        else:
            source = rng.randrange(len(data) + 1)
            data[at:at] = data[source : source + rng.randrange(1, 60)] * rng.choice([1, 1, 50])
    return _with_checksums(data) if data.startswith(b"\x89PNG") else bytes(data)


def _with_checksums(png):
    at = 8
    while (end := at + 8 + int.from_bytes(png[at : at + 4])) + 4 <= len(png):
        png[end : end + 4] = zlib.crc32(png[at + 4 : end]).to_bytes(4)
        at = end + 4
    return bytes(png)


def damaged_json(text, rng):
    """Mostly still JSON, with values replaced, removed or repeated."""
    if rng.random() < 0.2:
        return damaged(text, rng)
    document = json.loads(text)
    for _ in range(rng.choice([1, 1, 2])):
        value = document
        while value and isinstance(value, dict | list):
            parent, key = value, rng.choice(list(value) if isinstance(value, dict) else [0, -1])
            value = parent[key] if rng.random() < 0.85 else None
        way = rng.randrange(8)
        if way == 0:
            del parent[key]
        elif way == 1 and isinstance(parent, list):
            parent.append(parent[key])
        else:
            parent[key] = copy.deepcopy(rng.choice(_ODD_VALUES))
    return json.dumps(document).encode()


def damaged_zip(data, rng):
    """Mostly still an archive, with one member damaged."""
    if rng.random() < 0.2:
        return damaged(data, rng)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = rng.choice([next(iter(members)), rng.choice(list(members))])
    members[name] = (damaged_json if name.endswith(".json") else damaged)(members[name], rng)
    return zipped(members, zipfile.ZIP_STORED)
