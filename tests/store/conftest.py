from contextlib import closing

import pytest

from calibrant.project.workspace import Workspace
from support.postgres import database_url, postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request):
    """What CALIBRANT_DATABASE_URL would hold for an empty store."""
    return request.getfixturevalue("database_url") if request.param == "postgresql" else None


@pytest.fixture
def store(address, tmp_path):
    with closing(Workspace(tmp_path, address)) as workspace:
        yield workspace.store
