"""Export and import."""

import json
import random
from dataclasses import replace

import pytest

import autotune as at
from autotune.db import lines
from autotune.db.records import Best, Tally, Trial
from autotune.db.store import Store
from autotune.errors import DatabaseError
from tests.db.damaged import contents
from tests.db.samples import MACHINE, PROFILE, SUBJECT, fill
from tests.db.servers import only_sqlite
from tests.db.test_versions import restore


@pytest.fixture(autouse=True)
def in_own_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "export.jsonl"


@pytest.fixture
def exported(place, file):
    def export(name, **filters):
        at.Database(place(name)).export(file, **filters)
        return file.read_bytes().decode()

    return export


@pytest.fixture
def text(place, store, exported):
    fill(store, "g 4x4 ü", age=3)
    fill(store, "f 8x8", age=2)
    fill(store, "f 8x8", replace(MACHINE, threads=1), age=1)
    return exported("at.db")


def test_an_import_restores_every_record_and_a_second_changes_nothing(
    place, everything, store, file, text, exported
):
    copy = at.Database(place("copy.db"))
    assert copy.import_(file) == Tally(trials=12, bests=3)
    assert {history.groups[0][1].profile for history in copy.histories()} == {PROFILE}
    before = everything()
    assert copy.import_(file) == at.Database(place("at.db")).import_(file) == Tally(0, 0)
    assert everything() == before
    assert copy.list() == store.summaries() and exported("copy.db") == text
    subject = replace(SUBJECT, group="group of f 8x8", family="family")
    assert repr(Store(place("copy.db")).trials(subject)) == repr(store.trials(subject))
    found = [
        sorted(map(repr, each.neighbours(subject))) for each in (store, Store(place("copy.db")))
    ]
    assert found[0] == found[1] and len(found[0]) == 2


def test_new_records_only_add_lines(place, store, text, exported):
    fill(store, "a 2x2")
    store.add_trial(replace(SUBJECT, group="group of f 8x8"), Trial({"tile": 16}, "ok", 1.0))
    old, new = text.splitlines(), exported("at.db").splitlines()
    assert [line for line in new if line in old] == old and len(new) == len(old) + 7


def test_lines_in_any_order_give_the_same_records(place, file, text, exported):
    header, *records = text.splitlines(keepends=True)
    random.Random(0).shuffle(records)
    file.write_text("".join([header, *records]))
    at.Database(place("copy.db")).import_(file)
    assert sorted(exported("copy.db").splitlines()) == sorted(text.splitlines())


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n \n" + text.replace("\n", " \t\n\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
        lambda text: ("\ufeff" + text) * 2,
        lambda text: text.replace("\\u00fc", "ü"),
    ],
)
@only_sqlite
def test_an_export_that_was_saved_again_imports_the_same(file, text, exported, save):
    file.write_bytes(save(text).encode())
    assert at.Database("copy.db").import_(file) == Tally(12, 3)
    assert exported("copy.db") == text


def with_field(kind, **fields):
    def spoil(records):
        return json.dumps(next(each for each in records if each["kind"] == kind) | fields)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda records: json.dumps(records[-1])[:-9], "not JSON"),
        (lambda records: "<<<<<<< HEAD", "not JSON"),
        (lambda records: "[" * 100_000, "nested too deeply"),
        (lambda records: "9" * 10_000, "too long a number"),
        (lambda records: "x" * (1 << 24), "characters long"),
        (lambda records: "[]", "neither the header"),
        (lambda records: '{"kind": ["trial"]}', "neither the header"),
        (lambda records: '{"kind": "trial"}', "status is missing"),
        (with_field("autotune export", version=2), "upgrade autotune"),
        (with_field("autotune export", version="1"), "version is not"),
        (with_field("trial", tiem=1), "no field 'tiem'"),
        (with_field("trial", status="fine"), "status is not"),
        (with_field("trial", time=None), "time is not"),
        (with_field("trial", error=7), "error is not"),
        (with_field("trial", code="x" * 65), "code is not"),
        (with_field("trial", created="0001-01-01T00:00+05:00"), "created is not"),
        *[
            (with_field("best", time=t), "time is not")
            for t in (-1, "1", True, 10**400, float("nan"))
        ],
        (with_field("best", default_time=float("inf")), "default_time is not"),
        *[(with_field("best", config=c), "config is not") for c in ([], {"a": {}}, {"a": 1.5})],
        *[(with_field("best", threads=n), "threads is not") for n in (0, "2", 2.0, True, 2**63)],
        *[(with_field("best", cpu=cpu), "cpu is not") for cpu in (None, "a\0", "\udcff")],
        *[(with_field("best", profile=p), "profile is not") for p in ([], {"loops": ""})],
        (with_field("best", shape=[1.5]), "shape is not"),
        (with_field("workload", parts=[3]), "parts is not"),
        (with_field("workload", parts=[{}]), "prefix is missing"),
    ],
)
@only_sqlite
def test_a_bad_line_is_named_and_nothing_is_imported(tmp_path, file, text, spoil, cause):
    records = [json.loads(line) for line in text.splitlines()]
    file.write_text(f"{text}\n{spoil(records)}\n")
    fill(Store("other.db"), "h")
    before = contents(tmp_path)
    for name in ("other.db", "new/new.db"):
        with pytest.raises(
            DatabaseError, match=f"export.jsonl, line {len(records) + 2}: .*{cause}"
        ):
            at.Database(name).import_(file)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("save", "cause"),
    [
        (lambda text: text.encode("utf-16"), "line 1: .*save it as UTF-8"),
        (lambda text: text.encode("utf-16-le"), "line 1: an export is UTF-8"),
        (lambda text: text.replace("\\u00fc", "ü").encode("cp1252"), "line 4: .*not UTF-8"),
        (lambda text: text.removeprefix(lines.HEADER).encode(), "line 1: .*starts with"),
        (lambda text: b"\n", "is empty"),
    ],
)
@only_sqlite
def test_what_is_no_export_is_told_so(file, text, save, cause):
    file.write_bytes(save(text))
    with pytest.raises(DatabaseError, match=cause):
        at.Database("copy.db").import_(file)


