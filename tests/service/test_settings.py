import json
import logging
import re
from pathlib import Path

import pytest

from fernery import logs
from fernery.settings import Settings


def test_the_docs_list_every_setting_and_no_other():
    page = Path(__file__).parents[2].joinpath("docs/settings.md").read_text()
    documented = set(re.findall(r"^\| `FERNERY_(\w+)`", page, re.MULTILINE))
    assert documented == {name.upper() for name in Settings.model_fields} | {"THREADS"}


def test_settings_are_read_as_people_type_them(monkeypatch):
    monkeypatch.setenv("FERNERY_ALLOWED_HOSTS", "a.example, b.example")
    monkeypatch.setenv("FERNERY_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("FERNERY_API_KEY", "")
    monkeypatch.setenv("FERNERY_MAX_FILES", "7")
    settings = Settings()
    assert settings.allowed_hosts == ("a.example", "b.example")
    assert (settings.log_level, settings.api_key, settings.limits.max_files) == ("debug", None, 7)


@pytest.mark.parametrize("formatter", [logs._JsonLines(), logs._Readable()])
def test_a_users_text_cannot_forge_a_log_line(formatter):
    forged = "x\n12:00:00 ERROR \x1b[2J"
    record = logging.makeLogRecord({"msg": "Got %s", "args": (forged,), "file": forged})
    assert formatter.format(record).isprintable()


def test_a_log_line_carries_its_fields_and_the_request_id():
    token = logs.request_id.set("r1")
    line = logs._JsonLines().format(logging.makeLogRecord({"msg": "Hello", "job": "j1"}))
    logs.request_id.reset(token)
    assert json.loads(line).items() >= {"message": "Hello", "job": "j1", "request_id": "r1"}.items()
