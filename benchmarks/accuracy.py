"""The classifier with no options: test accuracy, fitting time and prediction time.

python -m benchmarks.accuracy FOLDER [SET ...]     # holds <set>-train.zip and <set>-test.zip
"""

import argparse
import time
from pathlib import Path

import numpy as np
from skimage import data, feature

import fernery
from benchmarks.harness import Race, duration, race_table, seconds, table
from benchmarks.image_sets import read_set
from fernery.learning.classify import Classifier

HEADER = ["Set", "Test accuracy", "Its own estimate", "Fit", "Fit, CPU", "Choice"]


def prediction_race(name: str, classifier: Classifier) -> Race:
    """On one 200x200 image, in colour if the classifier reads colour."""
    grey = data.brick()[:200, :200].copy()
    image = data.astronaut()[:200, :200].copy() if classifier.color else grey
    ours = seconds(lambda: classifier.predict_one(image))
    peer = seconds(lambda: feature.local_binary_pattern(grey, 8, 2))
    return Race(f"Prediction, {name}", ours, peer, floor=1, goal=3)


def measure(folder: Path, name: str) -> tuple[list[str], Classifier]:
    train = read_set(folder / f"{name}-train.zip", color=True)
    started, cpu_started = time.perf_counter(), time.process_time()
    classifier = fernery.fit_classifier(*train)
    times = time.perf_counter() - started, time.process_time() - cpu_started
    images, labels = read_set(folder / f"{name}-test.zip", color=True)
    accuracy = np.mean(classifier.predict(images) == labels)
    shares = accuracy, classifier.info["accuracy"]["estimate"]
    choice = classifier.info["choice"]
    chosen = "; ".join(choice[part] for part in ("forest", "grid", "augmentation"))
    return [name, *(f"{100 * s:.1f}" for s in shares), *map(duration, times), chosen], classifier


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("sets", nargs="*", help="by default, every set in the folder")
    arguments = parser.parse_args()
    found = sorted(p.name.removesuffix("-train.zip") for p in arguments.folder.glob("*-train.zip"))
    results = {name: measure(arguments.folder, name) for name in arguments.sets or found}
    print(table(HEADER, (row for row, _ in results.values())), end="\n\n")
    print(race_table(prediction_race(name, fitted) for name, (_, fitted) in results.items()))
