"""Levels, bands, copies and honest estimates, over HTTP."""

import io

import numpy as np
import pytest
import tifffile

import fernery
from tests.api.helpers import CODES, HISTOGRAMS, arrays, noise, npy, ok, png, refused
from tests.classify.makers import crops, recompressed

(IMAGES, LABELS), (LATER, TRUTH) = crops(4, 48), crops(1, 48, seed=1)


def deep(image):
    return image.astype(np.uint16) * 16


def files(images=IMAGES, labels=LABELS, prefix=""):
    return {
        f"{prefix}{n}/{i}.png": png(x) for i, (x, n) in enumerate(zip(images, labels, strict=True))
    }


def stack(pages):
    file = io.BytesIO()
    tifffile.imwrite(file, np.stack(pages), photometric="minisblack")
    return file.getvalue()


def predicted(client, name, content, **options):
    reply = client.post(f"/v1/classifiers/{name}/predictions", content=content, params=options)
    return reply if reply.is_error else reply.json()["predictions"][0]


def test_a_model_learned_with_levels_reads_both_depths(server, client):
    server.upload("twelve", files(map(deep, IMAGES)), levels="0-4095")
    assert ok(client.get("/v1/datasets/twelve/items/1")).json()["levels"] == [0, 4095]
    record = server.run("/v1/classifiers", name="twelve", dataset="twelve", grid=1)
    assert (record["levels"]["white"], record["levels"]["certain"]) == (4095, True)
    same = fernery.fit_classifier(map(deep, IMAGES), LABELS, levels=(0, 4095), grid=1)
    for image, label in zip(LATER, TRUTH, strict=True):
        found = predicted(client, "twelve", png(deep(image)))
        assert found["scores"] == pytest.approx(same.predict_one(deep(image)).scores, abs=1e-2)
        assert found["familiar"] == (found["familiarity"] >= 0.5)
        assert found["label"] == predicted(client, "twelve", png(image))["label"] == label
    problem = refused(predicted(client, "twelve", png(deep(LATER[0]) * 16)), 422, "4095", "levels")
    assert problem["code"] == "range_mismatch"
    assert (
        predicted(client, "twelve", png(deep(LATER[0]) * 16), levels="0-65535")["label"] == "brick"
    )


def test_levels_hold_for_descriptors_but_not_over_what_a_file_says(client):
    route, image = "/v1/descriptors/lqp-5x5-256/codes", LATER[1]
    twelve = np.rint(image * (4095 / 255)).astype(np.uint16)
    pgm = b"P5 48 48 4095\n" + twelve.astype(">u2").tobytes()
    assert refused(client.post(route, content=png(twelve)), 422)["code"] == "range_mismatch"
    for content in (png(twelve), pgm, png(image), npy(twelve.astype(float))):
        found = arrays(client.post(route, content=content, params={"levels": "0-4095"}))
        assert np.array_equal(found, fernery.load("lqp-5x5-256").codes(image))
    refused(client.post(route, content=pgm, params={"levels": "high"}), 422, "0-4095")


def test_a_dataset_that_mixes_scales_fails_its_job_by_name(server, client):
    server.upload("mixed", files([*map(deep, IMAGES[:-1]), IMAGES[-1]]))
    job = server.wait(
        ok(client.post("/v1/classifiers", json={"name": "m", "dataset": "mixed"}), 202).json()
    )
    assert job["error"]["code"] == "range_mismatch"
    assert "gravel/11.png" in job["error"]["detail"]


@pytest.mark.parametrize("count", [4, 5])
def test_bands_of_an_array(server, client, count):
    image = noise(64, 64, count)
    for route in (CODES, HISTOGRAMS):
        assert refused(client.post(route, content=npy(image)), 422)["code"] == "bands_required"
    found = arrays(client.post(CODES, content=npy(image), params={"bands": 3}))
    assert np.array_equal(found, fernery.load("lbp-8-1").codes(image[..., 3]))
    form = {"data": {"name": "bands"}, "files": {"files": ("a.npy", npy(image))}}
    refused(client.post("/v1/datasets", **form), 422, "a.npy", "bands")
    server.upload(f"bands-{count}", {"a.npy": npy(image)}, bands="3,2,1")
    [item] = ok(client.get(f"/v1/datasets/bands-{count}/items")).json()["items"]
    assert (item["file"], item["shape"]) == ("a.npy", [64, 64, 3])


