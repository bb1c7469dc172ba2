import pytest

from autotune.db.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "at.db")
