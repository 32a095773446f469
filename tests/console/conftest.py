import pytest

from tests.client.aids import web  # noqa: F401
from tests.console.browser import browser, new_page, wheel_env  # noqa: F401
from tests.console.visitor import Visitor


@pytest.fixture
def visitor(runtime):
    return Visitor(runtime)
