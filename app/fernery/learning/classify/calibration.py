"""From a ridge's outputs to log-odds, learned on outputs for images that the ridge did not see.

Least squares on one-hot targets shortchanges a class that lies between others, as the middle ages
do. With enough images, a logistic regression across the outputs puts that right, and since it is
linear it folds into the weights. With few, it only sets their scale.
"""

from typing import NamedTuple

import numpy as np

from fernery.engine.arrays import Array
from fernery.learning.classify.heads import Linear

_MIXING_IMAGES, _MIXING_CLASSES = 20, 200  # at least so many a class; at most so many classes
_SCALE_PENALTY, _MIXING_PENALTY = 0.02, 0.3
_MAX_VALUES = 500_000


class Calibration(NamedTuple):
    matrix: Array
    offset: Array

    def scores(self, outputs: Array) -> Array:
        scores: Array = outputs @ self.matrix + self.offset
        return scores

    def applied_to(self, head: Linear) -> Linear:
        weights = self.matrix.T.astype(np.float32) @ head.weights
        return Linear(weights, self.scores(head.bias).astype(np.float32))


def log_losses(scores: Array, classes: Array) -> Array:
    from scipy.special import log_softmax

    losses: Array = -log_softmax(scores, axis=1)[np.arange(len(classes)), classes]
    return losses


def can_mix(images: int, classes: int) -> bool:
    return classes <= _MIXING_CLASSES and images >= _MIXING_IMAGES * classes


def calibrate(outputs: Array, classes: Array, mixes: bool | None = None) -> Calibration:
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    stride = -(-outputs.size // _MAX_VALUES)
    size = np.sqrt(np.vecdot(outputs, outputs).mean()) + 1e-3  # a larger penalty shrinks them
    outputs, classes = outputs[::stride].astype(np.float64) / size, classes[::stride]
    count, own = outputs.shape[1], (np.arange(len(classes)), classes)
    mixes = can_mix(len(classes), count) if mixes is None else mixes
    inputs = np.column_stack([outputs, np.ones(len(classes))]) if mixes else outputs[:, :0]

    def loss_and_slope(parameters: Array) -> tuple[float, Array]:
        scale, mixing = parameters[0], parameters[1:].reshape(-1, count)
        log_chances = log_softmax(scale * outputs + inputs @ mixing, axis=1)
        errors = np.exp(log_chances)
        errors[own] -= 1
        penalty = _SCALE_PENALTY * scale**2 + _MIXING_PENALTY * (mixing**2).sum()
        return penalty / 2 - log_chances[own].sum(), np.append(
            (errors * outputs).sum() + _SCALE_PENALTY * scale,
            inputs.T @ errors + _MIXING_PENALTY * mixing,
        )

    start = np.append(5.0, np.zeros(inputs.shape[1] * count))
    bounds = None if mixes else [(0.1, None)]
    options = {"maxiter": 60, "ftol": 1e-5}
    best = minimize(
        loss_and_slope, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    mixing = best.x[1:].reshape(-1, count) if mixes else np.zeros((count + 1, count))
    return Calibration((best.x[0] * np.eye(count) + mixing[:-1]) / size, mixing[-1])
