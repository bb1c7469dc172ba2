"""The verifier and the interpreter judge everything else, so each must be able to fail."""

import numpy as np
import pytest

import autotune as at
from autotune.compiler.ir.build import const
from autotune.compiler.ir.expr import ZERO, Load, Var, as_index
from autotune.compiler.ir.interpreter import interpret
from autotune.compiler.ir.stmt import For, Kind, Program, Store, block
from autotune.compiler.ir.types import FLOAT32, INT64, dense
from autotune.compiler.ir.verifier import verify

a, out, stranger = (dense(name, [4], FLOAT32) for name in ("a", "out", "stranger"))
i = Var("i")


def loop(target, value, extent=4, kind=Kind.SERIAL):
    return For(i, ZERO, as_index(extent), Store(target, value), kind)


COPY = loop(Load(out, (i,)), Load(a, (i,)))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (COPY.body, "i is used out of scope"),
        (loop(Load(out, (i,)), Load(stranger, (i,))), "stranger is used out of scope"),
        (block([COPY, COPY]), "i is bound twice"),
        (loop(Load(out, (i,)), const(1, INT64)), "is given a int64"),
        (loop(Load(out, (i, i)), Load(a, (i,))), "ill-typed"),
        (loop(Load(a, (i,)), Load(a, (i,))), "read-only"),
    ],
)
def test_the_verifier_finds_a_broken_invariant(body, problem):
    with pytest.raises(at.CompilerBug, match=problem):
        verify(Program((a,), (out,), body))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (loop(Load(out, (i,)), Load(a, (i + 1,))), "out of bounds"),
        (loop(Load(out, (i,)), Load(a, (i,)), extent=3), "left undefined"),
        (loop(Load(out, (ZERO,)), Load(a, (i,)), kind=Kind.PARALLEL), "race"),
        (loop(Load(out, (i,)), Load(out, (3 - i,)), kind=Kind.THREAD_X), "race"),
    ],
)
def test_the_interpreter_finds_a_broken_program(body, problem):
    with pytest.raises(at.CompilerBug, match=problem):
        interpret(Program((a,), (out,), body), {a: np.ones(4, "float32")})


def test_the_interpreter_runs_a_sound_one():
    values = np.arange(4, dtype="float32")
    np.testing.assert_array_equal(interpret(Program((a,), (out,), COPY), {a: values}), [values])
