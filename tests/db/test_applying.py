"""Applying from a database that is missing, read-only, old or malformed."""

import multiprocessing
import os
import tempfile
import warnings
from pathlib import Path

import pytest

import autotune as at
from autotune.compiler.runtime import cache
from autotune.db.records import Best, Trial
from autotune.db.store import Store
from autotune.errors import DatabaseError
from tests.agree import floats
from tests.db.damaged import contents, execute
from tests.db.samples import pretend_tuned
from tests.db.servers import only_sqlite

X = floats(64, 64)
NOBODY = 65534


@at.jit
def double(x):
    return x * 2


def applied(db=None):
    compiled = at.compile(double.workload(X), db=db)
    assert (compiled(X) == X * 2).all()
    return compiled.origin


def test_a_missing_default_database_is_no_news_and_is_not_created(tmp_path):
    with warnings.catch_warnings(action="error"):
        assert applied() == "default"
    assert not contents(tmp_path)


@pytest.mark.parametrize("spelling", ["{}", "sqlite:///{}"])
def test_a_missing_named_database_gets_a_warning_and_is_not_created(
    monkeypatch, tmp_path, spelling
):
    location = spelling.format(tmp_path / "folder" / "at.db")
    with pytest.warns(match="no database .*at.db"):
        assert applied(location) == "default"
    monkeypatch.setenv("AUTOTUNE_DB", location)
    with pytest.warns(match="no database .*at.db"):
        assert applied() == "default"
    assert not contents(tmp_path)


def test_strict_refuses_a_workload_until_it_is_tuned(monkeypatch):
    monkeypatch.setenv("AUTOTUNE_STRICT", "1")
    with pytest.raises(at.Error, match="AUTOTUNE_STRICT"):
        double(X)
    pretend_tuned(Store(), double.workload(X))
    assert applied() == "tuned"
    with pytest.raises(at.Error, match="AUTOTUNE_STRICT"):
        double(X[:32])


@pytest.mark.parametrize("spoil", [lambda c: {"unknown": 1}, lambda c: dict.fromkeys(c, -1), list])
def test_a_malformed_config_is_not_applied(place, store, spoil):
    subject = pretend_tuned(store, double.workload(X))
    store.set_best(subject, Best(spoil(store.best(subject).config), 1.0, 2.0))
    with pytest.warns(match="malformed"):
        assert applied(place("at.db")) == "default"


@only_sqlite
def test_a_config_of_another_version_of_the_space_does_not_count_as_tuned(store):
    pretend_tuned(store, double.workload(X))
    execute(store.name, "update groups set space = 'older'")
    assert applied(store.name) != "tuned"


def as_another_user(function):
    """In a child, since permissions do not bind root."""

    def run():
        if os.geteuid() == 0:
            os.setuid(NOBODY)
        function()

    (child := multiprocessing.get_context("fork").Process(target=run)).start()
    child.join()
    assert child.exitcode == 0


@pytest.fixture
def open_folder():
    """One that every user can reach, which pytest's own are not."""
    mask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)
    os.umask(mask)


AS_VERSION_1 = [
    "drop index ix_groups_family",
    "alter table groups drop column family",
    "alter table groups drop column shape",
    "alter table trials drop column code",
    'alter table bests drop column "default"',
    "update autotune_version set version = 1",
]


@pytest.mark.parametrize("edits", [[], AS_VERSION_1])
def test_a_read_only_database_and_cache_are_applied_from(monkeypatch, open_folder, edits):
    def apply():
        with monkeypatch.context() as patch:
            patch.setattr(cache, "object_code", None)
            assert applied(store.name) == "tuned"
        assert (at.jit(double.function)(X[:5]) == X[:5] * 2).all()  # compiled, and not kept
        with pytest.raises(DatabaseError, match="readonly"):
            store.add_trial(subject, Trial({}, "ok", 1.0))

    monkeypatch.setenv("AUTOTUNE_CACHE", str(open_folder / "cache"))
    store = Store(open_folder / "at.db")
    subject = pretend_tuned(store, double.workload(X))
    for edit in edits:
        execute(store.name, edit)
    applied(store.name)
    for path in [open_folder, *open_folder.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    before = contents(open_folder)
    as_another_user(apply)
    assert contents(open_folder) == before