def test_copies_are_reported_within_an_upload_and_across_uploads(server, client):
    one, two = noise(64, 64), noise(64, 64, seed=1)
    sent = {"one": one, "two": two, "same": one, "mirrored": one[:, ::-1].copy()}
    record = server.upload("copies", {f"{name}.png": png(image) for name, image in sent.items()})
    assert record["repeats"] == [
        {"file": "same.png", "same_as": "one.png", "exact": True},
        {"file": "mirrored.png", "same_as": "one.png", "exact": False},
    ]
    ok(client.delete("/v1/datasets/copies/items/1"), 204)
    more = [
        ("files", ("cut.png", png(recompressed(two[3:, :-4])))),
        ("files", ("new.png", png(noise(64, 64, seed=2)))),
    ]
    record = ok(client.post("/v1/datasets/copies/items", files=more)).json()
    assert record["repeats"] == [{"file": "cut.png", "same_as": "two.png", "exact": False}]


def test_the_pages_of_a_stack_are_one_specimen(server):
    pages = [noise(24, 24, seed=seed) for seed in range(15)]
    names = ["a/1.tif", "a/2.tif", "b/1.tif", "b/2.tif", "c/1.tif"]
    server.upload("stacks", {name: stack(pages[i::5]) for i, name in enumerate(names)})
    record = server.run("/v1/classifiers", name="stacks", dataset="stacks", descriptor="lbp-8-1")
    assert record["accuracy"]["specimens"] == 2 + 2 + 3


def test_an_imported_descriptor_is_not_scored_on_what_it_learned(server, client):
    images, labels = [noise(32, 32, seed=seed) for seed in range(40)], list("abcd") * 10
    server.upload("noise", files(images, labels))
    spec = {"objective": "gain", "support": 5, "depth": 10, "patches": 40_000, "trees": 2}
    server.run("/v1/descriptors", name="gain", dataset="noise", spec=spec)
    exported = ok(client.get("/v1/descriptors/gain/export")).content
    ok(client.post("/v1/descriptors/import?name=gain-again", content=exported), 201)
    server.upload("noise-mirrored", files([image[:, ::-1].copy() for image in images], labels))
    for name, dataset in [("gain", "noise"), ("gain-again", "noise-mirrored")]:
        options = {"descriptor": name, "dataset": dataset, "method": "ridge"}
        accuracy = server.run("/v1/classifiers", name=name, **options)["accuracy"]
        assert accuracy["low"] < 0.25 < accuracy["high"]
        [entry] = server.run("/v1/evaluations", dataset=dataset, descriptors=[name])["descriptors"]
        assert entry["relearned"]
        assert entry["estimate"]["baseline"] == 0.25


def test_nothing_is_learned_from_a_test_split(server, client):
    table = "file,split\n" + "".join(f"{name},test\n" for name in files())
    server.upload("all-test", files() | {"labels.csv": table.encode()})
    for route in ("/v1/classifiers", "/v1/descriptors"):
        refused(client.post(route, json={"name": "x", "dataset": "all-test"}), 422, "test split")


def test_a_reply_names_its_model_and_gives_labels_as_text(client):
    fitted = fernery.fit_classifier(IMAGES, np.repeat([10, 2, 3], 4), descriptor="lbp-8-1")
    record = ok(
        client.post("/v1/classifiers/import?name=numbers", content=fitted.to_bytes()), 201
    ).json()
    assert sorted(record["accuracy"]["recall"]) == record["classes"] == ["10", "2", "3"]
    for route in ("evidence", "predictions"):
        reply = ok(client.post(f"/v1/classifiers/numbers/{route}", content=png(LATER[0])))
        assert reply.headers["fernery-model"] == record["id"]
    assert reply.json()["predictions"][0]["label"] == "10"
    exported = ok(client.get("/v1/classifiers/numbers/export")).content
    assert fernery.Classifier.from_bytes(exported).classes == [2, 3, 10]
    for route in (CODES, HISTOGRAMS):
        assert client.post(route, content=png(LATER[0])).headers["fernery-model"] == "lbp-8-1"
