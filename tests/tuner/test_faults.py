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
    def spoil(binary):
        text = f"define i32 @{binary.emitted.symbol}(ptr %a, ptr %s, ptr %p) {{\n{body}\n}}"
        return replace(binary, code=object_code(text, at.Target()))

    return spoil


def from_function(function):
    def spoil(binary):
        (space,) = at.space(at.jit(function).workload(X, X.copy())).parts.values()
        return worker.build(space.default_schedule, space.target)

    return spoil


def first_half(x, out):
    out[:2048] = x[:2048] * 2


def second_half(x, out):
    out[2048:] = x[2048:] * 2


def endless(x, out):
    for i in range(2**60):
        out[i % 4096] = out[(i + 1) % 4096] + x[i % 4096]


def greedy(binary):
    return replace(binary, emitted=replace(binary.emitted, scratch=1 << 50))


CRASH = from_llvm("store volatile i32 1, ptr inttoptr (i64 8 to ptr)\nret i32 0")
HANG = from_llvm("br label %spin\nspin:\nstore volatile i8 0, ptr %a\nbr label %spin")
KILLED = from_llvm(
    "call i32 @raise(i32 9)\nret i32 0\n}\ndeclare i32 @raise(i32)\ndefine void @f() {\nret void"
)
SPOIL_INPUT = from_llvm("%x = load ptr, ptr %a\nstore float 9.0, ptr %x\nret i32 0")


@pytest.fixture
def spoil(monkeypatch):
    """Takes what to do to each candidate in turn, from the default on; None leaves it alone."""
    build = Workers.map

    def install(*faults):
        waiting = list(faults)

        def spoilt(*args):
            built = build(*args)
            now = [waiting.pop(0) if waiting and each else None for each in built]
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
    with pytest.warns(UserWarning, match="WRONG ANSWER.*bug"):
        stored = tuned(4)
    assert [trial.status for trial in stored] == ["ok", "wrong", "wrong", "ok"]
    assert all("2048 of 4096 elements" in trial.error for trial in stored[1:3])


def test_a_candidate_that_spoils_its_input_does_not_fail_the_next(spoil):
    spoil(None, SPOIL_INPUT)
    with pytest.warns(UserWarning, match="WRONG ANSWER"):
        assert [trial.status for trial in tuned(3)] == ["ok", "wrong", "ok"]


@pytest.mark.parametrize("fault", [greedy, KILLED])
def test_running_out_of_memory_costs_one_trial(spoil, fault):
    spoil(None, fault)
    first, starved, last = tuned(3)
    assert first.status == last.status == "ok" != starved.status and "memory" in starved.error


def test_a_slow_candidate_is_cut_short_and_is_no_failure(spoil):
    spoil(None, from_function(endless))
    result = at.tune(double.workload(X), trials=3, seed=0, workers=1)
    assert [trial.status for trial in at.Database().trials(double.workload(X))][1] == "slow"
    assert (result.trials, result.failures) == (3, ())


def test_the_budget_ends_a_hang_and_the_best_so_far_stands(spoil, monkeypatch):
    monkeypatch.setattr(search, "HANG_SECONDS", 1e6)
    spoil(None, HANG)
    result = at.tune(double.workload(X), seconds=2, workers=1)
    assert result.failures == () and at.compile(double.workload(X)).origin == "tuned"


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


def miscounting():
    """A bit count whose expansion forgets the top bit."""

    @at.intrinsic(total="int32", x="int32")
    def bit_count(total, x):
        return total + at.sum(32, lambda i: (x >> i) & 1)

    @bit_count.expansion()
    def _(total, x):
        return total + np.bitwise_count(x & 0x7FFFFFFF).astype("int32")

    return bit_count


def test_a_wrong_intrinsic_is_caught_and_never_wins():
    @at.jit
    def count_bits(a, out):
        for x in range(len(a)):
            for i in range(32):
                out[x] += (a[x] >> i) & 1

    @count_bits.template
    def _(s, knobs):
        if knobs.flag("tensorize", False):
            s.tensorize("i", miscounting())

    workload = count_bits.workload(np.arange(-50, 50, dtype=np.int32), np.zeros(100, np.int32))
    with pytest.warns(UserWarning, match="WRONG ANSWER"):
        result = at.tune(workload, workers=1)
    assert [(each.config, each.status) for each in result.failures] == [
        ({"tensorize": True}, "wrong")
    ]
    assert at.compile(workload).config == {"tensorize": False}


def test_loops_that_call_a_wrong_intrinsic_are_checked_against_its_definition():
    bit_count = miscounting()

    @at.jit
    def running_count(a):
        for x in range(1, len(a)):
            a[x] = bit_count(a[x - 1], a[x])

    with pytest.raises(at.CompilerBug, match="wrong answer"):
        at.tune(running_count.workload(np.arange(-50, 50, dtype=np.int32)), trials=2, workers=1)
