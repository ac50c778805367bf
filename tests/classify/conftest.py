import pytest

import fernery
from tests.classify.makers import samples


@pytest.fixture(scope="session")
def textures():
    """A classifier made with no options."""
    return fernery.fit_classifier(*samples("train"))


@pytest.fixture(scope="session")
def nearest():
    return fernery.fit_classifier(*samples("train"), descriptor="lbp-8-1-u2", method="nn-chi2")
