"""Whatever a model file's `info` holds, the model is stored or refused, and can then be listed."""

import io
import json
import zipfile

import pytest

import fernery
from tests.formats.files import noise, zipped

ODD = {
    "huge": "1" + "0" * 400,
    "huger": "-" + "9" * 5000,
    "overflowing": "1e999",
    "nan": "[NaN, -Infinity]",
    "nested": "[" * 190 + "]" * 190,
    "nested-further": '{"a":' * 5000 + "1" + "}" * 5000,
    "nul": '{"\\u0000": "\\u0000"}',
    "surrogate": '"\\ud800"',
}
PLACES = ['{"data": {"dataset_id": %s}}', '{"spec": {"kind": %s}}', '{"usage": %s}', '{"a": %s}']


def with_info(text, info):
    return json.dumps(json.loads(text) | {"info": "INFO"}).replace('"INFO"', info).encode()


@pytest.fixture(scope="module")
def classifier_members():
    classifier = fernery.fit_classifier(noise(6, 24, 24), [0, 1] * 3, descriptor="lbp-8-1-riu2")
    with zipfile.ZipFile(io.BytesIO(classifier.to_bytes())) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("odd", ODD)
def test_odd_info_is_stored_or_refused(server, classifier_members, odd):
    client = server.client
    for index, place in enumerate(PLACES):
        name, info = f"{odd}-{index}", place % ODD[odd]
        header = {"classifier.json": with_info(classifier_members["classifier.json"], info)}
        files = {
            "descriptors": with_info(fernery.load("lbp-8-1").to_json(), info),
            "classifiers": zipped(classifier_members | header, zipfile.ZIP_STORED),
        }
        for kind, file in files.items():
            reply = client.post(f"/v1/{kind}/import?name={name}", content=file)
            assert reply.status_code in (201, 422), reply.text
            if reply.status_code == 201:
                assert name in [each["name"] for each in client.get(f"/v1/{kind}").json()["items"]]
                exported = client.get(f"/v1/{kind}/{name}/export").content
                assert client.delete(f"/v1/{kind}/{name}").status_code == 204
                again = client.post(f"/v1/{kind}/import?name={name}", content=exported)
                assert again.status_code == 201
                client.delete(f"/v1/{kind}/{name}")
