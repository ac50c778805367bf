import io

import pytest

from fernery.api.forms import FormReader


@pytest.mark.parametrize(
    ("parameters", "name"),
    [
        (b"filename*=UTF-8''%C3%A9rable%2F1%3B.png", "érable/1;.png"),
        (b"filename=\"=?utf-8?B?w6kucG5n?=\"; filename*=utf-8''%C3%A9.png", "é.png"),  # .NET
        (b"FILENAME*=\"utf-8'fr'%C3%A9.png\"; filename=e.png", "é.png"),
        (b"filename*=iso-8859-1''%E9.png", "é.png"),
        (b"filename*=utf-8''%E9.png", "\ufffd.png"),
        (b"filename=e.png; filename*=klingon''%E9.png", "e.png"),
        (b"filename=e.png; filename*=utf-8''", "e.png"),
        ('filename="é%20.png"'.encode(), "é%20.png"),
    ],
)
def test_a_file_is_named_by_its_extended_name_if_it_has_one(parameters, name):
    names, spool = [], io.BytesIO()
    form = FormReader("multipart/form-data; boundary=b", spool, lambda name, *_: names.append(name))
    form.write(b"--b\r\nContent-Disposition: form-data; name=files; %b\r\n\r\n" % parameters)
    form.write(b"pixels\r\n--b--\r\n")
    assert (names, spool.getvalue()) == ([name], b"pixels")
