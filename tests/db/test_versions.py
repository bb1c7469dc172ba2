"""A database as each version of the schema left it."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sql

from autotune.db.records import Best, Machine, Subject, Trial
from autotune.db.schema import VERSION
from autotune.db.store import Store

SUBJECT = Subject("group", "space", Machine("znver4", "features", 2), "family", (8, 8))
BEST = Best({"tile": 8}, 1.0, 2.0)


def restore(version, path):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((Path(__file__).parent / f"versions/{version}.sql").read_text())
    return path


@pytest.fixture(params=range(1, VERSION + 1))
def path(request, tmp_path):
    return restore(request.param, tmp_path / "at.db")


def layout(path):
    inspector = sql.inspect(sql.create_engine(f"sqlite:///{path}", poolclass=sql.NullPool))
    return repr([inspector.get_multi_columns(), inspector.get_multi_indexes()])


def test_every_version_is_read_without_being_written_to(path):
    before, store = path.read_bytes(), Store(path)
    assert store.best(SUBJECT) == BEST
    assert [trial.status for trial in store.trials(SUBJECT)] == ["ok", "crashed"]
    assert store.neighbours(replace(SUBJECT, space="newer")) == [(SUBJECT, BEST)]
    assert [summary.workload for summary in store.summaries()] == ["f 8x8"]
    assert path.read_bytes() == before


def test_the_first_write_brings_every_version_up_to_date(path, tmp_path):
    store, new = Store(path), Trial({"tile": 2}, "ok", 3.0, None, "other code")
    old = store.trials(SUBJECT)
    store.add_trial(SUBJECT, new)
    assert store.trials(SUBJECT) == [*old, new]
    assert repr(store.neighbours(replace(SUBJECT, group="larger"))) == repr([(SUBJECT, BEST)])
    Store(tmp_path / "new.db").add_trial(SUBJECT, new)
    assert layout(path) == layout(tmp_path / "new.db")


def test_an_upgrade_is_undone_with_the_write_that_fails(tmp_path):
    path = restore(1, tmp_path / "at.db")
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), Store(path).connector.writing():
        raise KeyboardInterrupt
    assert path.read_bytes() == before
