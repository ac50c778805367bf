"""Routines for growing: take any 64 patches, and answer many tests for all of them."""

from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from fernery.engine.simd.ir import I32, I64, Value, Writer, vector
from fernery.engine.simd.questions import WORD, Linear, Margin, Question
from fernery.engine.simd.routines import Arguments

BATCH = 64
SQUARE = 16
"""Pixels are moved 16 at a time, so a patch array needs this many spare ones at its end."""


@dataclass(frozen=True)
class Gather:
    """Transpose the patches whose indices are in `program` into one row for each of their pixels.

    `columns` is the number of pixels in a patch. Four rounds of interleaving transpose a 16x16
    square, and four squares go side by side.
    """

    pixel_bytes: int

    def emit(self, w: Writer, args: Arguments) -> None:
        piece = vector(ir.IntType(8 * self.pixel_bytes), SQUARE)

        def place(patch: int, pixel: Value) -> Value:
            index = w.zext(w.read(I32, args.program, patch * WORD), I64)
            return w.at(args.source, w.add(w.mul(index, args.columns), pixel), self.pixel_bytes)

        with w.loop(0, args.columns, SQUARE) as start:
            pieces = [w.read(piece, place(patch, start)) for patch in range(BATCH)]
            rows = [w.join(pieces[i::SQUARE]) for i in range(SQUARE)]
            for _ in range(4):
                pairs = zip(rows[: SQUARE // 2], rows[SQUARE // 2 :], strict=True)
                rows = [w.shuffle(a, b, _interleave(half)) for a, b in pairs for half in (0, 1)]
            for i, row in enumerate(rows):
                w.write(row, w.at(args.target, w.add(start, I64(i)), BATCH * self.pixel_bytes))
        for patch in range(BATCH, 2 * BATCH):  # the next batch loads while this one is scored
            w.prefetch(place(patch, I64(0)))
            w.prefetch(place(patch, w.sub(args.columns, I64(1))))


def _interleave(half: int) -> list[int]:
    """Alternate the lanes of two vectors, from one half of each of their squares."""
    lane = np.arange(BATCH)
    within = lane % SQUARE
    return list((lane - within + half * SQUARE // 2 + within // 2 + lane % 2 * BATCH).tolist())


@dataclass(frozen=True)
class Answer:
    """One 64-bit word of answers for each of `rows` records of `columns` words."""

    question: Question

    def emit(self, w: Writer, args: Arguments) -> None:
        record_bytes = self.question.record_bytes(w, args.columns)
        with w.loop(0, args.rows) as test:
            record = w.at(args.program, w.mul(test, record_bytes))
            bits = self.question.ask(w, record, args.source, BATCH)
            w.write(w.bitcast(bits, I64), w.at(args.target, test, 8))


@dataclass(frozen=True)
class Calibrate:
    """Give each of `rows` records, as its threshold, the response of one patch of the batch."""

    question: Margin | Linear

    def emit(self, w: Writer, args: Arguments) -> None:
        record_bytes = self.question.record_bytes(w, args.columns)
        pixel_bytes = np.dtype(self.question.pixel).itemsize
        with w.loop(0, args.rows) as test:
            patch = w.at(args.source, w.urem(test, I64(BATCH)), pixel_bytes)
            self.question.calibrate(w, w.at(args.program, w.mul(test, record_bytes)), patch)
