"""Whatever Python users pass as an image gives what the same file gives."""

import gzip
import io

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import fernery
from fernery.errors import InvalidInputError
from fernery.estimators import HistogramTransformer, ImageClassifier
from fernery.images.files import decode
from tests.classify.makers import crops, drawn, stripes

PHOTO = data.astronaut()[100:164, 180:260]
LBP = fernery.load("lbp-8-1")


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return exif


RGB = Image.fromarray(PHOTO)
FILES = {
    "palette": saved(RGB.quantize(64), "PNG"),
    "palette with transparency": saved(RGB.quantize(64), "PNG", transparency=bytes(range(64))),
    "gif": saved(RGB, "GIF"),
    "cmyk": saved(RGB.convert("CMYK"), "TIFF"),
    "one bit": saved(RGB.convert("1"), "PNG"),
    "grey and alpha": saved(Image.fromarray(PHOTO[..., :2]), "PNG"),
    "soft alpha": saved(Image.fromarray(np.dstack([PHOTO, PHOTO[..., 0]])), "PNG"),
    "16 bits": saved(Image.fromarray(PHOTO[..., 0].astype(np.uint16) * 250), "PNG"),
    "floats": saved(Image.fromarray(PHOTO[..., 0] / np.float32(255)), "TIFF"),
    "turned": saved(RGB, "PNG", exif=turned()),
    "turned tiff": saved(RGB, "TIFF", exif=turned()),
}
CHANGED_BY_PILLOW = {
    "jpeg": saved(RGB, "JPEG", exif=turned()),
    "deep colour": bytes(imagecodecs.png_encode(PHOTO.astype(np.uint16) * 3)),
}


@pytest.mark.parametrize("name", FILES | CHANGED_BY_PILLOW)
def test_every_way_to_hold_a_file(name, tmp_path):
    content, path = (FILES | CHANGED_BY_PILLOW)[name], tmp_path / "image"
    path.write_bytes(content)
    expected = LBP.codes(decode(content))
    with path.open("rb") as file, Image.open(path) as opened:
        for source in (
            path,
            str(path),
            content,
            bytearray(content),
            gzip.compress(content),
            file,
            file,
            opened,
        ):
            assert_array_equal(LBP.codes(source), expected)
        opened.load()
        if name in FILES:
            assert_array_equal(fernery.read_image(opened), decode(content, color=True))


@pytest.mark.parametrize("mode", ["YCbCr", "HSV", "LAB", "RGBX", "RGBa", "PA"])
def test_other_modes_are_read_as_their_colours(mode):
    image = RGB.convert("RGBA" if mode == "RGBa" else "RGB").convert(mode)
    assert abs(fernery.read_image(image).astype(int) - PHOTO).mean() < 16


def test_a_generator_may_close_each_file(tmp_path):
    images, labels = drawn(stripes, 2, 3)
    paths = [tmp_path / f"{index}.png" for index in range(6)]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)

    def opened(opener):
        for path in paths:
            with opener(path) as file:
                yield file

    expected = LBP.histograms(images)
    for opener in (Image.open, lambda path: path.open("rb")):
        assert_array_equal(LBP.histograms(opened(opener)), expected)
        assert_array_equal(HistogramTransformer(LBP).fit_transform(opened(opener)), expected)
    learned = HistogramTransformer({"patches": 500}).fit_transform(iter(images))
    assert_array_equal(learned, HistogramTransformer({"patches": 500}).fit_transform(paths))
    fitted = ImageClassifier(LBP).fit(opened(Image.open), iter(labels))
    assert_array_equal(fitted.predict(np.array(list(map(str, paths)))), labels)
    assert fitted.score_samples(paths).min() > 0.5


@pytest.mark.parametrize("one", [PHOTO, PHOTO[..., 0], RGB, "image.png", FILES["gif"]])
def test_one_image_is_never_taken_for_many(one):
    with pytest.raises(InvalidInputError, match="pass a list"):
        LBP.histograms(one)


