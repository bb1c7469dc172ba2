"""Listing and pruning."""

from dataclasses import replace
from datetime import timedelta

import pytest

import autotune as at
from autotune.db.records import Part, Tally, Trial
from autotune.workload import machine_of
from tests.agree import floats
from tests.db.samples import days_ago, fill, pretend_tuned
from tests.db.servers import only_sqlite

WEEK = timedelta(days=7)


@pytest.fixture
def database(place, store):
    return at.Database(place("at.db"))


@pytest.fixture
def subjects(place, store):
    here = machine_of(at.Target())
    return {
        "stale": fill(store, "matmul 8x8", here, space="old", age=40),
        "matmul": fill(store, "matmul 8x8", here),
        "single": fill(store, "matmul 8x80", replace(here, threads=1), age=10),
        "foreign": fill(store, "csr_matmul 8x8", replace(here, cpu="power9"), age=20),
    }


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["csr_matmul 8x8", "matmul 8x80", "matmul 8x8"]),
        ({"workload": "MatMul"}, ["matmul 8x80", "matmul 8x8"]),
        ({"workload": "8x8 *matmul"}, ["csr_matmul 8x8", "matmul 8x8"]),
        ({"workload": "m_tmul"}, []),
        ({"workload": "%"}, []),
        ({"target": "host"}, ["matmul 8x80", "matmul 8x8"]),
        ({"target": at.Target(threads=1)}, ["matmul 8x80"]),
        ({"target": "power9"}, ["csr_matmul 8x8"]),
        ({"threads": 2}, ["csr_matmul 8x8", "matmul 8x8"]),
        ({"since": 2 * WEEK}, ["matmul 8x80", "matmul 8x8"]),
        ({"since": timedelta.max, "limit": 1}, ["matmul 8x8"]),
    ],
)
def test_a_listing_is_filtered(database, subjects, filters, expected):
    assert [summary.workload for summary in database.list(**filters)] == expected


def test_trials_are_filtered(store, database):
    workload = at.jit(lambda a: a + 1).workload(floats(8))
    outcomes = [("ok", 2.0), ("wrong", None), ("ok", 1.0), ("timeout", None), ("ok", 3.0)]
    trials = [Trial({"n": n}, *o, created=days_ago(12 - 3 * n)) for n, o in enumerate(outcomes)]
    store.add_trials(pretend_tuned(store, workload), trials)

    def found(**filters):
        return [trial.config["n"] for trial in database.trials(workload, **filters)]

    assert found() == [0, 1, 2, 3, 4] and found(limit=2) == [3, 4]
    assert found(status="ok") == [0, 2, 4] and found(status=["wrong", "timeout"]) == [1, 3]
    assert found(since=WEEK) == [2, 3, 4]
    assert found(fastest=True) == [2, 0, 4, 1, 3] and found(fastest=True, limit=1) == [2]
    assert database.list(workload) == [database.best(workload)]
    with pytest.raises(ValueError, match="unknown status 'good'"):
        found(status="good")


# The tiles of the trials that are left where some go, and the bests that go. Tile 8 is the best,
# 4 has the shortest time, and 2 crashed.
EVERY = ["stale", "matmul", "single", "foreign"]


@pytest.mark.parametrize(
    ("filters", "left", "bests"),
    [
        ({}, {"stale": [8]}, []),
        ({"threads": 2}, {"stale": [8]}, []),
        ({"bests": True}, {"stale": []}, ["stale"]),
        ({"stale": True, "failed": True}, {"stale": [1, 4, 8]}, []),
        ({"failed": True}, {name: [1, 4, 8] for name in EVERY}, []),
        ({"keep": 1}, {name: [4, 8] for name in EVERY}, []),
        ({"keep": 0, "workload": "matmul", "threads": 1}, {"single": [8]}, []),
        ({"keep": 0, "workload": "8x80", "bests": True}, {"single": []}, ["single"]),
        ({"older_than": 2 * WEEK}, {"stale": [8], "foreign": [8]}, []),
        ({"older_than": 4 * WEEK, "bests": True}, {"stale": []}, ["stale"]),
        ({"older_than": 9 * WEEK, "bests": True}, {}, []),
        ({"other_machines": True}, {"foreign": [8]}, []),
        ({"other_machines": True, "bests": True}, {"foreign": []}, ["foreign"]),
    ],
)
def test_pruning_drops_what_it_says_and_no_more(
    everything, store, database, subjects, filters, left, bests
):
    expected = Tally(sum(4 - len(tiles) for tiles in left.values()), len(bests))
    before = everything()
    assert database.prune(**filters, dry_run=True) == expected and everything() == before
    assert database.prune(**filters) == expected
    for name, subject in subjects.items():
        tiles = [trial.config["tile"] for trial in store.trials(subject)]
        assert (tiles, store.best(subject) is None) == (left.get(name, [1, 2, 4, 8]), name in bests)


def test_a_slow_trial_is_no_failure(store, database):
    store.add_trial(fill(store, "f"), Trial({"tile": 16}, "slow"))
    assert database.prune(failed=True) == Tally(1, 0)


def test_the_best_counts_the_uses_that_were_stored(store, database):
    workload = at.jit(lambda a: a + 1).workload(floats(8))
    subject = pretend_tuned(store, workload)
    store.add_workload(workload.record_key, str(workload), subject.machine, [Part(subject, "", 7)])
    assert database.best(workload).time == 7.0 and database.list() == [database.best(workload)]


def test_pruning_a_workload_spares_a_group_that_another_uses(store, database):
    shared = fill(store, "f")
    store.add_workload("other key", "g", shared.machine, [Part(shared, "", 1)])
    assert database.prune(workload="f", keep=0, bests=True) == Tally(0, 0)
    assert database.prune(workload="*", keep=0, bests=True) == Tally(4, 1)


@only_sqlite
def test_pruning_gives_space_back(tmp_path, store, database):
    store.add_trials(fill(store, "f"), [Trial({}, "failed", None, "x" * 1000)] * 1000)
    size = (tmp_path / "at.db").stat().st_size
    database.prune(failed=True)
    assert (tmp_path / "at.db").stat().st_size < size / 10


def test_pruning_creates_no_database(everything, database):
    assert database.prune(keep=0) == Tally(0, 0) and not any(everything())


@pytest.mark.parametrize(
    "filters",
    [
        {"workload": "", "keep": 0},
        {"target": " ", "keep": 0},
        {"keep": -1},
        {"older_than": -WEEK},
        {"older_than": 30},
        {"failed": True, "bests": True},
        {"keep": 3, "bests": True},
    ],
)
def test_a_filter_that_makes_no_sense_drops_nothing(everything, database, subjects, filters):
    before = everything()
    with pytest.raises((ValueError, TypeError)):
        database.prune(**filters)
    assert everything() == before
