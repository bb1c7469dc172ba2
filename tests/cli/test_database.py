"""The `db` commands pass their options on, and say what they did."""

from dataclasses import replace

import pytest

from autotune.cli import display
from autotune.cli.arguments import parse_workload
from autotune.db.records import Part, Trial
from autotune.db.store import Store
from tests.db.damaged import contents
from tests.db.samples import MACHINE, days_ago, fill, pretend_tuned


@pytest.fixture(autouse=True)
def store():
    store = Store()
    fill(store, "f 8x8", space="old", age=50)
    fill(store, "f 8x8", age=30)
    fill(store, "g 8x8", replace(MACHINE, cpu="power9", threads=1), age=1)
    return store


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("", "fg"),
        ("8x8 f", "f"),
        ("--target power9", "g"),
        ("--threads 2", "f"),
        ("--since 1.5w", "g"),
        ("--limit 1", "g"),
    ],
)
def test_list_takes_filters(cli, filters, expected):
    assert "".join(s["workload"][0] for s in cli(f"db list {filters} --json").document) == expected
    assert "".join(row[0] for row in cli(f"db list {filters}").out.splitlines()[1:]) == expected


def test_trials_takes_filters(cli, store):
    subject = pretend_tuned(store, parse_workload(["softmax", "8"]))
    old = Trial({}, "ok", 1.0, created=days_ago(2))
    store.add_trials(subject, [old, Trial({}, "wrong"), Trial({}, "ok", 2.0), Trial({}, "failed")])

    def times(filters):
        return [trial["time"] for trial in cli(f"db trials softmax 8 {filters} --json").document]

    assert times("--status ok --status wrong") == [1.0, None, 2.0]
    assert times("--status ok --since 1d") == [2.0] and times("--fastest --limit 1") == [1.0]
    assert cli("db trials softmax 8 --status timeout").status == 1


def test_an_export_is_imported_once(cli):
    assert "exported 12 trials and 3 bests to all" in cli("db export all").err
    assert cli("db export some --bests-only --workload g --json").document == {
        "trials": 0,
        "bests": 1,
    }
    assert cli("db import some --db copy.db --json").document == {"trials": 0, "bests": 1}
    assert cli("db import all --db copy.db").out.startswith("added 12 trials and 2 bests")
    assert cli("db import all --db copy.db").out.startswith("added 0 trials and 0 bests")
    assert cli("db list --db copy.db --json").document == cli("db list --json").document


@pytest.mark.parametrize(
    ("filters", "trials", "bests"),
    [
        ("--stale --bests", 4, 1),
        ("--failed --threads 1", 1, 0),
        ("--older-than 20d --keep 1", 4, 0),
        ("--other-machines --target power9 --bests", 4, 1),
        ("--workload g --keep 0", 3, 0),
    ],
)
def test_prune_takes_filters(cli, filters, trials, bests):
    expected = {"trials": trials, "bests": bests}
    assert cli(f"db prune {filters} --dry-run --json").document == expected | {"dry_run": True}
    assert cli(f"db prune {filters} --json").document == expected | {"dry_run": False}


def test_prune_with_no_filter_drops_only_stale_trials_and_says_so(cli):
    listed = cli("db list").out
    assert cli("db prune --dry-run").out.startswith("would drop 3 trials and 0 bests")
    pruned = cli("db prune")
    assert pruned.out.startswith("dropped 3 trials and 0 bests") and "superseded" in pruned.err
    assert cli("db list").out == listed


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("list h", 1, "no tuned workload"),
        ("list --since 3", 2, "is no length of time"),
        ("list --limit 0", 2, "--limit"),
        ("trials softmax 8 --status good", 2, "not one of ok"),
        ("prune --older-than -1d", 2, "is no length of time"),
        ("prune --failed --bests", 2, "do not go with --bests"),
        ("prune --workload= --keep 0", 1, "must not be empty"),
        ("export -", 2, "name a file"),
        ("import none.jsonl", 1, "cannot import none.jsonl: No such file"),
        ("import data/autotune/autotune.db", 1, "line 1"),
        ("export data/autotune/autotune.db", 1, "is a database"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(cli, tmp_path, line, status, message):
    before = contents(tmp_path)
    outcome = cli(f"db {line} --json")
    assert (outcome.status, outcome.out) == (status, "") and message in outcome.err
    assert contents(tmp_path) == before


def test_a_name_stays_text(cli, monkeypatch, store):
    store.add_workload("key", "[/red]:smile:\x1b[2J\n", MACHINE, [Part(fill(store, "h"), "", 1)])
    spelled = r"[/red]:smile:\x1b[2J\n"
    assert spelled in cli("db list").out
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setattr(display.out, "_width", 200)
    assert display.out.is_terminal and spelled in cli("db list").out
