"""Seeded damage to every kind of input gives a result or one of our own errors, and no crash."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fernery.errors import InvalidInputError
from fernery.images.files import decode
from fernery.limits import Limits
from tests.formats.files import images, noise, read, tarred, written, zipped
from tests.formats.specimens import EVERY_KIND

LIMITS = Limits(max_pixels=1 << 20, max_file_bytes=1 << 20, max_unpacked_bytes=1 << 22)
PHOTOS = images("oak/1.png", "elm/2.png")
UPLOADS = {
    "a.zip": zipped(PHOTOS),
    "a.tar": tarred(PHOTOS)[:3072],
    "a.tar.xz": tarred(PHOTOS, "xz"),
    "a.npz": written(np.savez, x=noise(2, 5, 5), y=["a", "b"]),
    "x.npy": written(np.save, noise(2, 5, 5)),
    "y.npy": written(np.save, ["a", "b"]),
    "a.csv": b"file,label,split,lex,ley,rex,rey\n1.png,oak,test,1,2,3,4\nelm/2.png,elm,,,,,\n",
}
EDITS = st.lists(
    st.tuples(st.integers(0, 200) | st.integers(0, 5000), st.binary(max_size=3), st.integers(0, 3)),
    min_size=1,
    max_size=4,
)


def damaged(data, edits):
    data = bytearray(data)
    for at, new, removed in edits:
        at %= len(data)
        data[at : at + (removed or len(new))] = new
    return bytes(data)


@settings(max_examples=400)
@given(st.sampled_from(sorted(EVERY_KIND)), EDITS, st.booleans())
def test_damaged_images(kind, edits, color):
    try:
        image = decode(damaged(EVERY_KIND[kind], edits), color=color, max_pixels=LIMITS.max_pixels)
    except InvalidInputError:
        return
    assert image.shape[2:] in ([(), (3,)] if color else [()])
    assert 0 < image.shape[0] * image.shape[1] <= LIMITS.max_pixels
    assert np.isfinite(image).all()


@pytest.mark.parametrize("name", UPLOADS)
@given(edits=EDITS)
def test_damaged_uploads(name, edits):
    sent = PHOTOS | {"x.npy": UPLOADS["x.npy"], name: damaged(UPLOADS[name], edits)}
    try:
        contents = read(sent, LIMITS)
    except InvalidInputError:
        return
    assert contents.items
    for item in contents.items:
        assert decode(item.stored, frame=item.frame, color=True).shape == item.shape
