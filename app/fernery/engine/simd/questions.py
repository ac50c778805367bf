"""Binary tests as records of 32-bit words, and the code that answers one for many pixels.

Growing and encoding both ask through here, so a tree routes a patch in use as it did in training.
Each family is the cheapest exact way for the tests and the pixel type that it accepts.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fernery.engine.arrays import Array
from fernery.engine.binary_tests import BinaryTests
from fernery.engine.simd.ir import I32, I64, Value, Writer, type_of, vector

WORD = 4


def _word(w: Writer, record: Value, index: int) -> Value:
    return w.read(I32, record, index * WORD)


@dataclass(frozen=True)
class Sign:
    """a >= b. Record: the offsets of a and b."""

    pixel: str

    def records(self, tests: BinaryTests, offsets: Array) -> Array:
        return offsets.astype(np.int32)

    def record_bytes(self, w: Writer, width: Value) -> Value:
        return I64(2 * WORD)

    def operands(self, w: Writer, record: Value, pixels: Value, lanes: int) -> list[Value]:
        kind = vector(type_of(np.dtype(self.pixel)), lanes)
        return [w.read(kind, pixels, _word(w, record, index)) for index in (0, 1)]

    def ask(self, w: Writer, record: Value, pixels: Value, lanes: int) -> Value:
        return _at_least(w, np.dtype(self.pixel), *self.operands(w, record, pixels, lanes))


@dataclass(frozen=True)
class Margin(Sign):
    """a - b >= t on small unsigned pixels, in their own width. Record: a, b, least, most.

    With differences that stop at zero, a - b must reach `least` and b - a stay within `most`.
    """

    def records(self, tests: BinaryTests, offsets: Array) -> Array:
        top = np.iinfo(self.pixel).max
        bounds = np.ceil(tests.thresholds)
        never = bounds > top  # does not fit a pixel, so ask whether a - a >= top
        a, b = offsets[:, 0], np.where(never, offsets[:, 0], offsets[:, 1])
        return np.stack([a, b, bounds.clip(0, top), (-bounds).clip(0, top)], 1).astype(np.int32)

    def record_bytes(self, w: Writer, width: Value) -> Value:
        return I64(4 * WORD)

    def ask(self, w: Writer, record: Value, pixels: Value, lanes: int) -> Value:
        if lanes == 1:  # a scalar has room for the plain difference, and saturating would branch
            a, b = (w.zext(operand, I32) for operand in self.operands(w, record, pixels, 1))
            threshold = w.sub(_word(w, record, 2), _word(w, record, 3))
            return w.icmp_signed(">=", w.sub(a, b), threshold)
        pixel = type_of(np.dtype(self.pixel))
        bounds = (w.splat(w.trunc(_word(w, record, index), pixel), lanes) for index in (2, 3))
        return within_margin(w, *self.operands(w, record, pixels, lanes), *bounds)

    def calibrate(self, w: Writer, record: Value, pixels: Value) -> None:
        """Set the record's threshold to the response of one patch."""
        a, b = self.operands(w, record, pixels, 1)
        w.write(w.zext(w.minus_or_zero(a, b), I32), record, 2 * WORD)
        w.write(w.zext(w.minus_or_zero(b, a), I32), record, 3 * WORD)

    def thresholds(self, records: Array) -> Array:
        return (records[:, 2] - records[:, 3]).astype(np.float64)


def within_margin(w: Writer, *operands: Value) -> Value:
    a, b, least, most = operands
    return w.and_(
        w.icmp_unsigned(">=", w.minus_or_zero(a, b), least),
        w.icmp_unsigned("<=", w.minus_or_zero(b, a), most),
    )


