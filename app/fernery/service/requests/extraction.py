"""The histograms of a whole dataset. A part is a run of its items.

The parts are the stored result: each file is written from them while it is being downloaded.
"""

import io
import math
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from fernery.engine.arrays import Array
from fernery.engine.threads import thread_map
from fernery.errors import InvalidInputError
from fernery.formats.outputs import csv_header, csv_row
from fernery.images.npy import read_array, write_array
from fernery.learning.classify.spec import PoolingOptions
from fernery.learning.descriptor import Descriptor
from fernery.learning.pooling import Pooling, pooling_of
from fernery.learning.progress import Progress
from fernery.service.inputs import Inputs
from fernery.service.records import ExtractionResult
from fernery.service.requests.base import JobRequest, Parts, Plan
from fernery.service.snapshots import Snapshot
from fernery.store.tables import Json

_VALUE_BYTES = 4
_PART_BYTES = 16 << 20
_PART_PIXELS = 16 << 20
_TRIAL_PIXELS = 1 << 20
_SECONDS_A_PIXEL = 5e-9


class ExtractionRequest(JobRequest, PoolingOptions):
    kind = "extraction"
    files = ("features.npz", "features.csv")

    dataset: str
    descriptor: str

    def plan(self, inputs: Inputs) -> Plan:
        data, descriptor = inputs.dataset(self.dataset), inputs.descriptor(self.descriptor)
        sizes = {(shape[0], shape[1]) for shape in data.index.shapes}
        if self.cell and len({descriptor.length(self._pooling, size) for size in sizes}) > 1:
            raise InvalidInputError(
                "With `cell`, images of different sizes give histograms of different lengths, "
                "which fit no one table. Use `grid`."
            )
        if self._length(inputs) * _VALUE_BYTES <= _PART_BYTES:
            for side in (0, 1):  # if any image is too small, one of these is
                row = min(range(len(data)), key=lambda row: data.index.shapes[row][side])
                if math.prod(data.index.shapes[row]) <= _TRIAL_PIXELS:
                    self._histogram(data, descriptor, row)
        pixels = sum(shape[0] * shape[1] for shape in data.index.shapes)
        return Plan(
            parts=math.ceil(len(data) / self._items_a_part(inputs)),
            cost=pixels * (1 + len(descriptor.members) / 4) * _SECONDS_A_PIXEL,
            output_bytes=len(data) * self._length(inputs) * _VALUE_BYTES,
        )

    def run_part(self, inputs: Inputs, part: int, progress: Progress) -> bytes:
        data, descriptor = inputs.dataset(self.dataset), inputs.descriptor(self.descriptor)
        step = self._items_a_part(inputs)
        rows = range(len(data))[part * step : (part + 1) * step]

        def histogram(row: int) -> Array:
            progress((row - rows.start) / len(rows), "encoding")
            return self._histogram(data, descriptor, row)

        named = [(data.index.names[row], data.index.labels[row] or "") for row in rows]
        return orjson.dumps(named) + b"\n" + write_array(np.stack(thread_map(histogram, rows)))

    def finish(self, inputs: Inputs, parts: Parts, job_id: str) -> ExtractionResult:
        data, descriptor = inputs.dataset(self.dataset), inputs.descriptor(self.descriptor)
        npz, csv = (f"/v1/jobs/{job_id}/files/{name}" for name in self.files)
        layout = descriptor.layout(self._pooling, _first_size(inputs, self.dataset))
        length = self._length(inputs)
        return ExtractionResult(images=len(data), length=length, layout=layout, npz=npz, csv=csv)

    def write_file(self, name: str, parts: Parts, result: Json) -> Iterator[bytes]:
        write = _write_csv if name.endswith(".csv") else _write_npz
        return write(map(_unpack, parts()), ExtractionResult(**result))

    @property
    def _pooling(self) -> Pooling:
        return pooling_of(**self.pooling_given)

    def _histogram(self, data: Snapshot, descriptor: Descriptor, row: int) -> Array:
        try:
            return descriptor.pool(data.load(row, descriptor.color), self._pooling)
        except InvalidInputError as error:
            raise type(error)(f"{data.index.names[row]}: {error}", code=error.code) from None

    def _length(self, inputs: Inputs) -> int:
        return inputs.descriptor(self.descriptor).length(
            self._pooling, _first_size(inputs, self.dataset)
        )

    def _items_a_part(self, inputs: Inputs) -> int:
        by_output = _PART_BYTES // (self._length(inputs) * _VALUE_BYTES)
        by_work = _PART_PIXELS // math.prod(_first_size(inputs, self.dataset))
        return max(1, min(by_output, by_work))


def _first_size(inputs: Inputs, dataset: str) -> tuple[int, int]:
    height, width, *_ = inputs.dataset(dataset).index.shapes[0]
    return height, width


_Chunk = tuple[list[tuple[str, str]], Array]
"""Each item's file and label, and a row for each."""


def _unpack(part: bytes) -> _Chunk:
    named, _, rows = part.partition(b"\n")
    return orjson.loads(named), read_array(rows)


def _write_csv(chunks: Iterator[_Chunk], result: ExtractionResult) -> Iterator[bytes]:
    yield csv_header(["file", "label"], result.length)
    for named, rows in chunks:
        yield b"".join(map(csv_row, named, rows))


class _Outlet(io.RawIOBase):
    """A file that cannot seek, so that zipfile writes an archive from front to back."""

    def __init__(self) -> None:
        self._written: list[bytes] = []

    def write(self, data: Any) -> int:
        self._written.append(bytes(data))
        return len(self._written[-1])

    def drain(self) -> bytes:
        written, self._written = self._written, []
        return b"".join(written)


def _write_npz(chunks: Iterator[_Chunk], result: ExtractionResult) -> Iterator[bytes]:
    outlet = _Outlet()
    items: list[tuple[str, str]] = []
    with zipfile.ZipFile(outlet, "w") as archive:
        with archive.open("histograms.npy", "w", force_zip64=True) as member:
            for named, rows in chunks:
                if not items:
                    header = np.lib.format.header_data_from_array_1_0(rows)
                    header["shape"] = (result.images, result.length)
                    np.lib.format.write_array_header_1_0(member, header)
                items += named
                member.write(rows.tobytes())
                yield outlet.drain()
        for name, column in zip(("files", "labels"), zip(*items, strict=True), strict=True):
            archive.writestr(f"{name}.npy", write_array(np.array(column)))
    yield outlet.drain()
