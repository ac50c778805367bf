"""Quantizers are descriptors like any other."""

import numpy as np
import pytest

import fernery


@pytest.mark.parametrize("pooling", [{"grid": "1x1"}, {"pyramid": "1x1,2x2"}])
def test_a_classifiers_evidence_sums_to_its_score(quantizer, stripes, pooling):
    images, labels = stripes
    classifier = fernery.fit_classifier(
        images, labels, descriptor=quantizer, method="ridge", **pooling
    )
    unseen = images[7][::-1, ::-1]
    evidence = classifier.evidence(unseen)
    assert (evidence.label, evidence.map.shape) == (labels[7], unseen.shape)
    assert evidence.map.sum() == pytest.approx(
        classifier.predict_one(unseen).scores[labels[7]], abs=1e-3
    )


def test_own_features_are_classified_and_ranked_against_a_background(stripes):
    images, labels = stripes
    arrays = [
        fernery.Features(np.sqrt(fernery.dense_sift(image, 16)[:, :40] / 2)) for image in images
    ]
    spec = {"kind": "quantizer", "trees": 2, "leaves": 4}
    quantizer = fernery.train(arrays, labels, **spec)
    classifier = fernery.fit_classifier(arrays, labels, descriptor=quantizer)
    assert classifier.predict([array[::2] for array in arrays]).tolist() == labels

    (result,) = fernery.evaluate(
        arrays, labels, [spec], method="ridge", background="down"
    ).descriptors
    assert result.mean_average_precision.mean > 0.9
