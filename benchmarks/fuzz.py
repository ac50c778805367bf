"""Seeded mutations of valid files, through every decoder and every parser of ours.

A case must give a result or one of our own refusals. Cases run in a child process with limits on
memory and time, so a crash, a hang or a large allocation is reported with the case's number.
"""

import argparse
import faulthandler
import io
import logging
import multiprocessing
import random
import resource
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

import fernery
from benchmarks.harness import table
from fernery.api.forms import FormReader
from fernery.errors import FerneryError, InvalidInputError
from fernery.images.files import decode, warm_decoding
from tests.formats.files import noise
from tests.formats.mutations import damaged, damaged_json, damaged_zip
from tests.formats.specimens import EVERY_KIND, RARE_KINDS

MAX_PIXELS = 1 << 20
CASE_SECONDS = 60
CASE_BYTES = 200 << 20
"""How far one case may raise the process's peak memory."""
SPARE_ADDRESS_SPACE = 3 << 30

IMAGE = noise(40, 48, 3)
FORM = b"".join(
    b"--b\r\nContent-Disposition: form-data; %b\r\n\r\n%b\r\n" % part
    for part in [
        (b'name="grid"', b"2x2"),
        (b'name="files"; filename="a\\"b.png"\r\nContent-Type: image/png', b"pixels\r\n--"),
        (b"name=mask; filename*=UTF-8''%C3%A9.png", b"more"),
    ]
)


def read_image(data: bytes) -> None:
    """Whatever decodes in colour must decode in grey too."""
    for frame in range(3):
        try:
            colour = decode(data, color=True, frame=frame, max_pixels=MAX_PIXELS)
        except InvalidInputError:
            if frame:
                return
            with suppress(InvalidInputError):
                decode(data, frame=0, max_pixels=MAX_PIXELS)
            raise
        try:
            grey = decode(data, frame=frame, max_pixels=MAX_PIXELS)
        except InvalidInputError as failure:
            raise AssertionError(f"only in colour: {failure}") from failure
        assert grey.shape == colour.shape[:2] and 0 < grey.size <= MAX_PIXELS, colour.shape
        assert np.isfinite(grey).all(), "grey is not finite"


def read_form(data: bytes) -> None:
    form = FormReader("multipart/form-data; boundary=b", io.BytesIO(), lambda *_: None)
    for start in range(0, len(data), 37):
        form.write(data[start : start + 37])
    form.check_ended()


def use_descriptor(data: bytes) -> None:
    """Whatever is accepted must run, and must export to a file that is accepted."""
    descriptor = fernery.Descriptor.from_json(data)
    try:
        again = fernery.Descriptor.from_json(descriptor.to_json())
    except InvalidInputError as failure:
        raise AssertionError(f"its export is refused: {failure}") from failure
    for index, member in enumerate(descriptor.members):
        codes = descriptor.codes(IMAGE, index)
        assert codes.max() < member.bins and np.array_equal(codes, again.codes(IMAGE, index))


def use_classifier(data: bytes) -> None:
    classifier = fernery.Classifier.from_bytes(data)
    scores = classifier.predict_one(IMAGE).scores
    assert np.isfinite(list(scores.values())).all(), scores
    assert fernery.Classifier.from_bytes(classifier.to_bytes()).predict_one(IMAGE).scores == scores
    assert np.isfinite(classifier.evidence(IMAGE).map).all()


def images() -> dict[str, bytes]:
    warm_decoding()
    return EVERY_KIND | RARE_KINDS


def descriptors() -> dict[str, bytes]:
    examples = [noise(40, 48, 3, seed=seed) for seed in range(4)]
    specs: dict[str, dict[str, Any]] = {
        "forest": {"depth": 2, "scales": [1, 2], "thresholds": True, "color": True, "patches": 99},
        "lbp": {"kind": "lbp", "mapping": "u2"},
        "quantizer": {"kind": "quantizer", "leaves": 4},
    }
    made = {name: fernery.train(examples, list("abab"), **spec) for name, spec in specs.items()}
    return {name: descriptor.to_json() for name, descriptor in made.items()}


