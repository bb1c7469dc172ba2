"""Real faulty machine code costs one trial, and never wins."""

from dataclasses import replace

import numpy as np
import pytest

import autotune as at
from autotune.compiler.codegen.machine import object_code
from autotune.db.records import Best
from autotune.db.store import Store
from autotune.tuner import search, worker
from autotune.tuner.workers import Workers

X = np.arange(4096, dtype=np.float32)


@at.jit
def double(x):
    return x * 2


def from_llvm(body):
    def spoil(candidate):
        text = f"define i32 @{candidate.emitted.symbol}(ptr %a, ptr %s, ptr %p) {{\n{body}\n}}"
        return replace(candidate, code=object_code(text, at.Target()))

    return spoil


def from_function(function):
    def spoil(candidate):
        (group,) = at.jit(function).workload(X, X.copy()).partition.groups
        return replace(worker.build(group, at.Target(), {}), config=candidate.config)

    return spoil


def first_half(x, out):
    out[:2048] = x[:2048] * 2


def second_half(x, out):
    out[2048:] = x[2048:] * 2


CRASH = from_llvm("store volatile i32 1, ptr inttoptr (i64 8 to ptr)\nret i32 0")
HANG = from_llvm("br label %spin\nspin:\nstore volatile i8 0, ptr %a\nbr label %spin")
SPOIL_INPUT = from_llvm("%x = load ptr, ptr %a\nstore float 9.0, ptr %x\nret i32 0")


@pytest.fixture
def spoil(monkeypatch):
    """Takes what to do to each candidate in turn, from the default on; None leaves it alone."""
    build = Workers.map

    def install(*faults):
        waiting = list(faults)

        def spoilt(*args):
            built = build(*args)
            now = [waiting.pop(0) if waiting else None for _ in built]
            return [fault(each) if fault else each for fault, each in zip(now, built)]

        monkeypatch.setattr(Workers, "map", spoilt)

    return install


def tuned(trials):
    workload = double.workload(X)
    result = at.tune(workload, trials=trials, seed=0, workers=1)
    stored = at.Database().trials(workload)
    assert result.trials == len(stored) == trials
    assert result.failures == tuple(trial for trial in stored if trial.status != "ok")
    assert result.config in [trial.config for trial in stored if trial.status == "ok"]
    np.testing.assert_array_equal(double(X), X * 2)
    return stored


def test_a_crash_costs_one_trial(spoil, capfd):
    spoil(None, CRASH)
    stored = tuned(3)
    assert [trial.status for trial in stored] == ["ok", "crashed", "ok"]
    assert "SIGSEGV" in stored[1].error and stored[1].time is None
    assert capfd.readouterr() == ("", "")


def test_a_hang_costs_one_trial(spoil, monkeypatch):
    monkeypatch.setattr(search, "HANG_SECONDS", 2.0)
    spoil(None, HANG)
    stored = tuned(3)
    assert [trial.status for trial in stored] == ["ok", "timeout", "ok"]
    assert "no answer" in stored[1].error


def test_two_candidates_that_each_write_half_are_both_rejected(spoil):
    spoil(None, from_function(first_half), from_function(second_half))
    stored = tuned(4)
    assert [trial.status for trial in stored] == ["ok", "wrong", "wrong", "ok"]
    assert all("2048 of 4096 elements" in trial.error for trial in stored[1:3])


def test_a_candidate_that_spoils_its_input_does_not_fail_the_next(spoil):
    spoil(None, SPOIL_INPUT)
    assert [trial.status for trial in tuned(3)] == ["ok", "wrong", "ok"]


def test_a_wrong_default_is_a_compiler_bug_and_is_not_crowned(spoil):
    spoil(from_function(first_half))
    with pytest.raises(at.CompilerBug, match="default schedule gives a wrong answer"):
        at.tune(double.workload(X), trials=2, workers=1)
    assert at.Database().best(double.workload(X)) is None


def test_a_stored_best_that_now_crashes_loses_its_title(spoil):
    workload = double.workload(X)
    space = at.space(workload)
    config = next(each for each in map(space.sample, range(9)) if each != space.default())
    (part,) = workload.parts(at.Target())
    Store().set_best(part.subject, Best(config, 1e-9, 1.0))
    spoil(None, CRASH)
    at.tune(workload, trials=1, workers=1)
    assert at.compile(workload).config == space.default()
