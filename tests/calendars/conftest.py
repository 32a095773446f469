import pytest

from duetime.testing import VirtualStack

UK = {"timezone": "Europe/London", "days": "MON-FRI", "hours": "09:00-17:30", "holidays": "GB-ENG"}


@pytest.fixture
def stack():
    """It is Monday 6 January 2031, when London's time is UTC."""
    with VirtualStack(start="2031-01-06T08:00:00Z") as stack:
        stack.scheduler.calendars.put("uk", **UK)
        yield stack


@pytest.fixture
def scheduler(stack):
    return stack.scheduler
