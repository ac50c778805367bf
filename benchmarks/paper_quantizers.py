"""Table 2 of Krapac, Verbeek and Jurie (2011) on 15-Scenes, with their figures beside ours.

python -m benchmarks.paper_quantizers FOLDER              # holds scenes15-train.zip and -test.zip
python -m benchmarks.paper_quantizers FOLDER --screening  # what screening costs, on a small case
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import fernery
from benchmarks.harness import duration, table
from benchmarks.image_sets import read_set
from fernery.learning.evaluation.results import DescriptorResult, Spread

PAPER = {
    ("kmeans", 10, 10): (59.7, 57.3),
    ("patch", 10, 10): (79.0, 70.0),
    ("image", 10, 10): (80.0, 78.9),
    ("kmeans", 10, 100): (73.7, 79.2),
    ("patch", 10, 100): (83.9, 84.2),
    ("image", 10, 100): (83.6, 85.6),
    ("kmeans", 1, 1000): (80.5, 84.0),
}
SEARCHES = {
    "Ranker on all 100, as in the paper": {"shortlist": 100},
    "Screen, then ranker on 3 (default)": {},
    "Screen alone": {"shortlist": 1},
    "Random splits": {"candidates": 1},
}
FIGURES = ["Accuracy", "mAP", "Learning"]


def figures(result: DescriptorResult) -> list[str]:
    def percent(spread: Spread) -> str:
        return f"{100 * spread.mean:.1f}" + (f" ± {100 * spread.std:.1f}" if spread.std else "")

    scores = map(percent, (result.accuracy, result.mean_average_precision))
    return [*scores, duration(result.learn_seconds)]


def table_2(folder: Path, repeats: int) -> Iterator[list[object]]:
    train, test = (read_set(folder / f"scenes15-{part}.zip") for part in ("train", "test"))
    specs = [
        {"kind": "quantizer", "method": method, "trees": trees, "leaves": leaves}
        for method, trees, leaves in PAPER
    ]
    results = fernery.evaluate(*train, specs, test=test, method="ridge", repeats=repeats)
    for (row, paper), result in zip(PAPER.items(), results.descriptors, strict=True):
        yield [*row, result.length, *paper, *figures(result)]


def screening(folder: Path) -> Iterator[list[object]]:
    """By cross-validation in the training images, with so few trees that each split matters."""
    specs = [{"kind": "quantizer", "trees": 1, "leaves": 10} | s for s in SEARCHES.values()]
    train = read_set(folder / "scenes15-train.zip")
    results = fernery.evaluate(*train, specs, method="ridge", protocol={"name": "kfold", "k": 3})
    for search, result in zip(SEARCHES, results.descriptors, strict=True):
        yield [search, *figures(result)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=1, help="seeds for each row of Table 2")
    parser.add_argument("--screening", action="store_true")
    arguments = parser.parse_args()
    if arguments.screening:
        print(table(["Search", *FIGURES], screening(arguments.folder)))
    else:
        header = ["Method", "K", "L", "Length", "Paper's accuracy", "Paper's mAP", *FIGURES]
        print(table(header, table_2(arguments.folder, arguments.repeats)))
