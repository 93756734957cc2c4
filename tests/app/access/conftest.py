import pytest

from app.access import passwords
from tests.app.front import served


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(passwords, "COST", (16, 8, 1))
    with served(tmp_path) as site:
        yield site
