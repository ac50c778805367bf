"""scikit-learn estimators. `X` is an iterable of images, or one (N, h, w) or (N, h, w, 3) array."""

from os import PathLike
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fernery.engine.arrays import Array
from fernery.images.sources import many
from fernery.learning.classify import fit_classifier
from fernery.learning.descriptor import Descriptor
from fernery.learning.labels import label_array
from fernery.learning.pooling import Pooling
from fernery.learning.shipped import load
from fernery.learning.training import train

# scikit-learn fixes the name X, and ships no types for its base classes.
# ruff: noqa: N803
# mypy: allow-subclassing-any, allow-untyped-decorators

_Made = Descriptor | str | PathLike[str]
_SPEC_FIELDS = ("support", "depth", "objective", "trees", "seed")
_READING = ("levels", "bands")


def _reusable(images: Any) -> Any:
    """A generator can be read only once. What an array's axes mean is left to the model."""
    return images if isinstance(images, np.ndarray) else many(images)


class _OnImages(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


class HistogramTransformer(TransformerMixin, _OnImages):
    """Images to histograms, one to a row.

    `descriptor` is a Descriptor, a shipped name or a model file, which is used as it is; or else a
    spec, which `fit` learns. The commonest fields of a spec are parameters too, for grid searches.
    """

    def __init__(
        self,
        descriptor: _Made | dict[str, Any] | None = None,
        *,
        support: Any = None,
        depth: int | None = None,
        objective: str | None = None,
        trees: int | None = None,
        seed: int | None = None,
        grid: Any = None,
        pyramid: Any = None,
        cell: Any = None,
        norm: str = "l1",
        border: str = "valid",
        levels: Any = None,
        bands: Any = None,
    ) -> None:
        self.descriptor = descriptor
        self.support, self.depth, self.objective = support, depth, objective
        self.trees, self.seed = trees, seed
        self.grid, self.pyramid, self.cell = grid, pyramid, cell
        self.norm, self.border = norm, border
        self.levels, self.bands = levels, bands

    def fit(self, X: Any, y: Any = None) -> Self:
        fields, source = self._given(*_SPEC_FIELDS), self.descriptor
        images = _reusable(X)
        if source is None or isinstance(source, dict):
            spec = (source or {}) | fields
            supervised = spec.get("objective") == "gain" or spec.get("kind") == "quantizer"
            self.descriptor_ = train(
                images, y if supervised else None, **spec, **self._given(*_READING)
            )
        elif fields:
            raise ValueError(
                f"The descriptor is already made, so {', '.join(fields)} cannot apply."
            )
        else:
            self.descriptor_ = source if isinstance(source, Descriptor) else load(source)
        self.n_features_out_ = self.transform([images[0]] if len(images) else []).shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        images = _reusable(X)
        return self.fit(images, y).transform(images)

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.descriptor_.histograms(X, **self._given(*Pooling.model_fields, *_READING))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([f"bin{index}" for index in range(self.n_features_out_)], object)


class ImageClassifier(ClassifierMixin, _OnImages):
    """`fernery.fit_classifier` as an estimator. What is left as None is chosen in `fit`."""

    def __init__(
        self,
        descriptor: _Made | None = None,
        *,
        method: str = "auto",
        grid: Any = None,
        pyramid: Any = None,
        cell: Any = None,
        norm: str | None = None,
        border: str | None = None,
        seed: int = 0,
        levels: Any = None,
        bands: Any = None,
    ) -> None:
        self.descriptor, self.method, self.seed = descriptor, method, seed
        self.grid, self.pyramid, self.cell = grid, pyramid, cell
        self.norm, self.border = norm, border
        self.levels, self.bands = levels, bands

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        options = self._given(*self.get_params(deep=False))
        self.classifier_ = fit_classifier(X, y, groups=groups, **options)
        self.classes_ = label_array(self.classifier_.classes)
        return self

    def decision_function(self, X: Any) -> Array:
        """A score for each of `classes_` or, for two classes, the second's lead over the first."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(axis=1)
        labels: Array = self.classes_[best]
        return labels

    @available_if(lambda self: self.method in ("auto", "ridge", "lda"))
    def predict_proba(self, X: Any) -> Array:
        chances: Array = softmax(self._scores(X).astype(np.float64), axis=1)
        return chances

    def score_samples(self, X: Any) -> Array:
        """Each image's familiarity. Below 0.5, it is unlike the training images."""
        check_is_fitted(self)
        found = self.classifier_.predictions(X, **self._given(*_READING))
        return np.array([prediction.familiarity for prediction in found])

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.classifier_.scores(X, **self._given(*_READING))
