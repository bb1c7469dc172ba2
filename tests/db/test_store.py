import sqlite3
import traceback
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sql

from autotune.db.records import Best, Part, Summary, Trial
from autotune.db.store import Store
from autotune.errors import DatabaseError
from tests.db.damaged import NO_DATABASES, contents, execute
from tests.db.samples import MACHINE, SUBJECT, fill
from tests.db.servers import only_sqlite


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
def test_each_part_of_the_key_separates_records(place, store, other):
    store.set_best(SUBJECT, Best({"tile": 8}, 1.0, 2.0))
    store.add_trial(SUBJECT, Trial({"tile": 8}, "ok", 1.0))
    assert (store.best(other), store.trials(other), store.count(other)) == (None, [], 0)
    store.set_best(other, Best({"tile": 4}, 1.0, 2.0))
    assert [store.best(each).config["tile"] for each in (SUBJECT, other)] == [8, 4]


def test_a_summary_adds_up_the_groups_by_their_uses(place, store):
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


@only_sqlite
def test_a_url_names_the_same_database_as_its_path(tmp_path, store):
    Store(f"sqlite:///{tmp_path}/at.db").add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert store.count(SUBJECT) == 1


@pytest.mark.parametrize(
    "url", ["sqlite://", "sqlite:///:memory:", "nonsense://", "://", "sqlite:///file:a?uri=true"]
)
def test_a_url_that_cannot_keep_results_is_refused(url):
    with pytest.raises(DatabaseError):
        Store(url)


@only_sqlite
def test_an_empty_file_becomes_a_database(tmp_path, store):
    (tmp_path / "at.db").touch()
    assert store.summaries() == []
    store.add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert store.count(SUBJECT) == 1


@pytest.mark.parametrize("kind", NO_DATABASES)
@only_sqlite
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


def test_neighbours_are_of_the_same_family_or_group_on_the_same_cpu(place, store):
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


def test_a_partly_tuned_workload_says_so_and_counts_all_its_trials(place, store):
    second = replace(SUBJECT, group="second")
    store.add_workload("key", "f", MACHINE, [Part(SUBJECT, "a.", 1), Part(second, "b.", 1)])
    store.add_trials(second, [Trial({"tile": tile}, "ok", 1.0) for tile in (1, 2)])
    store.set_best(SUBJECT, Best({"tile": 8}, 1.0, 2.0))
    expected = Summary("f", "znver4, 2 threads", 2, 1.0, 2.0, {"a.tile": 8}, untuned_groups=1)
    assert store.summaries() == [expected]


def test_dropping_a_best_leaves_its_trials_and_other_bests(store):
    dropped, other = fill(store, "f"), fill(store, "g")
    store.drop_best(dropped)
    assert (store.best(dropped), store.count(dropped)) == (None, 4) and store.best(other)


def test_any_message_can_be_stored(store):
    store.add_trial(SUBJECT, Trial({}, "failed", None, "ü \0 \udcff"))
    assert store.trials(SUBJECT)[0].error == r"ü \x00 \udcff"


@pytest.mark.parametrize(
    "assignment",
    [
        "config = '{'",
        "config = '[1]'",
        "config = 7",
        "config = 'null'",
        """config = '{"tile": [8]}'""",
        """config = '{"tile": NaN}'""",
        "config = printf('%.100000c', '[')",
        "time = 'fast'",
        "time = -1",
        "time = 1e999",
        "time = x'00'",
        "created = 'yesterday'",
    ],
)
@only_sqlite
def test_a_malformed_row_is_left_out_with_a_warning_and_the_rest_stay(store, assignment):
    spoiled, sound = fill(store, "spoiled"), fill(store, "sound")
    execute(store.name, f"update bests set {assignment} where group_id = 1")
    execute(store.name, f"update trials set {assignment} where id = 1")
    with pytest.warns(match=f"malformed record in .*at.db: {assignment.split()[0]} is"):
        assert store.best(spoiled) is None
        assert store.trials(spoiled) == store.trials(sound)[1:]
        assert store.neighbours(sound) == []
        assert [summary.workload for summary in store.summaries()] == ["sound"]


@only_sqlite
def test_damage_that_a_write_would_not_meet_stops_it_too(tmp_path, store):
    subject, path = fill(store, "f"), tmp_path / "at.db"
    with closing(sqlite3.connect(path)) as connection:
        query = (
            "select rootpage, page_size from sqlite_master, pragma_page_size where name = 'bests'"
        )
        page, size = connection.execute(query).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    before = contents(tmp_path)
    with pytest.raises(DatabaseError, match=r"damaged|malformed"):
        Store(path).add_trial(subject, Trial({}, "ok", 1.0))
    assert contents(tmp_path) == before


@only_sqlite
def test_a_file_that_is_replaced_is_read_anew(tmp_path, store):
    subject = fill(store, "f")
    Store(tmp_path / "new.db").set_best(subject, Best({"tile": 99}, 1.0, 2.0))
    (tmp_path / "new.db").replace(tmp_path / "at.db")
    assert store.best(subject).config == {"tile": 99}


@pytest.mark.parametrize(
    "url",
    [
        "nonsense://me:hunter2@host/name",
        "nonsense://me@host/name?password=hunter2",
        "nonsense://me:hunter2/name",
        "nonsense://me:a@hunter2@host/name",
        "nonsense://me:a@b/hunter2@host/name",
        "non sense://me:hunter2@host/name",
        "sqlite://me:hunter2@/at.db",
    ],
)
def test_no_message_shows_a_password(url):
    with pytest.raises(DatabaseError) as raised:
        Store(url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("look_up", ["best", "trials", "count", "neighbours", "add_trials"])
@only_sqlite
def test_a_look_up_scans_no_table_that_grows(store, look_up):
    subject, plans = fill(store, "f"), []

    def explain(connection, cursor, statement, parameters, *_):
        if statement.startswith("SELECT") and ("JOIN" in statement or "groups" in statement):
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            plans.extend(step for *_, step in plan)

    sql.event.listen(sql.Engine, "before_cursor_execute", explain)
    try:
        getattr(store, look_up)(subject, *[[Trial({}, "ok", 1.0)]] * (look_up == "add_trials"))
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", explain)
    assert any(step.startswith("SEARCH groups") for step in plans)
    assert not [step for step in plans if "SCAN" in step or "AUTOMATIC" in step]
