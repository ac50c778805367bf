import csv
import io

import numpy as np
import pytest

import fernery
from fernery.errors import (
    ConflictError,
    InvalidInputError,
    LimitError,
    NotFoundError,
    UnavailableError,
)
from fernery.images.npy import write_array
from fernery.service.records import Idempotency
from fernery.service.requests import (
    ClassifierRequest,
    DescriptorRequest,
    EvaluationRequest,
    ExtractionRequest,
    extraction,
)
from tests.service.helpers import (
    noise,
    opened,
    png,
    samples,
    stored_blobs,
    two_classes,
    uploads,
    work,
)

SPEC = {"support": 3, "depth": 3, "patches": 500}


def training(name="m", dataset="d", **spec):
    return DescriptorRequest(name=name, dataset=dataset, spec=SPEC | spec)


def download(service, job, name):
    return b"".join(service.jobs.open_file(job.id, name))


@pytest.fixture
def dataset(service):
    return service.datasets.create("d", uploads(two_classes()))


def test_parts_in_any_order_give_what_the_library_gives(service, dataset):
    job = service.jobs.submit(training(trees=70))
    assert not work(service, job, range(2, 3)).finished
    assert not work(service, job, range(1)).finished
    record = work(service, job).result

    images = [noise([ord(label), i]) for label in "ab" for i in range(3)]
    expected = fernery.train(images, list("aaabbb"), trees=70, **SPEC)
    assert service.descriptors.export("m") == expected.to_json()
    assert record == service.descriptors.get("m")
    assert (record.members, record.spec["depth"], len(record.usage)) == (70, 3, 70)
    assert (record.data["dataset_id"], record.data["images"]) == (dataset.id, 6)
    assert record.seconds > 0


def test_a_job_keeps_its_data_as_submitted_and_then_lets_go(service, settings, dataset):
    expected = work(service, service.jobs.submit(training("first"))).result
    job = service.jobs.submit(training("second"))
    service.datasets.remove_item("d", 1)
    service.datasets.delete("d")

    assert work(service, job).result.data == expected.data
    assert service.descriptors.export("second") == service.descriptors.export("first")
    assert len(stored_blobs(settings)) == 2


def test_a_name_is_reserved_until_its_job_ends(service, dataset):
    job = service.jobs.submit(training())
    with pytest.raises(ConflictError, match=job.id):
        service.jobs.submit(training())
    with pytest.raises(NotFoundError, match="not ready"):
        service.descriptors.load("m")

    assert service.jobs.cancel(job.id).status == "cancelled"
    assert work(service, job).status == "cancelled"
    again = work(service, service.jobs.submit(training()))
    assert service.jobs.cancel(again.id).status == "succeeded"


def test_a_repeated_key_gives_the_same_job(service, dataset):
    once = Idempotency("key", "request")
    job = work(service, service.jobs.submit(training(), once))
    assert service.jobs.submit(training(), once) == job
    assert service.jobs.list().items == [job]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (training(dataset="plain", objective="gain"), "no labels"),
        (training(dataset=None), "give a dataset"),
        (training(dataset="plain", support=31), "large enough"),
        (ClassifierRequest(name="c", dataset="plain"), "label"),
        (EvaluationRequest(dataset="plain"), "label"),
        (ExtractionRequest(dataset="plain", descriptor="lbp-8-1", grid=20), "small.png"),
        (ExtractionRequest(dataset="plain", descriptor="lbp-8-1", cell=8), "different sizes"),
    ],
)
def test_what_cannot_work_is_refused_before_it_is_queued(service, request_, cause):
    files = {"large.png": png(noise(0)), "small.png": png(noise(0, (12, 12)))}
    service.datasets.create("plain", uploads(files))
    with pytest.raises(InvalidInputError, match=cause):
        service.jobs.submit(request_)
    assert service.jobs.list().items == []


def test_limits_name_their_settings(settings, dataset):
    limits = {"max_waiting_jobs": 1, "max_job_cost": 10, "max_extraction_bytes": 1000}
    with opened(settings.model_copy(update=limits)) as service:
        with pytest.raises(LimitError, match="FERNERY_MAX_JOB_COST"):
            service.jobs.submit(training(trees=1000, patches=20_000_000))
        with pytest.raises(LimitError, match="FERNERY_MAX_EXTRACTION_BYTES"):
            service.jobs.submit(ExtractionRequest(dataset="d", descriptor="lbp-8-1"))
        service.jobs.submit(training())
        with pytest.raises(UnavailableError, match="FERNERY_MAX_WAITING_JOBS"):
            service.jobs.submit(training("another"))
        assert service.jobs.stats().queued == 1


