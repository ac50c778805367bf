"""Dense SIFT beside VLFeat and OpenCV, and quantizing beside k-means, on one thread.

FERNERY_THREADS=1 python -m benchmarks.sift
"""

from collections.abc import Iterator

import cv2
import numpy as np
from skimage import data
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import fernery
from benchmarks import vlfeat
from benchmarks.harness import Race, race_table, seconds
from fernery.engine.arrays import Array
from fernery.engine.vectors.members import Vocabulary
from fernery.engine.vectors.sift import Sift

BIN, STEP = 4, 4


def sift_races(image: Array) -> Iterator[Race]:
    work = f"Dense SIFT, 512x480, step {STEP}, bin {BIN}"
    ours = seconds(lambda: fernery.dense_sift(image, 4 * BIN, STEP))
    rows, columns = (range(2 * BIN, side - 2 * BIN + 1, STEP) for side in image.shape)
    if vlfeat.LIBRARY:
        shifted = image[BIN // 2 :, BIN // 2 :].astype(np.float32)  # its first bin is at (0, 0)
        peer = vlfeat.DenseSift(shifted.shape, BIN, STEP)
        theirs = np.minimum(512 * peer(shifted), 255).astype(int)[: len(rows), : len(columns)]
        vectors = np.reshape(fernery.dense_sift(image, 4 * BIN, STEP), theirs.shape)
        assert abs(vectors - theirs)[2:-2, 2:-2].mean() < 0.5
        yield Race(f"{work}: VLFeat, flat window", ours, seconds(lambda: peer(shifted)), 1, 2)
    points = [cv2.KeyPoint(x, y, BIN / 1.5) for y in rows for x in columns]
    opencv = cv2.SIFT.create()
    yield Race(f"{work}: OpenCV", ours, seconds(lambda: opencv.compute(image, points)))


def quantizing_races(image: Array) -> Iterator[Race]:
    vectors = fernery.dense_sift(image, 4 * BIN, STEP)
    floats = np.array(vectors, np.float32)
    kmeans = KMeans(1000, init="random", n_init=1, max_iter=2, random_state=0).fit(floats)
    peer = seconds(lambda: kmeans.predict(floats))

    halves = np.array_split(image, 2)
    trees = fernery.train(halves, "ab", kind="quantizer", method="patch", patch=4 * BIN, step=STEP)
    assert np.array_equal(trees.histogram(vectors), trees.histogram(image))
    ours = seconds(lambda: trees.histogram(vectors))
    yield Race("Quantize those, 10 trees of 100 leaves: k-means, 1,000 words", ours, peer, 8, 20)

    words = fernery.Descriptor([Vocabulary(Sift(), kmeans.cluster_centers_)])
    assert np.mean(words.codes(vectors)[:, 0] == kmeans.predict(floats)) > 0.999
    yield Race("Quantize those, 1,000 words: the same", seconds(lambda: words.codes(vectors)), peer)


def races() -> list[Race]:
    image = data.camera()[:480]
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        return [*sift_races(image), *quantizing_races(image)]


if __name__ == "__main__":
    print(race_table(races()))
