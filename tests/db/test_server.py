"""What is particular to a team's PostgreSQL database."""

import os
import subprocess
import sys
import traceback

import pytest

import autotune as at
from autotune.db.records import Trial
from autotune.db.store import Store
from tests.agree import floats
from tests.db.samples import SUBJECT
from tests.db.servers import PASSWORD, execute_on, only_postgresql


def command(line, folder, **settings):
    words = [sys.executable, "-m", "autotune", *line.split()]
    env = os.environ | settings | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
    assert PASSWORD not in done.stdout + done.stderr and "Traceback" not in done.stderr
    return done


@only_postgresql
def test_what_one_tunes_another_applies_and_no_output_shows_the_password(place, tmp_path):
    url = place("team")
    tuned = command(f"tune softmax 8x40 --trials 3 --workers 1 --db {url}", tmp_path)
    assert "postgresql://team:***@127.0.0.1" in tuned.stdout
    workload = at.ops.softmax.workload(floats(8, 40, dtype="float32"))
    assert at.compile(workload, db=url).origin == "tuned"
    for line in ("compile softmax 8x40 -o kernel.o --json", "report", "db export out.jsonl"):
        assert command(line, tmp_path, AUTOTUNE_DB=url).returncode == 0
    assert command("db best softmax 9x9", tmp_path, AUTOTUNE_DB=url).returncode == 1
    for name in ("kernel.o", "kernel.h", "report.html", "out.jsonl"):
        assert PASSWORD.encode() not in (tmp_path / name).read_bytes()
    database = at.Database(url)
    assert PASSWORD not in repr([database, at.jit(abs, db=database), database.list()])


@only_postgresql
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (PASSWORD, f"{PASSWORD}x", "password authentication failed"),
        ("/postgres?", "/none?", "does not exist"),
        ("?", f"?sslpassword={PASSWORD}&unknown=1&", "invalid connection option"),
        ("postgresql://", "postgresql:/", "two slashes"),
        ("postgresql://", "postgresql//", "two slashes"),
    ],
)
def test_a_url_that_is_wrong_says_why_without_the_password(place, tmp_path, old, new, cause):
    with pytest.raises(at.DatabaseError, match=cause) as raised:
        Store(place("team").replace(old, new, 1)).add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


@only_postgresql
def test_the_short_scheme_that_hosts_hand_out_is_taken(place, store):
    Store(place("at.db").replace("postgresql:", "postgres:")).add_trial(SUBJECT, Trial({}, "slow"))
    assert store.count(SUBJECT) == 1


@only_postgresql
def test_another_programs_tables_are_left_alone(place, everything):
    execute_on(place("theirs"), "create table trials as select 1")
    before = everything()
    with pytest.raises(at.DatabaseError, match="another program's"):
        Store(place("theirs")).add_trial(SUBJECT, Trial({}, "ok", 1.0))
    assert everything() == before


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(at.DatabaseError, match=r"\[postgresql\]"):
        Store("postgresql:///never_opened")
