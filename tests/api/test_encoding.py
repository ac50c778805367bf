"""Every way to send an image and every output format gives what the library gives."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import fernery
from tests.api.helpers import CODES, HISTOGRAMS, arrays, noise, npy, ok, png, refused, zipped

IMAGE = noise(40, 50)
OTHERS = [noise(30 + seed, 30, seed=seed) for seed in (1, 2, 3)]


@pytest.fixture(scope="module")
def lbp():
    return fernery.load("lbp-8-1")


def rows(reply):
    return np.array(ok(reply).json()["histograms"], np.float32)


@pytest.mark.parametrize(
    "sent",
    [
        {"content": png(IMAGE)},
        {"content": png(IMAGE), "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": npy(IMAGE), "headers": {"content-type": "text/plain"}},
        {"content": npy(np.dstack([IMAGE] * 3))},
        {"content": zipped({"a.png": png(IMAGE), "README.txt": b"hello"})},
        {"files": {"files": ("a.png", png(IMAGE))}},
        {"files": {"file": ("a", png(IMAGE))}},
        {"files": {"file": (None, png(IMAGE))}},
    ],
    ids=["raw", "curl", "npy", "colour npy", "zip", "files", "file", "no file name"],
)
def test_an_image_may_arrive_any_way(client, lbp, sent):
    assert np.array_equal(rows(client.post(HISTOGRAMS, **sent)), [lbp.histogram(IMAGE)])
    assert np.array_equal(arrays(client.post(CODES, **sent)), lbp.codes(IMAGE))


def test_a_body_larger_than_the_spool_s_memory_may_come_in_chunks(client, lbp):
    image = noise(1500, 1500).astype(np.float64)  # 18 MB
    data = npy(image)
    chunks = (data[start : start + 100_000] for start in range(0, len(data), 100_000))
    assert np.array_equal(arrays(client.post(CODES, content=chunks)), lbp.codes(image))
    as_json = client.post(CODES, params={"format": "json"}, files={"file": data})
    assert np.array_equal(as_json.json()["codes"], lbp.codes(image))


def test_many_images_come_back_in_order_with_their_names(client, lbp):
    first, second, third = map(png, OTHERS)
    archive = zipped({"z/é.png": second, "a/b.png": third})
    reply = client.post(HISTOGRAMS, files=[("files", ("1.png", first)), ("files", ("x", archive))])
    assert reply.json()["files"] == ["1.png", "z/é.png", "a/b.png"]
    assert np.array_equal(rows(reply), lbp.histograms(OTHERS))


def test_concurrent_calls_get_their_own_answers(client, lbp):
    images = [noise(64, 64, seed=seed) for seed in range(48)]
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(lambda image: client.post(HISTOGRAMS, content=png(image)), images)
    assert np.array_equal(np.vstack([rows(reply) for reply in replies]), lbp.histograms(images))


@pytest.mark.parametrize(
    "options",
    [
        {"grid": "2x3", "norm": "hellinger"},
        {"pyramid": "1x1,2x2", "norm": "l2"},
        {"cell": "16", "norm": "none", "border": "wrap"},
    ],
)
def test_pooling_options_go_in_the_query_or_the_form(client, lbp, options):
    expected = [lbp.histogram(IMAGE, **options)]
    in_query = client.post(HISTOGRAMS, params=options, content=png(IMAGE))
    in_form = client.post(HISTOGRAMS, data=options, files={"file": png(IMAGE)})
    assert np.array_equal(rows(in_query), expected)
    assert np.array_equal(rows(in_form), expected)
    assert in_query.json()["layout"]["length"] == len(expected[0])


def test_histogram_formats_hold_the_same_values(client, lbp):
    files = [("files", (f"{index}.png", png(image))) for index, image in enumerate(OTHERS)]
    expected = lbp.histograms(OTHERS)

    def ask(name):
        return client.post(HISTOGRAMS, params={"format": name}, files=files)

    assert np.array_equal(arrays(ask("npy")), expected)
    assert np.array_equal(arrays(ask("npz"))["histograms"], expected)
    assert arrays(ask("npz"))["files"].tolist() == ["0.png", "1.png", "2.png"]
    header, *lines = csv.reader(io.StringIO(ask("CSV").text))
    assert header[:2] == ["file", "h0"] and len(header) == 257
    assert np.array_equal(np.array([line[1:] for line in lines], np.float32), expected)


def test_names_stay_text_in_csv(client):
    names = ["=1+1", "@SUM(A1)", "-2+3", 'a,"b".png']
    archive = zipped(dict.fromkeys(names, png(IMAGE)))
    reply = ok(client.post(HISTOGRAMS, params={"format": "csv"}, content=archive))
    _, *lines = csv.reader(io.StringIO(reply.text))
    assert [line[0] for line in lines] == ["'=1+1", "'@SUM(A1)", "'-2+3", names[3]]


@pytest.mark.parametrize("name", ["lbp-8-1-u2", "natural-7x7-d10"])
def test_code_formats_hold_the_same_map(client, name):
    expected = fernery.load(name).codes(IMAGE, border="edge")

    def ask(format):
        options = {"format": format, "border": "edge"}
        return ok(client.post(f"/v1/descriptors/{name}/codes", params=options, content=png(IMAGE)))

    for found in (arrays(ask("npy")), imagecodecs.png_decode(ask("png").content)):
        assert found.dtype == expected.dtype and np.array_equal(found, expected)
    assert ask("json").json()["codes"] == expected.tolist()
    colours = np.asarray(Image.open(io.BytesIO(ask("preview").content)).convert("RGB"))
    assert colours.shape == (*IMAGE.shape, 3)
    pairs = np.unique(np.column_stack([expected.ravel(), colours.reshape(-1, 3)]), axis=0)
    assert len(pairs) == len(np.unique(expected))  # one colour a code
    assert len(np.unique(pairs[:, 1:], axis=0)) > 50


def test_npz_holds_every_member(client):
    forest = fernery.train(objective="random", trees=3, scales=[1, 2])
    ok(client.post("/v1/descriptors/import?name=three", content=forest.to_json()), 201)
    route = "/v1/descriptors/three/codes"
    maps = arrays(client.post(route, params={"format": "npz"}, content=png(IMAGE)))
    assert list(maps) == ["member_0", "member_1", "member_2"]
    for member, found in enumerate(maps.values()):
        assert np.array_equal(found, forest.codes(IMAGE, member))
    second = arrays(client.post(route, params={"member": 1}, content=png(IMAGE)))
    assert np.array_equal(second, maps["member_1"])
    refused(client.post(route, params={"member": 3}, content=png(IMAGE)), 422, "0 to 2")


@pytest.mark.parametrize(
    ("route", "accept", "expected"),
    [
        (HISTOGRAMS, "*/*", "application/json"),
        (HISTOGRAMS, "text/csv", "text/csv"),
        (HISTOGRAMS, "application/x-npy", "application/x-npy"),
        (HISTOGRAMS, "application/json;q=0.5, text/*", "text/csv"),
        (CODES, "*/*", "application/octet-stream"),
        (CODES, "*/*, image/png", "image/png"),
        (CODES, "application/json, text/plain, */*", "application/json"),
        (f"{CODES}?format=png", "application/json", "image/png"),
    ],
)
def test_accept_chooses_the_format(client, route, accept, expected):
    reply = ok(client.post(route, content=png(IMAGE), headers={"accept": accept}))
    assert reply.headers["content-type"].startswith(expected)


def test_a_mask_is_shared_or_one_for_each_image(client):
    small, large = np.zeros((2, *IMAGE.shape, 3), np.uint8)
    small[5:7, 5:7, 2] = large[5:8, 5:8, 2] = 1  # a blue so dark that its grey is 0

    def counted(*masks):
        files = [("files", png(IMAGE))] * 2 + [("mask", png(mask)) for mask in masks]
        return client.post(HISTOGRAMS, params={"norm": "none"}, files=files)

    assert rows(counted(small)).sum(axis=1).tolist() == [4, 4]
    assert rows(counted(large, small)).sum(axis=1).tolist() == [9, 4]
    refused(counted(small, small, small), 422, "3 masks for 2 images")
    refused(counted(small[:9]), 422, "mask", "(9, 50)")
    refused(client.post(CODES, files={"file": png(IMAGE), "mask": png(small)}), 422, "mask")


def test_a_file_of_several_pages_needs_a_frame(client, lbp):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as tiff:
        for image in OTHERS:
            tiff.write(image)
    refused(client.post(CODES, content=file.getvalue()), 422, "frame")
    chosen = client.post(CODES, params={"frame": 2}, content=file.getvalue())
    assert np.array_equal(arrays(chosen), lbp.codes(OTHERS[2]))


def test_a_preview_is_small_and_in_eight_bits(client):
    deep = np.tile(np.linspace(1000, 2000, 400).astype(np.uint16), (200, 1))
    reply = ok(client.post("/v1/previews", params={"size": 100}, content=png(deep)))
    picture = imagecodecs.png_decode(reply.content)
    assert picture.shape == (50, 100) and picture.dtype == np.uint8
    assert picture[0, 0] < 5 and picture[0, -1] > 250


TWO = [("files", ("a.png", png(IMAGE))), ("files", ("b.png", png(IMAGE[:20])))]


@pytest.mark.parametrize(
    ("route", "sent", "status", "words"),
    [
        (HISTOGRAMS, {}, 422, "no image"),
        (HISTOGRAMS, {"content": b"not an image"}, 415, "PNG"),
        (HISTOGRAMS, {"content": png(IMAGE)[:200]}, 422, "cut off"),
        (HISTOGRAMS, {"files": [TWO[0], ("files", ("c.png", png(IMAGE)[:99]))]}, 422, "c.png"),
        (HISTOGRAMS, {"files": {"picture": png(IMAGE)}}, 422, "'files'"),
        (f"{HISTOGRAMS}?grid=30x30", {"files": TWO}, 422, "b.png"),
        (f"{HISTOGRAMS}?cell=8", {"files": TWO}, 422, "b.png"),
        (f"{HISTOGRAMS}?gird=2x2", {"files": TWO}, 422, "gird"),
        (f"{HISTOGRAMS}?grid=two", {"files": TWO}, 422, "grid"),
        (f"{HISTOGRAMS}?grid=2&cell=8", {"files": TWO}, 422, "only one"),
        (f"{HISTOGRAMS}?grid=2", {"files": TWO, "data": {"grid": "3"}}, 422, "twice"),
        (f"{HISTOGRAMS}?format=png", {"files": TWO}, 422, "csv"),
        (HISTOGRAMS, {"files": TWO, "headers": {"accept": "image/gif"}}, 406, "text/csv"),
        (CODES, {"files": TWO}, 422, "one image"),
        ("/v1/descriptors/nobody/codes", {"content": png(IMAGE)}, 404, "nobody"),
    ],
)
def test_a_bad_call_is_told_the_cause(client, route, sent, status, words):
    refused(client.post(route, **sent), status, words)
