import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.scheduling import run, schedule_of, whole_numbers


def scale_and_add():
    @at.intrinsic(x="float32", y="float32")
    def axpy(x, y):
        return x * 2 + y

    return axpy


def quantized(depth):
    random = np.random.default_rng(depth)
    a, b = (
        random.integers(0, 256, (3, depth), np.uint8),
        random.integers(-128, 128, (depth, 21), np.int8),
    )
    a[0], b[:, 0] = 255, -128
    return a, b


def dot_products(a, b, lanes):
    s = at.schedule(at.ops.matmul.workload(a, b, out_dtype="int32"))
    (j0, j1), (k0, k1) = s.split("j", lanes), s.split("k", 4)
    s.reorder(j0, k0, j1, k1)
    s.vectorize(j1)
    s.tensorize(k1, at.intrinsics.dot4)
    return s


def test_an_elementwise_intrinsic_gets_a_correct_tail():
    s = schedule_of(lambda a, b: b + a * 2, a := whole_numbers(131), b := whole_numbers(131) + 1)
    s.tensorize(s.split("i", 128)[1], scale_and_add())
    assert "axpy(a[" in str(s)
    assert_array_equal(run(s), a * 2 + b)


@pytest.mark.parametrize("depth", [8, 7, 13])
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_the_dot_product_is_exact_at_the_extremes_and_in_tails(depth, lanes):
    a, b = quantized(depth)
    assert_array_equal(run(dot_products(a, b, lanes)), a.astype("int32") @ b.astype("int32"))


def test_an_intrinsic_stays_whole_until_the_target_expands_it():
    s = dot_products(*quantized(8), lanes=16)
    assert "dot4(" in str(s)
    assert "vpdpbusd" in at.compile(s, target="cascadelake").source("asm")
    assert "dot4(" not in at.compile(s, target="avx2").source("lowered")


def test_a_loop_that_computes_something_else_is_refused():
    s = schedule_of(lambda a, b: a * 3 + b, whole_numbers(8), whole_numbers(8))
    with pytest.raises(at.ScheduleError, match=r"a\[i\] \* 3.0 \+ b\[i\] is not x \* 2.0 \+ y"):
        s.tensorize("i", scale_and_add())


def test_a_loop_of_another_length_is_refused():
    s = at.schedule(at.ops.matmul.workload(*quantized(8), out_dtype="int32"))
    with pytest.raises(at.ScheduleError, match="extent must be 4"):
        s.tensorize("k", at.intrinsics.dot4)


def test_a_tail_that_zeros_cannot_pad_is_refused():
    @at.intrinsic(best="float32", x="float32[4]")
    def max4(best, x):
        return np.maximum(best, at.max(4, lambda k: x[k]))

    s = schedule_of(lambda x: x.max(), -np.ones(7, "float32"))
    with pytest.raises(at.ScheduleError, match="tail"):
        s.tensorize(s.split("k", 4)[1], max4)


def test_each_target_takes_the_first_expansion_that_it_can():
    axpy = scale_and_add()

    @axpy.expansion(features="neon")
    def _(x, y):
        return (x + x) + y

    workload = at.jit(lambda a, b: axpy(a, b)).workload(a := whole_numbers(40), a)
    assert "* 2.0" not in at.compile(workload, target="neon").source("lowered")
    assert "* 2.0" in at.compile(workload, target="avx2").source("lowered")
    assert_array_equal(at.compile(workload)(a, a), a * 3)


def test_an_intrinsic_with_no_expansion_for_the_target_is_a_clear_error():
    @at.intrinsic(portable=False, x="float32")
    def reciprocal(x):
        return 1 / x

    reciprocal.instruction("llvm.aarch64.neon.frecpe.v4f32", lanes=4, features="neon")
    workload = at.jit(lambda a: reciprocal(a)).workload(np.ones(64, "float32"))
    assert "frecpe" in at.compile(workload, target="neon").source("asm")
    with pytest.raises(at.UnsupportedError, match="reciprocal has no expansion for x86-64-v3"):
        at.compile(workload, target="avx2")
