"""Any config's schedule, printed as Python, can be run, edited and compiled."""

import numpy as np
import pytest

import autotune as at
from tests.agree import ints

X = ints(21, 40, dtype="float32")
BITS = ints(8, 64, dtype="int32")


@at.jit
def two_layers(x, w):
    return np.maximum(x @ w.T, 0) @ w


@at.jit
def bit_count(a):
    return at.compute(a.shape, lambda x, y: at.sum(32, lambda i: (a[x, y] >> i) & 1))


def pasted(source, workload):
    exec(source, scope := {"at": at, "workload": workload})
    return scope["kernel"]


@pytest.mark.parametrize(
    ("kernel", "args"),
    [
        (two_layers, (X, X)),
        (bit_count, (BITS,)),
        (at.ops.softmax, (X,)),
        (at.ops.conv2d, (X.reshape(1, 4, 14, 15), X[:6, :36].reshape(6, 4, 3, 3).copy())),
    ],
)
def test_the_steps_of_a_config_give_the_same_code(kernel, args):
    workload = kernel.workload(*args)
    for config in [{}, *map(at.space(workload).sample, range(3))]:
        compiled = at.compile(workload, config=config)
        assert pasted(compiled.source("steps"), workload).source("llvm") == compiled.source("llvm")


def test_edited_steps_compile_and_are_right():
    workload = two_layers.workload(X, X)
    source = at.compile(workload).source("steps")
    edited = pasted(source.replace("s0.vectorize", "s0.unroll"), workload)
    assert edited.source() != at.compile(workload).source()
    np.testing.assert_array_equal(edited(X, X), two_layers.function(X, X))


def test_the_steps_of_a_schedule_by_hand_are_those_up_to_compiling():
    s = at.schedule(workload := bit_count.workload(BITS))
    s.parallel(s.loops()[0])
    compiled = at.compile(s)
    s.unroll(s.loops()[-1])
    assert pasted(compiled.source("steps"), workload).source() == compiled.source()


def test_a_group_that_is_left_out_takes_its_default_and_none_is_given_twice():
    workload = two_layers.workload(X, X)
    second = at.schedule(workload, group=1)
    np.testing.assert_array_equal(at.compile(second)(X, X), two_layers.function(X, X))
    for other in (second, at.schedule(workload), at.schedule(bit_count.workload(BITS), group=0)):
        with pytest.raises(ValueError, match="different groups of one workload"):
            at.compile([second, other])
    with pytest.raises(ValueError, match="has 2 groups"):
        at.schedule(workload, group=2)
