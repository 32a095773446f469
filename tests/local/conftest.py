from contextlib import ExitStack

import pytest

from duetime.local.shape.limits import Shape
from duetime.local.shape.runtime import ShapedRuntime
from duetime.local.virtual import VirtualHost
from tests.support import START

STEADY = {"aws_request_ms": (10, 10), "site_request_ms": (10, 10), "slow_request_ms": 10}


@pytest.fixture
def shaped():
    """Makes a shaped stack whose minute rule is not started, and whose requests take 10 ms unless told otherwise."""
    with ExitStack() as stack:

        def make(http=None, **limits):
            runtime = ShapedRuntime(VirtualHost(START), Shape(**STEADY | limits), http=http)
            stack.callback(runtime.close)
            return runtime

        yield make
