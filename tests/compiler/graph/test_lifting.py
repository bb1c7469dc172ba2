import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.scheduling import whole_numbers


def accumulated_in_place(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def accumulated_in_a_scalar(a, b):
    c = np.empty((a.shape[0], b.shape[1]), a.dtype)
    for j in range(b.shape[1]):
        for i in range(a.shape[0]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total
    return c


def row_by_row(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            factor = a[i, k]
            c[i] += factor * b[k]
    return c


def into_an_argument(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def keys(workload):
    return [group.key for group in workload.partition.groups]


@pytest.mark.parametrize(
    "function", [accumulated_in_place, accumulated_in_a_scalar, row_by_row, into_an_argument]
)
def test_a_triple_loop_is_the_same_group_as_the_operator_and_so_shares_its_records(function):
    a, b = whole_numbers(37, 50), whole_numbers(50, 41)
    args = (a, b, np.ones((37, 41), "float32"))[: function.__code__.co_argcount]
    assert keys(at.jit(function).workload(*args)) == keys(at.ops.matmul.workload(a, b))
    assert_array_equal(at.jit(function)(*args), a @ b)


def test_the_bit_count_loop_becomes_the_cpus_instruction():
    def popcount(a, out):
        for x in range(a.shape[0]):
            for y in range(a.shape[1]):
                out[x, y] = 0
                for i in range(32):
                    out[x, y] += (a[x, y] >> i) & 1

    a, out = np.arange(-100, 100, dtype="int32").reshape(10, 20), np.ones((10, 20), "int32")
    compiled = at.compile(at.jit(popcount).workload(a, out))
    compiled(a, out)
    assert "llvm.ctpop" in compiled.source("llvm")
    assert_array_equal(out, np.bitwise_count(a.view("uint32")))


def test_an_update_that_is_no_reduction_rounds_as_written():
    def axpy(a, x, y):
        for i in range(len(x)):
            y[i] += a[i] * x[i]

    a, x, y = np.random.default_rng(0).random((3, 1000), "float32")
    expected = y + a * x
    at.jit(axpy)(a, x, y)
    assert_array_equal(y, expected)


def test_a_simulation_has_the_same_groups_for_any_number_of_steps():
    def diffuse(u, v, steps):
        for _ in range(steps):
            v[1:-1] = (u[:-2] + u[2:]) * 0.5
            u, v = v, u
        return u

    u, v = whole_numbers(5000), whole_numbers(5000)
    short, long = (at.jit(diffuse).workload(u, v, steps) for steps in (10, 10_000))
    assert short == long
    assert len(at.space(short).parts) == 1
    assert_array_equal(at.jit(diffuse)(u.copy(), v.copy(), 7), diffuse(u, v, 7))


def test_a_sum_that_is_taken_anew_in_each_iteration_does_not_carry_over():
    def last_sum(a, total):
        for i in range(1, 6):
            a[i] = a[i - 1] + 1
            total = a.sum()
        return total

    assert at.jit(last_sum)(np.zeros(40, int), np.int64(0)) == 15


def test_a_loop_of_one_trip_may_hold_several_updates():
    def twice(a, b, at_index):
        for _ in range(1):
            a[at_index] += b[2]
            a[at_index] += b[1]

    at.jit(twice)(a := np.zeros(3), np.arange(3.0), np.int64(1))
    assert_array_equal(a, [0, 3, 0])


def test_a_program_may_have_hundreds_of_temporaries():
    a = whole_numbers(600)
    assert_array_equal(at.jit(lambda a: np.array([a[i] * 2 for i in range(600)]))(a), a * 2)


def test_a_chain_of_guards_makes_code_in_proportion_to_its_length():
    def chain(x, flags, out, steps):
        for i in range(x.shape[0]):
            for j in range(x.shape[1]):
                v = x[i, j]
                for k in steps:
                    if flags[k] > 0 and j > k:  # noqa: SIM108
                        v = v * 2
                    else:
                        v = v + x[i, j - k]
                out[i, j] = v

    x, flags, sizes = whole_numbers(9, 67), whole_numbers(12), []
    for steps in (tuple(range(6)), tuple(range(12))):
        compiled = at.compile(at.jit(chain).workload(x, flags, out := np.zeros_like(x), steps))
        compiled(x, flags, out, steps)
        chain(x, flags, expected := np.zeros_like(x), steps)
        assert_array_equal(out, expected)
        sizes.append(len(compiled.source("llvm")))
    assert sizes[1] < 4 * sizes[0]
