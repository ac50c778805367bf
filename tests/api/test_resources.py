"""Each resource's life over HTTP. `tests/service` goes into what lies behind."""

import csv
import io
from urllib.parse import unquote

import imagecodecs
import numpy as np
import pytest

import fernery
from fernery.images.files import decode
from fernery.samples import sample_archive, sample_files
from tests.api.helpers import arrays, noise, npy, ok, png, refused, zipped

SAMPLE = sample_files("test")[0]


def test_the_main_job(server, client):
    dataset = server.upload("main", {"train.zip": sample_archive("train")})
    assert (dataset["items"], dataset["skipped"]) == (24, [])
    assert dataset["classes"] == {"brick": 8, "grass": 8, "gravel": 8}

    # As `curl -d` sends it: with the wrong Content-Type.
    body = b'{"name": "main", "dataset": "main", "spec": {"support": 5, "depth": 6}}'
    headers = {"content-type": "application/x-www-form-urlencoded"}
    submitted = ok(client.post("/v1/descriptors?wait=300", content=body, headers=headers), 202)
    job = submitted.json()
    assert client.get(submitted.headers["location"]).json() == job
    assert (job["status"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["result"] == client.get("/v1/descriptors/main").json()
    refused(client.post("/v1/descriptors", content=body), 409, "main")

    route = f"/v1/descriptors/{job['result']['id']}"
    offline = fernery.Descriptor.from_json(client.get(f"{route}/export").content)
    codes = arrays(client.post(f"{route}/codes", content=SAMPLE.read_bytes()))
    assert np.array_equal(codes, offline.codes(decode(SAMPLE.read_bytes())))

    for made in (route, "/v1/datasets/main", submitted.headers["location"]):
        ok(client.delete(made), 204)
        refused(client.get(made), 404)


def test_items_are_added_listed_previewed_and_removed(server, client):
    image = noise(20, 30, 3)
    server.upload("items", {"cat/1.png": png(image), "dog/1.png": png(noise(9, 9))})
    route = "/v1/datasets/items/items"
    added = client.post(route, data={"label": "eel"}, files={"files": png(noise(8, 8))})
    assert ok(added).json()["classes"] == {"cat": 1, "dog": 1, "eel": 1}

    first = client.get(route, params={"limit": 2}).json()
    rest = client.get(route, params={"cursor": first["next_cursor"]}).json()
    assert [item["label"] for item in first["items"] + rest["items"]] == ["cat", "dog", "eel"]
    assert rest["next_cursor"] is None

    (cat,) = client.get(route, params={"label": "cat"}).json()["items"]
    assert client.get(f"{route}/{cat['id']}").json() == cat
    preview = ok(client.get(f"{route}/{cat['id']}/preview"))
    assert np.array_equal(imagecodecs.png_decode(preview.content), image)
    ok(client.delete(f"{route}/{cat['id']}"), 204)
    assert client.get("/v1/datasets/items").json()["items"] == 2


def test_an_archive_may_be_the_whole_body(client):
    reply = client.post("/v1/datasets?name=raw", content=client.get("/v1/samples/test.zip").content)
    assert ok(reply, 201).json()["items"] == 12


def test_the_samples_can_be_fetched(client):
    samples = client.get("/v1/samples").json()["items"]
    first_test = next(sample for sample in samples if sample["split"] == "test")
    assert client.get(first_test["url"]).content == SAMPLE.read_bytes()
    refused(client.get("/v1/samples/test/%2E%2E/README.md"), 404)


def test_own_features_are_learned_from_and_encoded(server, client):
    random = np.random.default_rng(0)
    bags = {f"{i % 2}/{i}.npy": npy(random.normal(i % 2, 1, (40, 6))) for i in range(8)}
    assert server.upload("bags", {"bags.zip": zipped(bags)}, features=True)["kind"] == "features"
    spec = {"kind": "quantizer", "method": "patch", "features": "own", "trees": 2, "leaves": 4}
    server.run("/v1/descriptors", name="bags", dataset="bags", spec=spec)
    reply = client.post("/v1/descriptors/bags/histograms?format=npy", content=zipped(bags))
    assert arrays(reply).shape == (8, 8)


def test_typical_patches_have_their_code(client):
    reply = ok(client.get("/v1/descriptors/natural-7x7-d8/patches?code=0&count=5"))
    _, *patches = np.hsplit(imagecodecs.png_decode(reply.content), 6)
    assert reply.headers["fernery-tiles"] == "6"
    assert [fernery.load("natural-7x7-d8").codes(patch).item() for patch in patches] == [0] * 5
    refused(client.get("/v1/descriptors/lbp-8-1/patches?code=256"), 404, "256")


def test_a_classifier_predicts_and_survives_export(client, classifier):
    exported = ok(client.get(f"{classifier}/export")).content
    ok(client.post("/v1/classifiers/import?name=twin", files={"file": exported}), 201)
    answers, again = (
        ok(client.post(f"{route}/predictions", content=sample_archive("test"))).json()
        for route in (classifier, "/v1/classifiers/twin")
    )
    assert answers == again and len(answers["predictions"]) == 12
    for answer in answers["predictions"]:
        assert answer["file"].startswith(f"{answer['label']}/")
        assert max(answer["scores"], key=answer["scores"].get) == answer["label"]
    assert "twin" in [each["name"] for each in client.get("/v1/classifiers").json()["items"]]
    ok(client.delete("/v1/classifiers/twin"), 204)


def test_evidence_sums_to_the_score(client, classifier):
    image = SAMPLE.read_bytes()
    (answer,) = client.post(f"{classifier}/predictions", content=image).json()["predictions"]
    reply = client.post(f"{classifier}/evidence", params={"label": "grass"}, content=image)
    assert arrays(reply).sum() == pytest.approx(answer["scores"]["grass"], abs=1e-3)
    assert float(reply.headers["fernery-score"]) == pytest.approx(answer["scores"]["grass"])
    overlay = ok(client.post(f"{classifier}/evidence?format=png", content=image))
    assert imagecodecs.png_decode(overlay.content).shape == (128, 128, 3)
    assert unquote(overlay.headers["fernery-label"]) == answer["label"]
    refused(client.post(f"{classifier}/evidence?label=moss", content=image), 422, "moss")


def test_an_evaluation_has_results_and_plots(server, client):
    result = server.run("/v1/evaluations", dataset="samples", descriptors=["lbp-8-2"])
    assert set(result["descriptors"][0]["accuracy"]) == {"mean", "std", "min", "max"}
    job = client.get("/v1/evaluations").json()["items"][0]
    route = f"/v1/evaluations/{job['id']}"
    assert client.get(route).json()["result"] == result
    assert imagecodecs.png_check(ok(client.get(f"{route}/plots/confusion")).content)
    refused(client.get(f"{route}/plots/confusion?descriptor=1"), 422)
    refused(client.get(f"/v1/extractions/{job['id']}"), 404)
    ok(client.delete(route), 204)


def test_an_extraction_links_to_its_files(server, client):
    result = server.run("/v1/extractions", dataset="samples", descriptor="lbp-8-2-u2", grid="2x2")
    route = "/v1/descriptors/lbp-8-2-u2/histograms?grid=2x2&format=npy"
    expected = arrays(client.post(route, content=sample_archive("train")))
    assert np.array_equal(arrays(client.get(result["npz"]))["histograms"], expected)
    _, *lines = csv.reader(io.StringIO(client.get(result["csv"]).text))
    assert np.array_equal(np.array([line[-236:] for line in lines], np.float32), expected)
    job = client.get("/v1/extractions").json()["items"][0]
    ok(client.delete(f"/v1/extractions/{job['id']}"), 204)
    refused(client.get(result["npz"]), 404)


MODEL = fernery.load("lbp-8-1").to_json()


@pytest.mark.parametrize(
    ("route", "first", "other"),
    [
        (
            "/v1/datasets?name=once",
            {"files": {"files": png(noise(9, 9))}},
            {"files": {"files": png(noise(9, 9, seed=1))}},
        ),
        ("/v1/descriptors/import?name=once", {"content": MODEL}, {"content": MODEL + b" "}),
        (
            "/v1/descriptors",
            {"json": {"name": "once-more", "spec": {"kind": "lbp"}}},
            {"json": {"name": "once-more", "spec": {"kind": "lpq"}}},
        ),
    ],
)
def test_a_repeated_idempotency_key_makes_one_resource(client, route, first, other):
    headers = {"Idempotency-Key": route}
    made, again = (client.post(route, headers=headers, **first) for _ in range(2))
    assert made.is_success and again.status_code == made.status_code
    assert again.json()["id"] == made.json()["id"]
    refused(client.post(route, headers=headers, **other), 422, "Idempotency-Key")
