import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.compiler.ir.digest import digest
from tests.scheduling import run, schedule_of, whole_numbers


def copy(a):
    return a.copy()


def matmul(a, b):
    return a @ b


def increment(y):
    for i in range(len(y)):
        y[i] += 1


def bit_count(a, out):
    for x in range(a.shape[0]):
        for y in range(a.shape[1]):
            out[x, y] = 0
            for i in range(32):
                out[x, y] += (a[x, y] >> i) & 1


def skewed(a):
    for i in range(1, a.shape[0]):
        for j in range(a.shape[1] - 1):
            a[i, j] = a[i - 1, j + 1] + 1


def test_splitting_by_factors_that_do_not_divide_runs_each_iteration_once():
    s = schedule_of(increment, np.arange(32))
    _, inner = s.split("i", 4)
    s.split(inner, 6)
    assert_array_equal(run(s)[0], np.arange(32) + 1)


def test_reordered_tiles_write_nothing_past_their_ends():
    s = schedule_of(copy, a := whole_numbers(16))
    outer, inner = s.split("i", 2)
    middle, innermost = s.split(inner, 4)
    s.reorder(innermost, middle, outer)
    assert_array_equal(run(s), a)


@pytest.mark.parametrize("factor", [0, -2, 2.0])
def test_a_factor_must_be_a_positive_integer(factor):
    with pytest.raises(at.ScheduleError, match="positive integers"):
        schedule_of(copy, np.ones(4)).split("i", factor)


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.fuse("x", "y"),
        lambda s: s.reorder("y", "x"),
        lambda s: s.split("y", 3),
        lambda s: s.unroll(s.split("y", 3)[1]),
        lambda s: s.unroll(s.split("i", 3)[1]),
        lambda s: s.fuse("y", "i"),
        lambda s: s.fuse("x", "y", "i"),
        lambda s: s.reorder("i", "y"),
        lambda s: (s.reorder("i", "x", "y"), s.vectorize("y")),
        lambda s: (s.vectorize("y"), s.parallel("x")),
    ],
)
def test_an_imperfect_nest_can_be_reshaped(step):
    a = np.random.default_rng(0).integers(-(2**31), 2**31, (10, 20), np.int32)
    a[3, 4] = a[9, 19] = -1
    s = schedule_of(bit_count, a, np.full((10, 20), 99, np.int32))
    step(s)
    _, out = run(s)
    assert_array_equal(out, np.bitwise_count(a.view(np.uint32)))
    assert out[3, 4] == out[9, 19] == 32


def test_a_local_between_reordered_loops_gets_one_copy_for_each_iteration():
    def row_sums(a, out):
        for i in range(5):
            total = a[i, 0] * 2
            for j in range(7):
                total += a[i, j]
            out[i] = total

    s = schedule_of(row_sums, a := whole_numbers(5, 7), np.zeros(5, "float32"))
    s.reorder("j", "i")
    assert_array_equal(run(s)[1], a.sum(1) + 2 * a[:, 0])


def test_a_reduced_loop_can_be_fused_with_a_spatial_one_but_not_then_run_in_parallel():
    s = schedule_of(matmul, a := whole_numbers(3, 5), b := whole_numbers(5, 4))
    fused = s.fuse("j", "k")
    with pytest.raises(at.ScheduleError, match="updates"):
        s.parallel(fused)
    assert_array_equal(run(s), a @ b)


def test_fusing_with_a_loop_of_one_iteration_does_not_hide_a_reduction():
    s = schedule_of(matmul, a := whole_numbers(3, 5), b := whole_numbers(5, 1))
    fused = s.fuse("j", "k")
    with pytest.raises(at.ScheduleError, match="updates"):
        s.parallel(fused)
    s.vectorize(fused)
    assert_array_equal(run(s), a @ b)


def test_only_adjacent_loops_fuse():
    with pytest.raises(at.ScheduleError, match="the nest is i, j, k"):
        schedule_of(matmul, np.ones((2, 3)), np.ones((3, 4))).fuse("i", "k")


def test_a_triangle_keeps_its_order():
    def triangle(out):
        for i in range(6):
            for j in range(i + 1):
                out[i, j] = 1

    with pytest.raises(at.ScheduleError, match="bounds of j depend on i"):
        schedule_of(triangle, np.zeros((6, 6))).reorder("j", "i")


def test_a_swap_that_reverses_a_dependence_is_refused_with_both_accesses():
    s = schedule_of(skewed, np.zeros((6, 6)))
    with pytest.raises(at.ScheduleError, match=r"test_loops.py:\d+") as caught:
        s.reorder("j", "i")
    assert "writes a[i, j]" in str(caught.value)
    assert "reads it as a[i - 1, j + 1]" in str(caught.value)


def test_a_swap_that_keeps_every_dependence_is_taken():
    def diagonal(a):
        for i in range(1, 6):
            for j in range(1, 6):
                a[i, j] = a[i - 1, j - 1] + 1

    s = schedule_of(diagonal, np.zeros((6, 6)))
    s.reorder("j", "i")
    assert_array_equal(run(s)[0], np.minimum.outer(range(6), range(6)))


def test_a_vector_loop_cannot_move_out_to_where_it_carries_a_dependence():
    def diagonal(a):
        for i in range(1, 6):
            for j in range(1, 6):
                a[i, j] = a[i - 1, j - 1] + 1

    s = schedule_of(diagonal, np.zeros((6, 6)))
    s.vectorize("j")
    with pytest.raises(at.ScheduleError, match="j is vector"):
        s.reorder("j", "i")


def test_a_missing_loop_is_named_beside_those_that_exist():
    with pytest.raises(at.ScheduleError, match="no loop z\n  the loops are: i, j, k"):
        schedule_of(matmul, np.ones((2, 3)), np.ones((3, 4))).split("z", 2)


@pytest.mark.parametrize("seed", range(5))
def test_a_schedule_saved_as_json_replays_to_the_same_program(seed):
    workload = at.ops.conv2d.workload(
        whole_numbers(1, 3, 9, 20), whole_numbers(5, 3, 3, 3), padding=1
    )
    [space] = at.space(workload).parts.values()
    original, _ = space.schedule(at.space(workload).sample(seed))
    loaded = at.Schedule(space.group.program)
    loaded.replay(json.loads(json.dumps(original.steps)))
    assert (digest(loaded.program), loaded.lowering) == (
        digest(original.program),
        original.lowering,
    )
    assert str(loaded) == str(original)


def test_replaying_runs_only_scheduling_steps():
    with pytest.raises(at.ScheduleError, match="not a scheduling step"):
        schedule_of(copy, np.ones(4)).replay([("__init__", [None], {})])
