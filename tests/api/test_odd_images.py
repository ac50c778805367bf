"""Files and shapes that once failed the API or a job, over HTTP."""

import io

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fernery
from fernery.images.files import decode
from tests.formats.files import noise, npy
from tests.formats.specimens import RARE_KINDS

CODES = "/v1/descriptors/lbp-8-1/codes"


@pytest.mark.parametrize("kind", ["avif animated", "avif animated 10", "png animated 16"])
def test_each_frame_of_an_animation_is_encoded(client, kind):
    for frame in (0, 1):
        reply = client.post(CODES, params={"frame": frame}, content=RARE_KINDS[kind])
        expected = fernery.load("lbp-8-1").codes(decode(RARE_KINDS[kind], frame=frame))
        assert_array_equal(np.load(io.BytesIO(reply.content)), expected)


def test_a_job_reads_lossless_colour_jpegs(server):
    file = bytes(imagecodecs.jpeg8_encode(noise(20, 24, 3), lossless=True))
    server.upload("lossless", {"a.jpg": file})
    assert server.run("/v1/extractions", dataset="lossless", descriptor="lbp-8-1")["images"] == 1


@pytest.mark.parametrize("shape", [(258, 3), (9000, 4)])
def test_the_codes_of_a_narrow_image_come_as_png(client, shape):
    reply = client.post(CODES, params={"format": "png"}, content=npy(noise(*shape)))
    assert_array_equal(decode(reply.content), fernery.load("lbp-8-1").codes(noise(*shape)))
