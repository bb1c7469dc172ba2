"""Seeing what a schedule does, changing it, and writing it out."""

import os
import pty
import re
import runpy
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autotune as at
from autotune.cli.arguments import parse_workload
from autotune.cli.catalogue import CATALOGUE
from autotune.cli.main import app

MATMUL = "matmul 24x16 16x40"
TEMPLATE = """
import numpy as np
import autotune as at

@at.jit
def row_sums(x):
    out = np.zeros(len(x), x.dtype)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            out[i] += x[i, j]
    return out

@row_sums.template
def in_tiles(s, knobs):
    s.unroll(s.split("j", knobs.tile("columns", "j"))[1])

def two_layers(x, w, scale=1.0):
    return np.maximum(x @ w, 0) @ w * scale

def view(x):
    return x.T
"""


@pytest.fixture(autouse=True)
def mine(tmp_path):
    (tmp_path / "my-kernels.py").write_text(TEMPLATE)


def test_bench_gives_rates_from_the_arithmetic_and_the_bytes(cli):
    found = cli(f"bench {MATMUL} --json").document
    assert found["operations"] == 2 * 24 * 16 * 40
    assert found["bytes"] == 4 * (24 * 16 + 16 * 40 + 24 * 40)
    assert found["gflops"] == pytest.approx(found["operations"] / found["time"] / 1e9)
    assert "GFLOPS" in cli("bench matmul 64x64 64x64").out
    sparse = cli("bench csr_matmul 40 40:i32 11:i32:0..40 9x8").out
    assert "GB/s" in sparse and "the default, as this workload is not tuned" in sparse


def test_set_changes_one_knob_of_the_applied_config(cli):
    tuned = cli(f"tune {MATMUL} --trials 4 --workers 1 --json").document["config"]
    change = f"--set hoist={'off' if tuned['hoist'] else 'on'}"
    wanted = "given", tuned | {"hoist": not tuned["hoist"]}
    for command in ("show", "bench", "compile -o kernel.o"):
        found = cli(f"{command} {MATMUL} {change} --json").document
        assert (found["origin"], found["config"]) == wanted
    assert "unrolled(7)" in cli(f"show {MATMUL} --set rows=7 --set vectors=1 --db none.db").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"show {MATMUL} --set row=2", "Did you mean rows?"),
        (f"bench {MATMUL} --set rows=many", "its choices are: 1, 2"),
        (f"show {MATMUL} --stage asn", "Did you mean asm?"),
        (f"shwo {MATMUL}", "Did you mean 'show'?"),
        ("show softmax 8x8 axsi=0", "Did you mean axis?"),
        ("show softmax 8x8:flaot32", "Did you mean float32?"),
        ("show my-kernel.py:row_sums 8x8", "Did you mean my-kernels.py?"),
        ("show softmax 8:u8:0..300", "does not fit uint8"),
        (f"compile {MATMUL} -o kernel.dll", "libNAME.so or NAME.o"),
        (f"compile {MATMUL} -o kernel.o --name free", "free_kernel would do"),
        (f"tune {MATMUL} --seconds nan", "not a positive number"),
        ("db list postgresql://me:hunter2@host/name", "goes after --db"),
        ("db list --dbb=postgresql://me@host/name?password=hunter2", "goes after --db"),
    ],
)
def test_wrong_usage_gets_a_suggestion(cli, line, message):
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err and "hunter2" not in outcome.err


@pytest.mark.parametrize(
    "words",
    [
        ["avg_pool2d", "1X2X8X8:U8", "kernel=2,2", "ceil_mode=TRUE"],
        ["Avg-Pool2D", "1,2,8,8:uint8", "kernel=(2, 2)", "ceil_mode=true"],
        ["avg_pool2d", "x=(1, 2, 8, 8):u8", "kernel=[2,2]", "ceil_mode=True"],
    ],
)
def test_arguments_are_taken_in_any_clear_spelling(words):
    image = np.zeros((1, 2, 8, 8), np.uint8)
    assert parse_workload(words) == at.ops.avg_pool2d.workload(image, (2, 2), ceil_mode=True)


def test_a_kernels_own_template_is_tuned_and_applied(cli):
    workload = "my-kernels.py:row_sums 8x48"
    tuned = cli(f"tune {workload} --trials 3 --workers 1 --seconds 5m --json").document
    assert (list(tuned["config"]), tuned["trials"], tuned["failures"]) == (["columns"], 3, [])
    assert cli(f"show {workload} --json").document["origin"] == "tuned"


