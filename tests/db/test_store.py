import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from autotune.db.records import Best, Machine, Part, Subject, Summary, Trial
from autotune.db.store import Store
from autotune.errors import DatabaseError
from tests.db.damaged import NO_DATABASES, contents

MACHINE = Machine("znver4", "features", 2)
SUBJECT = Subject("group", "space", MACHINE)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "at.db")


def test_trials_come_back_as_they_were_stored_and_in_order(store):
    trials = [
        Trial({"tile": 8, "pack": True, "order": "ij"}, "ok", 1.25e-7),
        Trial({"tile": 1, "pack": False, "order": "ji"}, "crashed", None, "SIGSEGV"),
    ]
    for trial in trials:
        store.add_trial(SUBJECT, trial)
    assert repr(store.trials(SUBJECT)) == repr(trials)
    assert store.count(SUBJECT) == 2


def test_a_new_best_replaces_the_old_even_if_its_time_is_longer(store):
    store.set_best(SUBJECT, Best({"tile": 8}, 1.0, 2.0))
    store.set_best(SUBJECT, Best({"tile": 4}, 1.5, 3.0))
    assert store.best(SUBJECT) == Best({"tile": 4}, 1.5, 3.0)


@pytest.mark.parametrize(
    "other",
    [
        replace(SUBJECT, group="other"),
        replace(SUBJECT, space="other"),
        replace(SUBJECT, machine=replace(MACHINE, cpu="other")),
        replace(SUBJECT, machine=replace(MACHINE, features="other")),
        replace(SUBJECT, machine=replace(MACHINE, threads=1)),
    ],
)
def test_each_part_of_the_key_separates_records(store, other):
    store.set_best(SUBJECT, Best({"tile": 8}, 1.0, 2.0))
    store.add_trial(SUBJECT, Trial({"tile": 8}, "ok", 1.0))
    assert (store.best(other), store.trials(other), store.count(other)) == (None, [], 0)
    store.set_best(other, Best({"tile": 4}, 1.0, 2.0))
    assert [store.best(each).config["tile"] for each in (SUBJECT, other)] == [8, 4]


def test_a_summary_adds_up_the_groups_by_their_uses(store):
    second = replace(SUBJECT, group="second")
    for _ in range(2):
        store.add_workload("key", "f 8x8", MACHINE, [Part(SUBJECT, "a.", 1), Part(second, "b.", 3)])
    assert store.summaries() == []
    for subject in (SUBJECT, second):
        store.add_trial(subject, Trial({"tile": 8}, "ok", 1.0))
        store.set_best(subject, Best({"tile": 8}, 1.0, 2.0))
    config = {"a.tile": 8, "b.tile": 8}
    assert store.summaries() == [Summary("f 8x8", "znver4, 2 threads", 2, 4.0, 8.0, config)]


def test_asking_creates_nothing(tmp_path):
    store = Store(tmp_path / "folder" / "at.db")
    assert (store.best(SUBJECT), store.trials(SUBJECT), store.summaries()) == (None, [], [])
    assert not (tmp_path / "folder").exists()


@pytest.mark.parametrize("name", ["a?b.db", "a#b %41.db", "ü:memory:", "new/folders/at.db"])
def test_a_path_is_taken_literally(tmp_path, name):
    Store(str(tmp_path / name)).add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [tmp_path / name]
    assert Store(tmp_path / name).count(SUBJECT) == 1


def test_a_url_names_the_same_database_as_its_path(tmp_path, store):
    Store(f"sqlite:///{tmp_path}/at.db").add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert store.count(SUBJECT) == 1


@pytest.mark.parametrize("url", ["sqlite://", "sqlite:///:memory:", "nonsense://", "://"])
def test_a_url_that_cannot_keep_results_is_refused(url):
    with pytest.raises(DatabaseError):
        Store(url)


def test_an_empty_file_becomes_a_database(tmp_path, store):
    (tmp_path / "at.db").touch()
    assert store.summaries() == []
    store.add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert store.count(SUBJECT) == 1


@pytest.mark.parametrize("kind", NO_DATABASES)
def test_what_is_no_database_is_refused_and_left_alone(tmp_path, store, kind):
    make, message = NO_DATABASES[kind]
    make(tmp_path / "at.db")
    before = contents(tmp_path)
    with pytest.raises(DatabaseError, match=message):
        store.summaries()
    with pytest.raises(DatabaseError, match=message):
        store.add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert contents(tmp_path) == before


def test_a_path_through_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DatabaseError, match="Not a directory"):
        Store(tmp_path / "file" / "at.db").summaries()


def test_neighbours_are_of_the_same_family_or_group_on_the_same_cpu(store):
    own = replace(SUBJECT, family="family", shape=(8, 8))
    near = [
        replace(own, group="larger", shape=(16, 8)),
        replace(own, machine=replace(MACHINE, threads=1)),
        replace(SUBJECT, space="older"),
    ]
    far = [
        replace(own, group="other", family="other"),
        replace(SUBJECT, group="no family"),
        replace(own, machine=replace(MACHINE, cpu="other")),
        replace(own, machine=replace(MACHINE, features="other")),
    ]
    for number, subject in enumerate([*near, own, *far]):
        store.set_best(subject, Best({"tile": number}, 1.0, 2.0))
    expected = [(subject, Best({"tile": n}, 1.0, 2.0)) for n, subject in enumerate(near)]
    assert repr(store.neighbours(own)) == repr(expected)
    assert store.neighbours(SUBJECT) == expected[1:]


def test_a_config_that_is_not_json_is_left_out_with_a_warning(tmp_path, store):
    store.set_best(SUBJECT, Best({}, 1.0, 1.0))
    with closing(sqlite3.connect(tmp_path / "at.db")) as connection, connection:
        connection.execute("update bests set config = '{'")
    with pytest.warns(match="malformed"):
        assert store.best(SUBJECT) is None


WRITER = """
import sys
from autotune.db.records import Machine, Subject, Trial
from autotune.db.store import Store

store, subject = Store(sys.argv[1]), Subject("group", "space", Machine("znver4", "features", 2))
print("ready", flush=True)
sys.stdin.read()
for number in range(50):
    store.add_trial(subject, Trial({"writer": sys.argv[2], "number": number}, "ok", 1.0))
"""


def test_four_processes_create_one_database_and_lose_no_trial(store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", WRITER, store.name]
    writers = [subprocess.Popen([*command, name], **pipes) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    found = sorted(tuple(trial.config.values()) for trial in store.trials(SUBJECT))
    assert found == [(name, number) for name in "abcd" for number in range(50)]
