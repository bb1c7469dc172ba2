import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.scheduling import run, schedule_of, whole_numbers

A, B = whole_numbers(7, 11), whole_numbers(11, 19)


def tiled_matmul():
    s = schedule_of(lambda a, b: a @ b, A, B)
    s.split("j", 8)
    s.split("k", 4)
    s.reorder("j0", "k0", "i", "k1", "j1")
    s.vectorize("j1")
    return s


@pytest.mark.parametrize(
    ("at_loop", "shape"), [("k0", "[4, 8]"), ("j0", "[3, 4, 8]"), (None, "[3, 3, 4, 8]")]
)
def test_a_packed_operand_is_laid_out_in_the_order_of_the_loops(at_loop, shape):
    s = tiled_matmul()
    s.pack("out", "b", at_loop)
    assert f"b_packed: float32{shape}" in str(s)
    assert_array_equal(run(s), A @ B)


def test_a_cached_read_is_a_stage_that_can_be_placed():
    s = tiled_matmul()
    s.compute_at(s.cache_read("out", "a"), "k0")
    assert "a_cache: float32[7, 4]" in str(s)
    assert_array_equal(run(s), A @ B)


@pytest.mark.parametrize("at_loop", [None, "j0", "k0", "i", "k1", "j1"])
def test_writes_can_be_cached_at_any_level(at_loop):
    s = tiled_matmul()
    assert s.cache_write("out", at_loop) == "out_acc"
    assert_array_equal(run(s), A @ B)


def test_only_what_a_stage_reads_can_be_cached():
    with pytest.raises(at.ScheduleError, match="it reads only: a, b"):
        tiled_matmul().cache_read("out", "c")


def test_a_window_cannot_be_packed_as_one_element():
    s = schedule_of(lambda a: a[1:] - a[:-1], whole_numbers(9))
    with pytest.raises(at.ScheduleError, match="use cache_read"):
        s.pack("out", "a")


def test_what_the_loop_itself_writes_cannot_be_cached_outside_it():
    def running_sum(a):
        for i in range(1, 9):
            a[i] = a[i] + a[i - 1]

    s = schedule_of(running_sum, whole_numbers(9))
    with pytest.raises(at.ScheduleError, match="computed further in"):
        s.cache_read("a", "a")
    with pytest.raises(at.ScheduleError, match="used again"):
        s.cache_write("a")
