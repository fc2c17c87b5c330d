import time

import pytest
import time_machine

from support.bot import bot  # noqa: F401
from support.study import study  # noqa: F401
from support.web import serving


@pytest.fixture
def site(project):
    with serving(project.root) as client:
        yield client


@pytest.fixture
def wait():
    """Lets days pass."""
    with time_machine.travel(time.time()) as clock:
        yield lambda days: clock.shift(days * 86_400)