def test_compile_writes_the_file_and_its_header_and_warns_if_untuned(cli):
    outcome = cli(f"compile {MATMUL} -o build/product.o --target aarch64 --threads 8")
    assert "int product(const float *a, const float *b, float *out);" in outcome.out
    assert "not tuned for aarch64, 8 threads" in outcome.err
    assert sorted(os.listdir("build")) == ["product.h", "product.o"]


def test_the_report_has_what_tuning_stored(cli):
    assert cli("report").status == 1 and not Path("report.html").exists()
    cli(f"tune {MATMUL} --trials 3 --workers 1")
    assert cli("report matmul -o out.html --json").document == {"path": "out.html", "workloads": 1}
    ((_, best, _),) = at.Database().histories()[0].groups
    assert best.profile.loops == cli(f"show {MATMUL} --json").document["source"]
    assert best.profile.operations == 2 * 24 * 16 * 40 and best.profile.limit > 0
    assert Path("out.html").read_text().count("<svg") == 2


def test_a_time_budget_counts_from_the_start_of_the_process(cli, monkeypatch):
    monkeypatch.setattr("autotune.cli.main.clock", SimpleNamespace(STARTED=time.monotonic() - 600))
    assert cli(f"tune {MATMUL} --seconds 10m --workers 1 --json").document["trials"] <= 1


def test_every_operator_is_listed_with_a_line_that_works(cli):
    assert sorted(CATALOGUE) == sorted(at.ops.__all__)
    lines = [line for line in cli("workloads").out.splitlines() if not line.startswith("#")]
    assert lines == [each["example"] for each in cli("workloads --json").document]
    for line in lines:
        assert parse_workload(line.split()[2:]).partition.groups


def commands(typer_app, above=""):
    names = (each.name or each.callback.__name__ for each in typer_app.registered_commands)
    yield from (above, *(f"{above} {name}" for name in names))
    for group in typer_app.registered_groups:
        yield from commands(group.typer_instance, group.name)


@pytest.mark.parametrize("command", list(commands(app)))
def test_each_help_has_an_example_of_its_own_command(cli, command):
    assert f"Example: autotune {command.strip()}" in cli(f"{command} --help").out


def test_the_version_is_the_packages(cli):
    version = re.search(
        'version = "(.*)"', (Path(__file__).parents[2] / "pyproject.toml").read_text()
    )
    assert cli("--version").out == f"autotune {version[1]}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("be", "bench"), ("tune matm", "matmul"), ("show x --stage st", "steps"), ("db pr", "prune")],
)
def test_a_shell_completes_commands_operators_and_values(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_AUTOTUNE_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"autotune {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert cli("").out.split() == [offered]


def test_code_is_coloured_on_a_terminal_and_plain_in_a_pipe():
    command = [sys.executable, "-m", "autotune", "show", "softmax", "4"]
    env = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, env=env, check=True)
    assert b"\x1b[" in os.read(ours, 1000)
    for end in (ours, theirs):
        os.close(end)
    piped = subprocess.run(command, capture_output=True, env=env)
    assert b"def kernel" in piped.stdout and b"\x1b" not in piped.stdout + piped.stderr


@pytest.mark.parametrize(
    "workload",
    [
        "matmul 37x53 53x70 --set rows=3 --set pack=root",
        "matmul 16x32:u8 32x32:i8 out_dtype=int32 --target cascadelake",
        "avg_pool2d 1x8x35x35:uint8 kernel=3 stride=1 padding=0,0,1,0 --threads 1",
        "csr_matmul 40 40:i32 11:i32:0..40 9x8",
        "my-kernels.py:row_sums 8x48 --set columns=3",
        "my-kernels.py:two_layers x.npy 40x40 scale=0.5",
        "numpy:sin 8x8",
        "my-kernels.py:view 8x8",
    ],
)
def test_the_steps_are_a_script_that_compiles_the_same_code(cli, workload):
    np.save("x.npy", np.ones((9, 40), np.float32))
    Path("pasted.py").write_text(cli(f"show {workload} --stage steps").out)
    kernel = runpy.run_path("pasted.py")["kernel"]
    assert kernel.source("llvm") == cli(f"show {workload} --stage llvm --json").document["source"]