@dataclass(frozen=True)
class Linear:
    """Any test. Record: the threshold (two words), the tap count, then offsets and weights.

    In floating point, taps are taken as differences from the first, which carries the sum of the
    weights, so that a flat patch gives exactly zero.
    """

    pixel: str
    total: str
    """The type of the sum: an integer that cannot overflow, or float64."""
    taps: int | None = None
    """Where every test has this few taps, the loop over them is unrolled."""

    def records(self, tests: BinaryTests, offsets: Array) -> Array:
        records = np.zeros((len(tests), 3 + 2 * offsets.shape[1]), np.int32)
        bounds = tests.thresholds
        if self.total != "float64":
            limit = _limit(self.total)
            bounds = np.ceil(bounds).clip(-limit, limit)
        records[:, :2] = bounds.astype(self.total)[:, None].view(np.int32)
        records[:, 2] = offsets.shape[1] - (tests.weights[:, ::-1] != 0).argmax(axis=1)
        records[:, 3::2], records[:, 4::2] = offsets, tests.weights
        if self.total == "float64":
            records[:, 4] = tests.weights.sum(axis=1)
        return records

    def record_bytes(self, w: Writer, width: Value) -> Value:
        return (
            I64((3 + 2 * self.taps) * WORD) if self.taps else w.mul(w.resize(width, I64), I64(WORD))
        )

    def ask(self, w: Writer, record: Value, pixels: Value, lanes: int) -> Value:
        total = np.dtype(self.total)
        bound = w.splat(w.read(type_of(total), record), lanes)
        return _at_least(w, total, self._response(w, record, pixels, lanes), bound)

    def calibrate(self, w: Writer, record: Value, pixels: Value) -> None:
        w.write(self._response(w, record, pixels, 1), record)

    def thresholds(self, records: Array) -> Array:
        return records[:, :2].copy().view(self.total)[:, 0].astype(np.float64)

    def _response(self, w: Writer, record: Value, pixels: Value, lanes: int) -> Value:
        pixel, total = np.dtype(self.pixel), np.dtype(self.total)
        exact = total.kind != "f"
        add, multiply = (w.add, w.mul) if exact else (w.fadd, w.fmul)

        def tap(pair: Value) -> tuple[Value, Value]:
            values = w.read(vector(type_of(pixel), lanes), pixels, _word(w, pair, 0))
            weight = _convert(w, _word(w, pair, 1), np.dtype(np.int32), total, 1)
            return _convert(w, values, pixel, total, lanes), w.splat(weight, lanes)

        pairs = w.at(record, 3 * WORD)
        first, weight = tap(pairs)
        response = w.variable(multiply(first, weight))
        with w.loop(1, self.taps or _word(w, record, 2)) as index:
            values, weight = tap(w.at(pairs, index, 2 * WORD))
            values = values if exact else w.fsub(values, first)
            w.store(add(w.load(response), multiply(values, weight)), response)
        return w.load(response)


Question = Sign | Linear


def question_for(tests: BinaryTests, pixel: np.dtype[Any]) -> Question:
    if tests.are_pairs and tests.are_signs:
        return Sign(pixel.name)
    return threshold_question_for(tests, pixel)


def threshold_question_for(tests: BinaryTests, pixel: np.dtype[Any]) -> Margin | Linear:
    """The family that could ask these tests with any thresholds."""
    if tests.are_pairs and pixel.name in ("uint8", "uint16"):
        return Margin(pixel.name)
    taps = (
        tests.weights.shape[1]
        if tests.weights.shape[1] <= 6 and tests.weights[:, -1].all()
        else None
    )
    if pixel.kind != "f":
        gains = tests.weights.clip(min=0).sum(axis=1), (-tests.weights).clip(min=0).sum(axis=1)
        reach = int(np.max(gains)) << 8 * pixel.itemsize
        for total in ("int32", "int64"):
            if reach < _limit(total) and pixel.itemsize < np.dtype(total).itemsize:
                return Linear(pixel.name, total, taps)
    return Linear(pixel.name, "float64", taps)


def _limit(total: str) -> int:
    """A bound on sums and thresholds that both the integer type and a float64 hold."""
    return min(np.iinfo(total).max, 2**62)


def _at_least(w: Writer, dtype: np.dtype[Any], a: Value, b: Value) -> Value:
    compare = {"u": w.icmp_unsigned, "i": w.icmp_signed, "f": w.fcmp_ordered}[dtype.kind]
    return compare(">=", a, b)


def _convert(w: Writer, value: Value, old: np.dtype[Any], new: np.dtype[Any], lanes: int) -> Value:
    casts = {"ui": w.zext, "ii": w.sext, "uf": w.uitofp, "if": w.sitofp, "ff": w.fpext}
    return casts[old.kind + new.kind](value, vector(type_of(new), lanes))
