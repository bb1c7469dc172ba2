"""Scheduling a function by hand, and checking the outcome by running it."""

from copy import deepcopy

import numpy as np

import autotune as at
from autotune.compiler.ir.interpreter import interpret
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import children
from autotune.compiler.ir.stmt import For, If
from autotune.compiler.passes.pipeline import lower
from tests.guarded import run_guarded


def schedule_of(function, *args, **kwargs):
    return at.schedule(at.jit(function).workload(*args, **kwargs))


def lowered(s, target=None):
    return lower(s.program, s.lowering, target or at.Target())


def run(s):
    """The result under the schedule, which the interpreter and guarded machine code must share."""
    workload = s.workload
    wanted = interpret(at.schedule(workload).program, workload.traced.samples)
    for outputs in (
        interpret(s.program, workload.traced.samples),
        interpret(lowered(s), workload.traced.samples),
        run_guarded(s, at.Target(), workload.traced.samples),
    ):
        for actual, expected in zip(outputs, wanted, strict=True):
            np.testing.assert_array_equal(actual, expected)
    args = deepcopy(workload.args)
    result = at.compile(s)(*args, **workload.kwargs)
    return args if result is None else result


def conditions(stmt, around=()):
    """Each condition in a statement, with the names of the loops around it."""
    own = [(show(stmt.condition), around)] if isinstance(stmt, If) else []
    inside = (*around, stmt.var.name) if isinstance(stmt, For) else around
    return own + [found for child in children(stmt) for found in conditions(child, inside)]


def whole_numbers(*shape, dtype="float32"):
    """Sums of these are exact, so every order gives the same bits."""
    return np.random.default_rng(sum(shape)).integers(-4, 5, shape).astype(dtype)
