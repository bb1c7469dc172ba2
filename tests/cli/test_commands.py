import re
from pathlib import Path

import numpy as np
import pytest

from autotune.cli.arguments import parse_workload
from autotune.db.lines import HEADER
from tests.db.damaged import NO_DATABASES, contents

MATMUL = "matmul 24x16 16x40"
SUMMARY = {"workload", "target", "trials", "time", "default_time", "config", "untuned_groups"}
TRIAL = {"config", "status", "time", "error", "code", "created"}
KERNELS = """
print("noise on import")
LIMIT = 3

def scale(x, amount=1.0):
    return x * amount

def gather(table, index):
    return table[index]

def view(x):
    return x.T

def chatty(x):
    print(x)
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    (tmp_path / "mine.py").write_text(KERNELS)


def test_json_is_one_document_and_the_commands_agree(cli):
    tuned = cli(f"tune {MATMUL} --trials 4 --workers 1 --json").document
    assert tuned.keys() >= SUMMARY and (tuned["workload"], tuned["trials"]) == (MATMUL, 4)
    best = cli(f"db best {MATMUL} --json").document
    assert best == {name: tuned[name] for name in SUMMARY}
    assert cli("db list --json").document == [best]
    trials = cli(f"db trials {MATMUL} --json").document
    assert [trial.keys() for trial in trials] == [TRIAL] * 4
    for command in ("show", "show --stage space", "bench"):
        found = cli(f"{command} {MATMUL} --json").document
        assert (found["origin"], found["config"]) == ("tuned", best["config"])
    assert min(found["time"], found["default_time"], found["numpy_time"]) > 0
    assert cli(f"db best {MATMUL} --threads 1").status == 1


def test_plain_output_says_what_won_and_where_it_is_stored(cli, tmp_path):
    tuned = cli(f"tune {MATMUL} --trials 3 --workers 1 --db a?[b].db")
    assert tuned.status == 0 and tuned.out.startswith(MATMUL)
    assert all(word in tuned.out for word in ("best", "config", f"{tmp_path}/a?[b].db"))
    assert cli("db list --db a?[b].db").out.splitlines()[1].startswith(MATMUL)
    assert "trials   3" in cli(f"db best {MATMUL} --db a?[b].db").out
    assert len(cli(f"db trials {MATMUL} --db a?[b].db").out.splitlines()) == 1 + 3
    assert "applied (tuned)" in cli(f"bench {MATMUL} --db a?[b].db").out


@pytest.mark.parametrize(
    ("stage", "text"),
    [
        ("loops", "for "),
        ("lowered", "for "),
        ("llvm", "define"),
        ("asm", "fmla"),
        ("space", "knob"),
    ],
)
def test_show_prints_each_stage_for_any_cpu(cli, stage, text):
    shown = cli(f"show {MATMUL} --stage {stage} --target neon")
    assert shown.status == 0 and text in shown.out and "default schedule" in shown.err


def test_an_empty_database_lists_nothing_and_finds_nothing(cli, tmp_path):
    assert cli("db list --json --db none.db").document == []
    for command in ("best", "trials"):
        missing = cli(f"db {command} {MATMUL} --json --db none.db")
        assert (missing.status, missing.out) == (1, "") and MATMUL in missing.err
    assert not (tmp_path / "none.db").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("matmull 8x8 8x8", 2, "Did you mean matmul?"),
        ("matmul 8x 8x8", 2, "cannot read '8x'"),
        ("matmul 8x-8 8x8", 2, "cannot read '8x-8'"),
        ("matmul 8x8:flaot32 8x8", 2, "'flaot32'"),
        ("matmul 8x8:complex64 8x8", 1, "complex64"),
        ("matmul 8x8", 2, "'b'"),
        ("matmul 8x8 8x8 size=3", 2, "'size'"),
        ("softmax 8x8 axis=0 axis=1", 2, "given twice"),
        ("softmax 8x8 axis=5", 1, "axis 5"),
        ("matmul 8x7 8x8", 1, "matmul"),
        ("matmul 9999999x9999999 8x8", 1, "allocate"),
        ("matmul none.npy 8x8", 1, "cannot read none.npy"),
        ("matmul 8x8 8x8 --target avx3", 2, "unknown target"),
        ("matmul 8x8 8x8 --trials 0", 2, "--trials"),
        ("mine.py 8", 2, "mine.py:function"),
        ("none.py:scale 8", 2, "no file none.py"),
        ("none.module:scale 8", 1, "cannot import none.module"),
        ("mine.py:scal 8", 2, "Did you mean scale?"),
        ("mine.py:LIMIT 8", 2, "not a function"),
        ("mine.py:chatty 8", 1, "mine.py:15"),
        ("csr_matmul 9 9:int32 5:int32 4x4", 2, "indptr decides how long a loop runs"),
    ],
)
def test_a_mistake_gets_one_message_and_creates_nothing(cli, line, status, message):
    outcome = cli(f"tune {line} --json --db at.db")
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err and len(re.findall("(?im)^error: ", outcome.err)) == 1
    assert not Path("at.db").exists()


@pytest.mark.parametrize("kind", NO_DATABASES)
def test_every_command_refuses_what_is_no_database(cli, tmp_path, kind):
    make, message = NO_DATABASES[kind]
    make(tmp_path / "at.db")
    (tmp_path / "in.jsonl").write_text(HEADER)
    before = contents(tmp_path)
    commands = [f"{name} {MATMUL}" for name in ("tune", "show", "bench", "db best", "db trials")]
    for command in [*commands, "db list", "db prune", "db export out.jsonl", "db import in.jsonl"]:
        outcome = cli(f"{command} --db at.db")
        assert (outcome.status, outcome.out) == (1, "")
        assert message in outcome.err and outcome.err.count("\n") == 1
    assert contents(tmp_path) == before


def test_a_users_own_function_is_tuned_and_what_it_prints_stays_out_of_the_json(cli):
    np.save("photo.npy", np.ones((9, 33), np.uint8))
    tuned = cli("tune mine.py:scale photo.npy amount=1.5 --trials 2 --workers 1 --json")
    assert tuned.document["workload"] == "scale 9x33:uint8 amount=1.5" and "noise" in tuned.err
    assert cli("db best mine:scale 9x33:u8 amount=2.5 --json").document["trials"] == 2


def test_a_function_with_no_loops_says_so(cli):
    outcome = cli("tune mine.py:view 8x8")
    assert (outcome.status, outcome.out) == (0, "view 8x8 has no loops to tune\n")


def test_made_up_indices_are_in_range(cli):
    tuned = cli("tune mine.py:gather 7x5 300:int32 --trials 3 --workers 1 --json").document
    assert (tuned["trials"], tuned["failures"]) == (3, [])
    _, index = parse_workload(["mine.py:gather", "7x5", "300:int32"]).args
    assert set(index) == set(range(7))


def test_a_sparse_product_is_tuned_on_npy_files(cli):
    np.save("indices.npy", np.array([0, 3, 1, 2, 2, 3], np.int32))
    np.save("indptr.npy", np.array([0, 2, 2, 5, 6], np.int32))
    tuned = cli("tune csr_matmul 6 indices.npy indptr.npy 4x40 --trials 3 --workers 1 --json")
    assert (tuned.document["trials"], tuned.document["failures"]) == (3, [])
    bad = cli("tune csr_matmul 6 indices.npy indptr.npy 3x40")
    assert bad.status == 1 and "out of bounds" in bad.err