def test_an_import_that_is_interrupted_adds_nothing(place, everything, monkeypatch, file, text):
    def interrupt(*_):
        raise KeyboardInterrupt

    fill(Store(place("other.db")), "h")
    before = everything()
    monkeypatch.setattr("autotune.db.rows.write_makeup", interrupt)
    with pytest.raises(KeyboardInterrupt):
        at.Database(place("other.db")).import_(file)
    assert everything() == before


def merge_both_ways(place, file, exported):
    for source, destination in ("ab", "ba"):
        exported(source)
        at.Database(place(destination)).import_(file)


@pytest.mark.parametrize(
    ("loser", "status"),
    [
        (Best({"tile": 1}, 1.0, 1.5), "ok"),  # a shorter time, on a quieter day
        (Best({"tile": 1}, 4.0, 8.0), "ok"),
        (Best({"tile": 1}, 1.0, 9.0), "wrong"),
        (Best({"tile": 1}, 0.0, 0.0), "ok"),
    ],
)
def test_of_two_bests_the_sound_one_with_the_larger_gain_stays(
    place, file, exported, loser, status
):
    winner = Best({"tile": 2}, 2.0, 4.0)
    Store(place("a")).set_best(SUBJECT, winner)
    Store(place("b")).set_best(SUBJECT, loser)
    Store(place("b")).add_trial(SUBJECT, Trial(loser.config, status, 1.0))
    merge_both_ways(place, file, exported)
    assert Store(place("a")).best(SUBJECT) == Store(place("b")).best(SUBJECT) == winner


def test_merged_databases_agree_and_list_the_space_that_was_tuned_last(place, file, exported):
    old = fill(Store(place("a")), "f", space="old", age=9)
    new = fill(Store(place("b")), "f", space="new", age=1)
    fill(Store(place("a")), "g", age=5)
    fill(Store(place("b")), "g", age=4)
    merge_both_ways(place, file, exported)
    assert exported("a").count('"trial"') == exported("b").count('"trial"') == 16
    for name in "ab":
        at.Database(place(name)).prune()
        assert (Store(place(name)).count(old), Store(place(name)).count(new)) == (1, 4)


def test_filters_choose_what_is_exported(place, file, text, exported):
    def kinds(**filters):
        return [json.loads(line)["kind"] for line in exported("at.db", **filters).splitlines()[1:]]

    assert kinds(bests_only=True) == ["workload"] * 3 + ["best"] * 3
    assert kinds(workload="f", threads=1) == ["workload", "best", *["trial"] * 4]
    assert at.Database(place("copy.db")).import_(file) == Tally(4, 1)
    assert [(s.workload, s.target) for s in at.Database(place("copy.db")).list()] == [
        ("f 8x8", "znver4, 1 thread")
    ]


@only_sqlite
def test_an_old_schema_is_exported_as_it_is(tmp_path, file, exported):
    before = restore(1, tmp_path / "old.db").read_bytes()
    exported("old.db")
    assert at.Database("copy.db").import_(file) == Tally(2, 1)
    assert (tmp_path / "old.db").read_bytes() == before


@pytest.mark.parametrize(
    ("source", "destination", "filters", "cause"),
    [
        ("none.db", "export.jsonl", {}, "nothing to export"),
        ("at.db", "export.jsonl", {"workload": "h"}, "nothing to export"),
        ("at.db", "at.db", {}, "is a database"),
        ("at.db", ".", {}, "Is a directory"),
        ("at.db", "none/export.jsonl", {}, "No such file"),
    ],
)
@only_sqlite
def test_an_export_that_fails_changes_no_file(tmp_path, text, source, destination, filters, cause):
    before = contents(tmp_path)
    with pytest.raises(DatabaseError, match=cause):
        at.Database(source).export(destination, **filters)
    assert contents(tmp_path) == before


@only_sqlite
def test_an_export_follows_a_link_and_keeps_the_mode(tmp_path, file, text):
    file.write_text("old")
    file.chmod(0o640)
    (tmp_path / "link").symlink_to(file)
    at.Database("at.db").export("link")
    assert (file.read_text(), file.stat().st_mode & 0o777) == (text, 0o640)
