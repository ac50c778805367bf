"""How well `familiarity` tells strangers from known images, with every second class left out.

python -m benchmarks.strangers FOLDER [SET ...]     # holds <set>-train.zip and <set>-test.zip
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import fernery
from benchmarks.harness import table
from benchmarks.image_sets import read_set

HEADER = ["Set", "AUROC", "Known images accepted", "Strangers accepted"]


def measure(folder: Path, name: str, first: int = 0) -> tuple[float, float, float]:
    images, labels = read_set(folder / f"{name}-train.zip", color=True)
    known = sorted(set(labels))[first::2]
    classifier = fernery.fit_classifier(images, [x if x in known else None for x in labels])
    images, labels = read_set(folder / f"{name}-test.zip", color=True)
    familiarity = np.array([found.familiarity for found in classifier.predictions(images)])
    is_known, accepted = np.isin(labels, known), familiarity >= 0.5
    area = roc_auc_score(is_known, familiarity)
    return area, accepted[is_known].mean(), accepted[~is_known].mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", default=["kth-tips", "uiuc", "usptex", "orl"])
    parser.add_argument("--first", type=int, default=0, help="1 keeps the other classes")
    arguments = parser.parse_args()
    results = {name: measure(arguments.folder, name, arguments.first) for name in arguments.sets}
    print(
        table(HEADER, ([name, *(f"{100 * x:.1f}" for x in row)] for name, row in results.items()))
    )
