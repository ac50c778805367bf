"""The page in a real browser, against a real service."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from fernery.samples import sample_archive, sample_files
from tests.formats.files import images, noise, png, tiff, zipped
from tests.service.helpers import npz
from tests.serving import serve

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)>"


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def visit(page, step):
    page.get_by_role("navigation").get_by_role("link", name=step).click()


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def choose(page, name, data, button="Choose files"):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": data})


def drop(page, path):
    """As from a file manager, which is the only way that a folder's entries arrive."""
    box = page.locator(".drop:visible").bounding_box()
    devtools = page.context.new_cdp_session(page)
    drag = {"x": box["x"] + 10, "y": box["y"] + 10}
    drag["data"] = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, **drag})


def run_curl_line(scope, folder=None, **environment):
    line = scope.locator(".curl code").first.inner_text()
    environment = os.environ | {"no_proxy": "127.0.0.1"} | environment
    done = subprocess.run(["bash", "-c", line], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def expect_picture(scope):
    expect(scope.get_by_role("img")).to_have_js_property("complete", True)
    assert scope.get_by_role("img").evaluate("image => image.naturalWidth") > 100


def expect_tidy(page):
    expect(page.locator("[aria-busy]")).to_have_count(0)
    assert page.get_by_role("alert").all_inner_texts() == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("width", [1280, 360])
def test_from_the_samples_to_a_comparison(page, width, tmp_path):
    page.set_viewport_size({"width": width, "height": 800})
    with serve(tmp_path) as server:
        page.goto(server.url)
        press(page, "Use the samples")
        expect(page.locator(".classes strong")).to_have_text(["brick", "grass", "gravel"])
        expect(page.locator(".classes img")).to_have_count(24)
        expect_tidy(page)

        visit(page, "Learn")
        press(page, "Learn descriptor")
        press(page, "Learn classifier")
        expect(page.locator(".badge")).to_have_text(["succeeded"] * 2)
        expect_tidy(page)

        page.get_by_role("link", name="Explore it").click()
        expect(card(page, "Tests").locator(".node")).to_have_count(15)
        expect(card(page, "Use of codes")).to_contain_text("of 256")
        expect(card(page, "Typical patches").get_by_role("img")).to_have_count(16)
        expect_tidy(page)

        visit(page, "Try")
        press(page, "gravel-09.png")
        expect(page.locator(".verdict")).to_have_text("gravel")
        for title in ("Image", "Code map", "Evidence"):
            expect_picture(card(page, title))
        expect(card(page, "Histogram").locator("g")).to_have_count(256)
        assert run_curl_line(card(page, "Prediction"))["predictions"][0]["label"] == "gravel"
        card(page, "Prediction").get_by_role("button", name="brick").click()
        expect(card(page, "Evidence")).to_contain_text("Red argues for brick")
        expect_tidy(page)

        visit(page, "Compare")
        page.get_by_label("Also learn trees").check()
        press(page, "Compare")
        expect(card(page, "Results").get_by_role("row")).to_have_count(1 + 3 + 4)
        for title in ("Accuracy", "Accuracy against depth", "Confusion matrix"):
            expect_picture(card(page, title))
        expect_tidy(page)


def test_a_dropped_folder_shows_its_classes_and_what_was_skipped(page, server, tmp_path):
    files = images(*(f"my trees/oak/{n}.png" for n in range(120)), f"my trees/{MARKUP}/1.png")
    for name, data in (files | {f"my trees/oak/{MARKUP}.png": png()[:60]}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    page.goto(server.url)
    drop(page, tmp_path / "my trees")
    expect(page.locator(".classes strong")).to_have_text([MARKUP, "oak"])
    expect(page.locator(".classes")).to_contain_text("120 items")
    expect(page.locator(".listing")).to_contain_text(f"{MARKUP}.png")
    expect(page.locator(".listing")).to_contain_text("damaged or cut off")
    press(page, "More of oak")
    expect(page.locator(".classes img")).to_have_count(1 + 16)
    assert page.locator("img[src=x]").count() == 0

    page.once("dialog", lambda question: question.accept())
    press(page, "Delete")
    expect(page.get_by_role("option", name="my trees")).to_have_count(0)
    assert run_curl_line(card(page, "Add a dataset"), tmp_path)["classes"] == {
        MARKUP: 1,
        "oak": 120,
    }


def test_names_stay_text_in_curl_lines(page, server, tmp_path):
    name = 'it\'s $(touch made); "x", é?#'
    (tmp_path / f"{name}.zip").write_bytes(sample_archive("train"))
    page.goto(server.url)
    drop(page, tmp_path / f"{name}.zip")
    expect(page.get_by_role("option", name=name)).to_have_count(1)
    again = run_curl_line(card(page, "Add a dataset"), tmp_path)
    assert again["code"] == "name_taken"
    visit(page, "Learn")
    assert run_curl_line(card(page, "A descriptor"), tmp_path)["name"] == f"{name}-tree"
    assert not (tmp_path / "made").exists()


def test_errors_appear_where_they_happened(page, server):
    page.goto(server.url)
    choose(page, "cut.zip", sample_archive("train")[:1000])
    expect(card(page, "Add a dataset").get_by_role("alert")).to_contain_text("damaged or cut off")
    choose(page, "lonely.zip", zipped(images("oak/1.png", "oak/2.png")))
    expect(page.locator(".classes strong")).to_have_text(["oak"])
    expect(page.get_by_role("alert")).to_have_count(0)
    visit(page, "Learn")
    press(page, "Learn classifier")
    expect(card(page, "A classifier").get_by_role("alert")).to_contain_text("class")
    visit(page, "Try")
    choose(page, "cut.png", png()[:60], "Choose an image")
    expect(card(page, "Code map").get_by_role("alert")).to_contain_text("damaged or cut off")


def test_a_file_of_several_pages_asks_which(page, server):
    page.goto(f"{server.url}/#try")
    choose(page, "scan.tif", tiff(*noise(2, 128, 128)), "Choose an image")
    page.get_by_label("Page").fill("1")
    page.keyboard.press("Tab")
    expect(card(page, "Code map")).to_contain_text("frame=1")
    expect_picture(card(page, "Code map"))


def test_a_job_is_still_there_after_a_reload_and_can_be_cancelled(page, server):
    server.upload("slow", {"samples.zip": sample_archive("train")})
    page.goto(f"{server.url}/#learn")
    card(page, "A descriptor").get_by_label("Trees").first.fill("1000")
    card(page, "A descriptor").get_by_label("Tests").select_option("filter")
    press(page, "Learn descriptor")
    job = page.get_by_role("listitem").filter(has_text="slow-tree")
    expect(job.get_by_role("status")).to_have_text("running")
    page.reload()
    expect(job.get_by_role("progressbar")).to_be_visible()
    press(job, "Cancel")
    expect(job.get_by_role("status")).to_have_text("cancelled")


def test_a_result_too_large_for_the_list_is_still_shown(page, server):
    labels = [f"class {number // 2}" for number in range(200)]
    server.upload("many", {"a.npz": npz(x=noise(200, 9, 9), y=labels)})
    server.run("/v1/evaluations", dataset="many", descriptors=["lbp-8-1-riu2"], method="nn-l1")
    assert server.client.get("/v1/evaluations").json()["items"][0]["result"] is None
    page.goto(f"{server.url}/#compare")
    expect(page.locator(".jobs")).to_contain_text("Highest accuracy")


def test_the_keyboard_walks_a_tree_as_the_model_file_has_it(page, server):
    tests = server.client.get("/v1/descriptors/natural-7x7-d8/export").json()["members"][0]["tests"]
    page.goto(f"{server.url}/#explore")
    page.get_by_label("Descriptor").select_option(label="natural-7x7-d8")
    code = page.get_by_label("Code", exact=True)
    code.fill("5")
    code.press("Enter")
    page.get_by_role("button", name="Answer 1").press("Space")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(code).to_have_value(str(0b11000101))
    at, expected = 0, []
    for bit in "11000101":
        expected.append("{a} \N{MINUS SIGN} {b} ≥ 0".format(**tests[at]))
        at = 2 * at + 1 + int(bit)
    expect(page.locator(".path title")).to_have_text(expected)


def test_every_kind_of_descriptor_can_be_explored(page, server):
    server.upload("kinds", {"samples.zip": sample_archive("train")})
    for method in ("patch", "kmeans"):
        spec = {"kind": "quantizer", "method": method, "trees": 2, "leaves": 4}
        server.run("/v1/descriptors", name=method, dataset="kinds", spec=spec)
    spec = {"support": [3, 5], "scales": [1, 2], "color": True, "thresholds": True, "depth": 3}
    server.run("/v1/descriptors", name="forest", dataset="kinds", spec=spec)
    page.goto(f"{server.url}/#explore")
    for record in server.client.get("/v1/descriptors").json()["items"]:
        page.get_by_label("Descriptor").select_option(record["id"])
        if record["members"] > 1:
            page.get_by_label("Member").fill("1")
            page.keyboard.press("Enter")
        expect_tidy(page)
        assert page.get_by_role("img", name="Mean patch").count() == 1, record["name"]


def test_it_asks_for_the_key_and_never_shows_it(page, tmp_path):
    key = "a-key-for-this-test"
    with serve(tmp_path, workers=0, api_key=key) as server:
        page.goto(server.url)
        for attempt in ("wrong", key):
            page.get_by_label("API key", exact=True).fill(attempt)
            page.keyboard.press("Enter")
            if attempt != key:
                expect(page.get_by_role("alert")).to_contain_text("did not accept")
        visit(page, "Try")
        drop(page, sample_files("test")[0])
        expect_picture(card(page, "Code map"))
        assert key not in page.content()
        folder = sample_files("test")[0].parent
        assert "histograms" in run_curl_line(card(page, "Histogram"), folder, FERNERY_API_KEY=key)
    press(page, "brick-10.png")
    expect(card(page, "Code map").get_by_role("alert")).to_have_text(
        re.compile("cannot be reached")
    )