def test_the_test_split_is_not_learned_from(service):
    files = {f"train/{name}": data for name, data in two_classes().items()}
    service.datasets.create("d", uploads(files | {"test/a/9.png": png(noise(9))}))
    data = work(service, service.jobs.submit(training())).result.data
    assert (data["images"], data["left_out"]) == (6, 1)


def test_an_extraction_gives_each_items_histogram_in_both_files(service, settings, monkeypatch):
    monkeypatch.setattr(extraction, "_PART_PIXELS", 2 * 24 * 24)
    images = {f"{i}.png": noise(i) for i in range(5)}
    files = {name: png(image) for name, image in images.items()}
    service.datasets.create("d", uploads(files), label="=1+1")
    job = service.jobs.submit(ExtractionRequest(dataset="d", descriptor="lbp-8-2-u2", grid="2x2"))
    with pytest.raises(ConflictError):
        download(service, job, "features.npz")
    assert work(service, job).result.length == 236
    service.datasets.delete("d")

    expected = [fernery.load("lbp-8-2-u2").histogram(image, (2, 2)) for image in images.values()]
    with np.load(io.BytesIO(download(service, job, "features.npz"))) as arrays:
        assert np.array_equal(arrays["histograms"], expected)
        assert (list(arrays["files"]), list(arrays["labels"])) == (list(images), ["=1+1"] * 5)
    _, *rows = csv.reader(io.StringIO(download(service, job, "features.csv").decode()))
    assert [row[:2] for row in rows] == [[name, "'=1+1"] for name in images]
    assert np.array_equal(np.array([row[2:] for row in rows], np.float32), expected)

    assert len(stored_blobs(settings)) == 3
    service.jobs.delete(job.id)
    assert stored_blobs(settings) == set()


def test_a_users_own_features_are_learned_from_and_extracted(service):
    rng = np.random.default_rng(0)
    arrays = {f"{label}/{i}.npy": rng.random((30 + i, 3)) for label in "ab" for i in range(3)}
    files = {name: write_array(array) for name, array in arrays.items()}
    assert service.datasets.create("f", uploads(files), features=True).kind == "features"
    spec = {"kind": "quantizer", "method": "kmeans", "features": "own", "trees": 1, "leaves": 4}
    work(service, service.jobs.submit(DescriptorRequest(name="q", dataset="f", spec=spec)))

    job = work(service, service.jobs.submit(ExtractionRequest(dataset="f", descriptor="q")))
    with np.load(io.BytesIO(download(service, job, "features.npz"))) as result:
        expected = service.descriptors.load("q").histograms(arrays.values())
        assert np.array_equal(result["histograms"], expected)


def test_a_classifier_outlives_its_descriptor_and_survives_export(service):
    service.datasets.create("d", uploads(samples()))
    service.descriptors.import_("mine", service.descriptors.export("lbp-8-2-u2"))
    request = ClassifierRequest(name="c", dataset="d", descriptor="mine", method="nn-l1", grid=1)
    job = service.jobs.submit(request)
    service.descriptors.delete("mine")

    record = work(service, job).result
    assert (record.classes, record.data["images"]) == (["brick", "grass", "gravel"], 24)
    service.classifiers.import_("copy", service.classifiers.export("c"))
    image = service.datasets.read_item("d", 1)
    assert service.classifiers.load("copy").predict_one(image).label == "brick"


def test_an_evaluation_relearns_only_what_has_seen_its_images(service, dataset):
    service.datasets.create("other", uploads({"1.png": png(noise(1))}))
    service.datasets.create("copy", uploads(two_classes(1)))
    for name, source in (("innocent", "other"), ("has-seen", "copy")):
        work(service, service.jobs.submit(training(name, source)))
    service.datasets.delete("copy")
    work(service, service.jobs.submit(training("exported")))
    service.descriptors.import_("imported", service.descriptors.export("exported"))

    request = EvaluationRequest(
        dataset="d",
        descriptors=["lbp-8-1", "innocent", "has-seen", "imported"],
        protocol={"name": "kfold", "folds": 3},
    )
    result = work(service, service.jobs.submit(request)).result
    assert [entry.relearned for entry in result.descriptors] == [False, False, True, True]
