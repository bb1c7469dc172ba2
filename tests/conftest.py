import pytest

from autotune.compiler.ir import verifier
from autotune.kernel import forget_compiled_code

verifier.enabled = True


@pytest.fixture(scope="session")
def object_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def locks(tmp_path_factory):
    """Each test process tunes as though it had a machine to itself."""
    return tmp_path_factory.mktemp("locks")


@pytest.fixture(autouse=True)
def own_folders(monkeypatch, tmp_path, object_cache, locks):
    """No test sees the user's database, cache or settings. The default database is missing."""
    for setting in ("AUTOTUNE_DB", "AUTOTUNE_STRICT", "AUTOTUNE_DISABLE"):
        monkeypatch.delenv(setting, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("AUTOTUNE_CACHE", str(object_cache))
    monkeypatch.setenv("AUTOTUNE_THREADS", "2")
    monkeypatch.setattr("autotune.tuner.turns.gettempdir", lambda: locks)
    forget_compiled_code()
