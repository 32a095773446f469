import pytest

from tests.endpoints.sites import Sites


@pytest.fixture
def sites(runtime):
    runtime._http = Sites()
    runtime.configure({})
    return runtime._http


@pytest.fixture
def endpoints(scheduler):
    return scheduler.endpoints
