"""Classifiers on pooled codes, and the search that designs one from the examples alone.

image -> canvas -> blocks (view, trees, cells) -> one vector -> head -> scores
"""

from fernery.learning.classify.classifier import (
    Classifier,
    Evidence,
    Neighbor,
    Prediction,
    load_classifier,
)
from fernery.learning.classify.evidence import overlay
from fernery.learning.classify.fitting import (
    check,
    cost,
    fit,
    fit_classifier,
    fit_in_stages,
    warm_prediction,
)
from fernery.learning.classify.spec import ClassifierSpec

__all__ = [
    "Classifier",
    "ClassifierSpec",
    "Evidence",
    "Neighbor",
    "Prediction",
    "check",
    "cost",
    "fit",
    "fit_classifier",
    "fit_in_stages",
    "load_classifier",
    "overlay",
    "warm_prediction",
]
