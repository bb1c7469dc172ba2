"""The command line as a process of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest

import autotune as at

AUTOTUNE = [sys.executable, "-m", "autotune"]
APPLY = """
import sys
import numpy as np
import autotune as at

a, image = np.ones((512, 512), np.float32), np.ones((1, 288, 35, 35), np.uint8)
assert (at.ops.matmul(a, a) == 512).all()
pool = at.ops.avg_pool2d.workload(image, 3, stride=1, padding=(0, 0, 1, 0))
print(at.compile(at.ops.matmul.workload(a, a)).origin, at.compile(pool).origin)
print(*sorted({"joblib", "optuna", "rich", "sqlalchemy", "typer"} & sys.modules.keys()))
"""


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_what_the_commands_tune_is_applied_in_a_new_process_with_few_imports():
    matmul = "matmul 512x512 512x512"
    pool = "avg_pool2d 1x288x35x35:uint8 kernel=3 stride=1 padding=0,0,1,0"
    assert output(sys.executable, "-c", APPLY) == "default default\n\n"
    for workload in (matmul, pool):
        output(*AUTOTUNE, "tune", *workload.split(), "--trials=2", "--workers=1")
    listed = output(*AUTOTUNE, "db", "list")
    assert matmul in listed and pool in listed
    assert output(*AUTOTUNE, "db", "best", *matmul.split()).startswith(matmul)
    assert output(sys.executable, "-c", APPLY) == "tuned tuned\nsqlalchemy\n"


@pytest.fixture
def tuning():
    """A long search that has stored a few trials, in a process group of its own."""
    process = subprocess.Popen(
        [*AUTOTUNE, "tune", "matmul", "64x64", "64x64", "--seconds=300", "--workers=2"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while sum(summary.trials for summary in at.Database().list()) < 3:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    yield process
    if not process.stderr.closed:
        os.killpg(process.pid, signal.SIGKILL)


# The workers hold the pipes too, so `communicate` returns only when none of them is left.


def test_ctrl_c_keeps_the_work_and_leaves_no_worker(tuning):
    os.killpg(tuning.pid, signal.SIGINT)
    _, err = tuning.communicate(timeout=60)
    assert tuning.returncode == 130
    assert "interrupted" in err.splitlines()[-1] and "Traceback" not in err
    assert at.Database().list()[0].trials >= 3


def test_workers_die_with_a_parent_that_is_killed(tuning):
    tuning.kill()
    tuning.communicate(timeout=60)
    assert at.Database().list()[0].trials >= 3
