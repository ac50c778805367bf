"""The tables and figures of Ylioinas, Kannala, Hadid and Pietikäinen (2014).

python -m benchmarks.paper_trees FOLDER kth-tips ages
python -m benchmarks.paper_trees FOLDER curet kth-tips2a images-of-groups --repeats 50

FOLDER holds <set>.zip, or <set>-train.zip and <set>-test.zip, laid out as for an upload.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from skimage import data

import fernery
from benchmarks.harness import table
from fernery.formats.datasets import read_dataset
from fernery.formats.uploads import Upload
from fernery.images.files import decode
from fernery.learning import evaluation
from fernery.learning.evaluation.results import DescriptorResult
from fernery.learning.examples import Examples
from fernery.learning.training import parse_spec
from fernery.limits import Limits
from models.remake import PHOTOGRAPHS

DEPTHS = range(5, 11)
PROTOCOLS: dict[str, dict[str, Any]] = {
    "curet": {"name": "random", "learn": 23, "train": 23},
    "kth-tips2a": {"name": "groups", "learn": 0.085},
    "images-of-groups": {"name": "drawn", "learn": 100, "test": 100},
    "kth-tips": {"name": "random"},
    "ages": {"name": "drawn"},
}
FAMILIES = {"center": "LBP-like", "pair": "BRIEF-like"}
SUPERVISIONS = {"random": "random", "natural": "entropy", "unsupervised": "entropy"}
SUPERVISIONS["supervised"] = "gain"


def read_examples(folder: Path, name: str) -> Examples:
    """With the groups, splits and eyes that an upload would give."""
    items, splits = [], []
    for split in (None, "train", "test"):
        path = folder / (f"{name}-{split}.zip" if split else f"{name}.zip")
        if path.exists():
            with path.open("rb") as file:
                found = read_dataset([Upload(path.name, file)], bytes, Limits()).items
            items += found
            splits += [split or item.split for item in found]
    if not items:
        raise SystemExit(f"{folder} has neither {name}.zip nor {name}-train.zip")
    return Examples.from_arrays(
        [decode(item.stored, frame=item.frame) for item in items],
        [item.label for item in items],
        groups=[item.group for item in items],
        eyes=[item.eyes for item in items],
        splits=splits,
        known_keys=[item.key for item in items],
    )


def contenders(supports: list[int]) -> Iterator[tuple[str, evaluation.Contender]]:
    """In the order of the tables: four LBPs, then rows of one entry a depth."""
    for points, mapping in product((8, 10), ("none", "u2")):
        name = f"LBP({points},2)" + (" uniform" if mapping == "u2" else "")
        yield name, parse_spec({"kind": "lbp", "points": points, "mapping": mapping})
    for depth in DEPTHS:
        yield f"LQP, {2**depth}", parse_spec({"kind": "lqp", "words": 2**depth})
    photographs = [getattr(data, name)() for name in PHOTOGRAPHS]
    for tests, side, supervision, depth in product(FAMILIES, supports, SUPERVISIONS, DEPTHS):
        spec = {"tests": tests, "support": side, "depth": depth}
        spec["objective"] = SUPERVISIONS[supervision]
        tree = fernery.train(photographs, **spec) if supervision == "natural" else parse_spec(spec)
        yield f"{supervision} {FAMILIES[tests]} {side}x{side}, {2**depth}", tree


def percent(entry: DescriptorResult) -> str:
    mean, std = 100 * entry.accuracy.mean, 100 * entry.accuracy.std
    return f"{mean:.1f} ± {std:.1f}" if std else f"{mean:.1f}"


def tables(result: evaluation.EvaluationResult) -> str:
    lbps, others = result.descriptors[:4], result.descriptors[4:]
    rows = [others[start : start + len(DEPTHS)] for start in range(0, len(others), len(DEPTHS))]
    by_codes = table(
        ["Codes", *(str(2**depth) for depth in DEPTHS)],
        ([row[0].name.split(",")[0], *map(percent, row)] for row in rows),
    )
    return table([entry.name for entry in lbps], [list(map(percent, lbps))]) + f"\n\n{by_codes}\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="+", choices=PROTOCOLS)
    parser.add_argument("--repeats", type=int, default=5, help="the paper uses 50")
    parser.add_argument("--supports", type=int, nargs="+", default=[5, 7])
    parser.add_argument("--plots", type=Path, help="a folder for the figures")
    arguments = parser.parse_args()
    stored = dict(contenders(arguments.supports))
    for name in arguments.sets:
        options = {"protocol": PROTOCOLS[name], "repeats": arguments.repeats, "norm": "l1"}
        spec = evaluation.EvaluationSpec(descriptors=list(stored), **options)
        examples = read_examples(arguments.folder, name)
        result = evaluation.Comparison(spec, examples, None, stored).run()
        print(f"## {name}\n\n{tables(result)}", flush=True)
        if arguments.plots:
            (arguments.plots / f"{name}-depth.png").write_bytes(evaluation.plot(result, "depth"))
