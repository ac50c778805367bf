import shutil

import pytest

from fernery.service.setup import migrate
from tests.service.helpers import opened, settings_in


@pytest.fixture(scope="session")
def empty_registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    migrate(settings_in(folder))
    return folder


@pytest.fixture
def settings(tmp_path, empty_registry):
    return settings_in(shutil.copytree(empty_registry, tmp_path / "data"))


@pytest.fixture
def service(settings):
    with opened(settings) as service:
        yield service