@pytest.mark.parametrize("count", [2, 4, 5, 12])
def test_bands_are_chosen_and_never_dropped(count):
    image = np.random.default_rng(0).integers(0, 256, (64, 64, count), np.uint8)
    for call in (LBP.codes, lambda i: LBP.histograms([i]), lambda i: fernery.train(i[None])):
        with pytest.raises(InvalidInputError, match="`bands`") as refusal:
            call(image)
        assert refusal.value.code == "bands_required"
    with pytest.raises(InvalidInputError, match="may be one"):
        LBP.histograms(image)
    assert_array_equal(LBP.codes(image, bands=1), LBP.codes(image[..., 1]))
    assert_array_equal(fernery.read_image(image, bands="1,1,0"), image[..., [1, 1, 0]])
    with pytest.raises(InvalidInputError, match=f"no band {count}"):
        LBP.codes(image, bands=count)


def test_alpha_and_narrow_patches_need_no_option():
    alpha = np.full(PHOTO.shape[:2], 255, np.uint8)
    alpha[:9] = 0
    assert_array_equal(LBP.codes(np.dstack([PHOTO, alpha])), LBP.codes(PHOTO))
    patches = np.random.default_rng(0).integers(0, 256, (200, 9, 3), np.uint8)
    assert fernery.train(patches, support=[9, 3], depth=3).info["data"]["images"] == 200


FOREST = fernery.train([PHOTO], support=(4, 7), scales=[1, 2.2], depth=5, patches=2000)
SIFT = fernery.train([PHOTO], kind="quantizer", method="kmeans", trees=1, leaves=8, patch=8, step=2)


@pytest.mark.parametrize("descriptor", [LBP, FOREST, SIFT], ids=["lbp", "forest", "sift"])
@pytest.mark.parametrize("border", ["valid", "wrap"])
def test_masked_pixels_are_never_read(descriptor, border):
    grey, hole = PHOTO[..., 0], np.zeros(PHOTO.shape[:2], bool)
    hole[20:30, 1:9] = True
    found = descriptor.codes(np.ma.array(grey, mask=hole), len(descriptor.members) - 1, border)
    for filling in (0, 255):
        codes = descriptor.codes(np.where(hole, filling, grey), len(descriptor.members) - 1, border)
        assert_array_equal(found.compressed(), codes[~found.mask])
    counts = descriptor.histogram(np.ma.array(grey, mask=hole), norm="none", border=border)
    bins = descriptor.members[-1].bins
    assert_array_equal(counts[-bins:], np.bincount(found.compressed(), minlength=bins))
    assert 0 < found.mask.mean() < 0.3


def test_only_the_positions_that_touch_a_missing_pixel_are_lost():
    image = PHOTO[..., 0].astype(float)
    image[30, 40] = np.nan
    whole = FOREST.select([0]).histogram(PHOTO[..., 0], norm="none").sum()
    for options in ({"image": np.ma.masked_invalid(image)}, {"image": image, "mask": image >= 0}):
        assert FOREST.select([0]).histogram(norm="none", **options).sum() == whole - 4 * 7


def test_a_missing_margin_gives_the_image_inside():
    framed = np.ma.masked_equal(
        np.pad(PHOTO.astype(int), ((5, 9), (0, 30), (0, 0)), "constant", constant_values=-1), -1
    )
    assert_array_equal(
        FOREST.histogram(framed, grid=2), FOREST.histogram(PHOTO.astype(int), grid=2)
    )


def test_a_classifier_is_not_misled_by_missing_pixels():
    fitted, (images, labels) = fernery.fit_classifier(*crops(5), grid=1), crops(4, 96, seed=1)
    outside = np.hypot(*(np.indices((96, 96)) - 48)) > 40
    masked = [
        np.ma.array(np.where(outside, 0, image).astype("u1"), mask=outside) for image in images
    ]
    assert fitted.predict(masked).tolist() == labels.tolist()
    evidence = fitted.evidence(masked[0])
    assert evidence.map.shape == (96, 96)
    assert evidence.map.sum() == pytest.approx(fitted.scores(masked[:1]).max(), abs=1e-3)
