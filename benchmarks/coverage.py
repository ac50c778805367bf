"""How often the interval of an estimate covers chance, when the labels are drawn at random.

python -m benchmarks.coverage [--runs 100] [WAY ...]
"""

import argparse
import io
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

import fernery
from benchmarks.harness import table
from fernery.engine.arrays import Array
from fernery.errors import InvalidInputError

METHODS = ["nn-l1", "nn-chi2", "svm", "lda", "ridge"]
WAYS = ["designed", "given", "supervised", *METHODS, "kfold", "random", "drawn", "groups", "split"]
HEADER = ["Way", "Estimates", "Covers chance", "Wholly above it", "Above guessing", "Mean excess"]
SUPERVISED = {"objective": "gain", "support": 3, "depth": 6, "patches": 4000}


def recompressed(image: Array) -> Array:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=85)
    return np.asarray(Image.open(file))


COPIES = [np.fliplr, np.rot90, recompressed, lambda image: image[2:, :-2]]


def random_set(rng: np.random.Generator, grouped: bool) -> tuple[list[Array], Array, Array | None]:
    """Specimens that differ in grain, each with several shots or copies, and one random label."""
    classes = int(rng.integers(2, 5))
    sizes = rng.integers(4, 16) * (rng.choice([1, 1, 3], classes) if rng.random() < 0.5 else 1)
    shots, copies = (3 if grouped else 1), int(rng.choice([0, 0, 2]))
    images, labels, groups = [], [], []
    for group, label in enumerate(rng.permutation(np.arange(classes).repeat(sizes))):
        grain = rng.uniform(0.3, 1.5, 2) if grouped or rng.random() < 0.5 else 0
        for _ in range(shots):
            noise = gaussian_filter(rng.normal(size=(32, 32)), grain)
            image = (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)
            images += [image, *(COPIES[index](image) for index in rng.permutation(4)[:copies])]
        labels += [label] * (len(images) - len(labels))
        groups += [group] * (len(images) - len(groups))
    return images, np.array(labels), np.array(groups) if grouped else None


def estimate(way: str, seed: int) -> dict[str, Any] | None:
    """None where the protocol is refused."""
    rng = np.random.default_rng([seed, WAYS.index(way)])
    images, labels, groups = random_set(rng, way == "groups" or rng.random() < 0.4)
    method, descriptor = str(rng.choice(METHODS)), "lbp-8-1-u2"
    if way in ("designed", "given", "supervised", *METHODS):
        options: dict[str, Any] = {} if way == "designed" else {"descriptor": descriptor}
        if way == "supervised":
            options = {"descriptor": fernery.train(images, labels, **SUPERVISED), "method": method}
        options |= {"method": way} if way in METHODS else {}
        found = fernery.fit_classifier(images, labels, groups=groups, **options).info["accuracy"]
        return dict(found)
    options = {"protocol": way, "groups": groups}
    if way == "split":  # at random, so that copies fall on both sides
        tested = rng.random(len(images)) < 0.2 if groups is None else groups % 3 == 0
        parts = [([images[i] for i in np.flatnonzero(m)], labels[m]) for m in (~tested, tested)]
        (images, labels), options = parts[0], {"test": parts[1]}
    try:
        entry = SUPERVISED if rng.random() < 0.3 else descriptor
        result = fernery.evaluate(images, labels, [entry], method=method, **options)
    except InvalidInputError:
        return None
    return dict(result.descriptors[0].estimate or {})


def judged(estimates: list[dict[str, Any] | None]) -> Array:
    """A row for each estimate: whether it covers chance, lies above it or lies above always
    guessing; and by how much its balanced accuracy exceeds chance."""
    rows = []
    for found in estimates:
        if found and found["estimate"] is not None:
            chance = 1 / len(found["recall"])
            above = found["balanced_low"] > chance
            covers = not above and chance <= found["balanced_high"]
            excess = found["balanced_accuracy"] - chance
            rows.append((covers, above, found["low"] > found["baseline"], excess))
    return np.array(rows, float)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ways", nargs="*", default=WAYS)
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    results = {w: judged([estimate(w, s) for s in range(arguments.runs)]) for w in arguments.ways}
    results["all"] = np.concatenate(list(results.values()))
    shares = {way: [f"{100 * x:.1f}" for x in rows.mean(axis=0)] for way, rows in results.items()}
    print(table(HEADER, ([way, str(len(results[way])), *shares[way]] for way in results)))
