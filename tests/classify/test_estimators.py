import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import fernery
from fernery.estimators import HistogramTransformer, ImageClassifier
from tests.classify.makers import drawn, stripes

IMAGES, LABELS = drawn(stripes, 3, 4)
UNSEEN, TRUTH = drawn(stripes, 3, 4, seed=1)


def test_a_grid_search_over_a_pipeline():
    transformer = HistogramTransformer({"patches": 2000}, support=5)
    grid = {"histogramtransformer__depth": [1, 5], "histogramtransformer__grid": [1, "2x2"]}
    search = GridSearchCV(make_pipeline(transformer, KNeighborsClassifier(1)), grid, cv=2)
    search.fit(IMAGES, LABELS)
    assert search.best_params_["histogramtransformer__depth"] == 5
    assert pickle.loads(pickle.dumps(search)).score(UNSEEN, TRUTH) == 1


def test_a_made_descriptor_gives_its_own_histograms(tmp_path):
    descriptor = fernery.load("lbp-8-2-u2")
    descriptor.save(tmp_path / "model.json")
    for source in (descriptor, "lbp-8-2-u2", tmp_path / "model.json"):
        transformer = clone(HistogramTransformer(source, grid=2, norm="l2"))
        vectors = transformer.fit_transform(np.stack(IMAGES))
        assert np.array_equal(vectors[3], descriptor.histogram(IMAGES[3], grid=2, norm="l2"))
        assert len(transformer.get_feature_names_out()) == 236
    with pytest.raises(ValueError, match="depth cannot apply"):
        HistogramTransformer(descriptor, depth=3).fit(IMAGES)


def test_the_classifier_orders_its_classes_as_scikit_learn_does():
    names = np.array([10, 9, 100])  # as text they would sort 10, 100, 9
    search = GridSearchCV(ImageClassifier("lbp-8-1"), {"method": ["lda", "ridge"]}, cv=2)
    classifier = pickle.loads(pickle.dumps(search.fit(IMAGES, names[LABELS]).best_estimator_))
    chances = classifier.predict_proba(UNSEEN)
    assert classifier.classes_.tolist() == [9, 10, 100]
    assert np.array_equal(classifier.classes_[chances.argmax(axis=1)], names[TRUTH])
    assert chances.sum(axis=1) == pytest.approx(1)


def test_two_classes_with_no_options():
    classifier = clone(ImageClassifier()).fit(IMAGES[:8], LABELS[:8])
    assert np.array_equal(classifier.decision_function(UNSEEN[:8]) > 0, TRUTH[:8])
    assert classifier.score(UNSEEN[:8], TRUTH[:8]) == 1


def test_what_is_not_there_says_so():
    assert not hasattr(ImageClassifier(method="svm"), "predict_proba")
    for call in (ImageClassifier().predict, HistogramTransformer().transform):
        with pytest.raises(NotFittedError):
            call(IMAGES)
