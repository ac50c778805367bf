"""Problems that users of other tools reported, each with its right answer over HTTP."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image

import fernery
from fernery.samples import sample_files
from tests.api.helpers import CODES, HISTOGRAMS, arrays, noise, npy, ok, png, refused

A = np.array([[10, 200, 10], [10, 100, 200], [10, 10, 10]], np.uint8)
FLAT = np.full((10, 10), 23, np.uint8)


def register(client, name, descriptor):
    ok(client.post(f"/v1/descriptors/import?name={name}", content=descriptor.to_json()), 201)
    return f"/v1/descriptors/{name}"


def histogram(client, image, route=HISTOGRAMS, **options):
    return arrays(client.post(route, params={"format": "npy", **options}, content=npy(image)))[0]


@pytest.fixture(scope="module")
def four_points(client):
    return register(client, "lbp-4", fernery.train(kind="lbp", points=4, radius=1)) + "/codes"


@pytest.fixture(scope="module")
def quantizer(server):
    spec = {"kind": "quantizer", "method": "patch", "trees": 1, "leaves": 8, "patch": 16}
    server.run("/v1/descriptors", name="words", dataset="samples", spec=spec)
    return "/v1/descriptors/words/histograms"


@pytest.mark.parametrize("image", [FLAT, FLAT * np.uint16(257), FLAT / 255])
def test_flat_areas_give_no_noise(client, image):
    assert (arrays(client.post(CODES, content=npy(image))) == 255).all()


def test_a_code_does_not_depend_on_position(client):
    image, places = noise(70, 150), [(0, 0), (31, 62), (67, 147)]
    for row, column in places:
        image[row : row + 3, column : column + 3] = A
    codes = arrays(client.post(CODES, content=png(image)))
    assert {int(codes[place]) for place in places} == {5}


@pytest.mark.parametrize("points", [16, 32])
def test_many_points_do_not_overflow(client, points):
    descriptor = fernery.train(kind="lbp", points=points, radius=3)
    route = register(client, f"lbp-{points}", descriptor) + "/codes"

    def ask(format):
        return client.post(route, params={"format": format}, content=png(FLAT))

    maps = [arrays(ask("npy")), arrays(ask("npz"))["member_0"], ask("json").json()["codes"]]
    if points == 16:
        maps.append(imagecodecs.png_decode(ask("png").content))
    else:
        refused(ask("png"), 422, "npy")
    assert {int(code) for found in maps for code in np.ravel(found)} == {2**points - 1}
    ok(ask("preview"))


def test_codes_are_unsigned_integers(client):
    codes = arrays(client.post(CODES, content=png(A)))
    assert codes.dtype == np.uint8 and codes.tolist() == [[5]]
    assert '"codes":[[5]]' in client.post(f"{CODES}?format=json", content=png(A)).text


@pytest.mark.parametrize(("mapping", "code", "bins"), [("riu2", 9, 10), ("u2", 58, 59)])
def test_uniform_means_what_it_says(client, mapping, code, bins):
    values = histogram(client, A, f"/v1/descriptors/lbp-8-1-{mapping}/histograms")
    assert values.tolist() == np.eye(bins)[code].tolist()


def test_axes_are_not_swapped(client, four_points):
    assert arrays(client.post(four_points, content=png(A))).tolist() == [[3]]


@pytest.mark.parametrize("image", [FLAT, noise(10, 10)])
def test_every_pixel_is_counted(client, image):
    counts = histogram(client, image, norm="none")
    assert (len(counts), counts.sum()) == (256, 64)


def test_one_vector_comes_with_its_layout(client):
    reply = ok(client.post("/v1/descriptors/lbp-8-1-u2/histograms?grid=2x2", content=png(FLAT)))
    assert len(reply.json()["histograms"][0]) == 236
    (part,) = reply.json()["layout"]["parts"]
    assert (part["grid"], part["bins"], part["offset"]) == ([2, 2], 59, 0)


def test_padding_invents_no_edges(client):
    codes = arrays(client.post(f"{CODES}?border=reflect", content=png(FLAT)))
    assert np.array_equal(codes, np.full(FLAT.shape, 255))


def test_a_mask_has_the_image_s_size(client):
    files = {"file": png(noise(10, 10)), "mask": png(np.pad(np.ones((4, 4), np.uint8), 3))}
    assert arrays(client.post(f"{HISTOGRAMS}?norm=none&format=npy", files=files)).sum() == 16


def test_crops_work_unless_empty(client):
    crop = noise(30, 30).T
    assert np.array_equal(histogram(client, crop), histogram(client, crop.copy()))
    refused(client.post(CODES, content=npy(crop[:0])), 422, "empty")


def test_a_small_image_is_told_the_smallest_size(client):
    refused(client.post(f"{HISTOGRAMS}?grid=8x8", content=png(noise(8, 8))), 422, "10x10")


def test_pure_red_is_grey_76(client, four_points):
    image = np.zeros((3, 3, 3), np.uint8)
    image[1, 1], image[1, 2], image[0, 1] = (255, 0, 0), 76, 75
    assert arrays(client.post(four_points, content=png(image))).tolist() == [[1]]


def test_sixteen_bits_do_not_turn_white(client, four_points):
    image = np.array([[0, 1001, 0], [999, 1000, 1001], [0, 999, 0]], np.uint16)
    assert arrays(client.post(four_points, content=png(image))).tolist() == [[3]]


def test_a_phone_photo_is_read_upright(client):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(noise(24, 40)).save(file, "JPEG", exif=exif)
    upright = np.rot90(np.asarray(Image.open(file)), -1)
    codes = arrays(client.post(CODES, content=file.getvalue()))
    assert np.array_equal(codes, arrays(client.post(CODES, content=npy(upright))))


def test_a_nan_is_named(client):
    image = FLAT.astype(np.float32)
    image[2, 3] = np.nan
    refused(client.post(HISTOGRAMS, content=npy(image)), 422, "NaN")


def test_a_blank_image_gives_a_full_bag_of_words(client, quantizer):
    values = histogram(client, np.zeros((64, 64), np.uint8), quantizer)
    assert len(values) == 3 * 8 and np.isfinite(values).all()


def test_own_features_give_the_image_s_histogram(client, quantizer):
    image = imagecodecs.png_decode(sample_files("test")[0].read_bytes())[:64, :64]
    features = np.asarray(fernery.dense_sift(image, patch=16, step=8))
    assert features.shape == (49, 128)
    expected = histogram(client, image, quantizer)
    assert np.array_equal(histogram(client, features, quantizer, features=True), expected)
    refused(client.post(f"{quantizer}?features=true", content=npy(features[:, :64])), 422, "128")


def test_a_stranger_gets_no_label(client, classifier):
    known = sample_files("train")[0]
    stripes = np.tile(np.array([0, 255], np.uint8), (128, 64))
    files = [("files", known.read_bytes()), ("files", png(stripes))]
    reply = ok(client.post(f"{classifier}/predictions?reject_below=0.2", files=files))
    assert [answer["label"] for answer in reply.json()["predictions"]] == [known.parent.name, None]


def test_a_form_may_have_1001_files(server):
    files = {f"{index}.png": png(noise(8, 8, seed=index)) for index in range(1001)}
    assert server.upload("many", files, label="noise")["classes"] == {"noise": 1001}
    reply = server.client.post(HISTOGRAMS, files=[("files", file) for file in files.items()])
    assert ok(reply).json()["files"] == list(files)


def test_the_server_answers_during_training(client):
    spec = {"support": 15, "depth": 16, "trees": 64, "objective": "gain", "patches": 1_000_000}
    body = {"name": "long", "dataset": "samples", "spec": spec}
    job = f"/v1/jobs/{ok(client.post('/v1/descriptors', json=body), 202).json()['id']}"
    while client.get(job, params={"wait": 0.05}).json()["status"] == "queued":
        pass
    ok(client.get("/healthz"))
    ok(client.post(HISTOGRAMS, content=png(FLAT)))
    assert client.get(job).json()["status"] == "running"
    ok(client.post(f"{job}/cancel"))
    assert client.get(job, params={"wait": 60}).json()["status"] == "cancelled"