def classifiers() -> dict[str, bytes]:
    examples, labels = [noise(24, 24, seed=seed) for seed in range(6)], list("ababab")
    return {
        method: fernery.fit_classifier(
            examples, labels, descriptor="lbp-8-1-riu2", method=method
        ).to_bytes()
        for method in ("ridge", "nn-chi2")
    }


class Target(NamedTuple):
    files: Callable[[], dict[str, bytes]]
    mutate: Callable[[bytes, random.Random], bytes]
    use: Callable[[bytes], None]


TARGETS = {
    "images": Target(images, damaged, read_image),
    "forms": Target(lambda: {"form": FORM + b"--b--\r\n"}, damaged, read_form),
    "descriptors": Target(descriptors, damaged_json, use_descriptor),
    "classifiers": Target(classifiers, damaged_zip, use_classifier),
}


@cache
def valid_files(target: str, only: str) -> list[tuple[str, bytes]]:
    return [file for file in TARGETS[target].files().items() if file[0].startswith(only)]


def case(target: str, number: int, only: str = "") -> tuple[str, bytes]:
    """The name of the valid file, and its mutation."""
    files = valid_files(target, only)
    name, data = files[number % len(files)]
    return name, TARGETS[target].mutate(data, random.Random(number))


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def _run_cases(target: str, numbers: range, only: str, pipe: Any) -> None:
    logging.disable()
    warnings.simplefilter("ignore")
    for _, data in valid_files(target, only):  # compiles, and shows that the files are valid
        with suppress(FerneryError):
            TARGETS[target].use(data)
    limit = psutil.Process().memory_info().vms + SPARE_ADDRESS_SPACE
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    for number in numbers:
        (name, data), before = case(target, number, only), _peak()
        faulthandler.dump_traceback_later(CASE_SECONDS, exit=True)
        pipe.send((number, name, None))
        try:
            TARGETS[target].use(data)
            outcome = "read"
        except FerneryError as refusal:
            outcome = "contained" if "decoder crashed" in str(refusal) else "refused"
        except Exception as failure:
            outcome = repr(failure)[:200]
        if _peak() > before + CASE_BYTES:
            outcome = f"took {(_peak() - before) >> 20} MiB"
        pipe.send((number, name, outcome))
        if outcome.startswith("took"):
            return  # a new process has a new peak


def fuzz(target: str, numbers: range, only: str = "") -> tuple[Counter[str], list[str]]:
    """How many cases were read, refused, and contained in a decoder's child; and the faults."""
    context = multiprocessing.get_context("spawn")
    counts, faults = Counter[str](), []
    while numbers:
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=_run_cases, args=(target, numbers, only, theirs))
        child.start()
        theirs.close()
        outcomes = {}
        with ours, suppress(EOFError):
            while True:
                number, name, outcome = ours.recv()
                outcomes[number] = name, outcome
        child.join()
        assert outcomes, "the child ended before its first case"
        for number, (name, outcome) in outcomes.items():
            if outcome in ("read", "refused", "contained"):
                counts[outcome] += 1
            else:
                fault = outcome or f"ended the process with status {child.exitcode}"
                faults.append(f"{target} {number} ({name}): {fault}")
        numbers = range(max(outcomes) + 1, numbers.stop)
    return counts, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"some of: {', '.join(TARGETS)}")
    parser.add_argument("--cases", type=int, default=20_000, help="for each target")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--only", default="", help="the files whose names start so, such as tiff")
    parser.add_argument("--save", type=Path, help="write the first case to this file, and stop")
    options = parser.parse_args()
    if options.save:
        options.save.write_bytes(case(options.targets[0], options.first, options.only)[1])
        return
    rows, all_faults = [], []
    for target in options.targets or TARGETS:
        numbers = range(options.first, options.first + options.cases)
        counts, faults = fuzz(target, numbers, options.only)
        rows.append([target, counts["read"], counts["refused"], counts["contained"], len(faults)])
        all_faults += faults
    print(table(["Input", "Read", "Refused", "Ended a decoder's child", "Faults"], rows))
    sys.exit("\n".join(all_faults) or None)


if __name__ == "__main__":
    main()
