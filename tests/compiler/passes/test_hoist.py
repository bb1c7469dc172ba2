# ruff: noqa: SIM102 (nested conditions are what is tested)
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.compiler.ir.rewrite import walk
from autotune.compiler.ir.size import GROWTH_LIMIT, code_size
from autotune.compiler.ir.stmt import For
from tests.scheduling import conditions, lowered, run, schedule_of, whole_numbers


def hoisted(s):
    s.lower_with(partition=False)
    return conditions(lowered(s).body)


def test_each_guard_of_a_fragment_store_rises_to_the_binding_of_its_own_index():
    def fragments(out):
        for y in range(6):
            for z in range(6):
                for n in range(2):
                    for o in range(2):
                        if 2 * y + n < 9:
                            if 2 * z + o < 9:
                                if y > 0:
                                    if z > 0:
                                        out[2 * y + n, 2 * z + o] = 1

    s = schedule_of(fragments, np.zeros((9, 9)))
    s.bind("y", "threadIdx.y")
    s.bind("z", "threadIdx.z")
    assert hoisted(s) == [
        ("y >= 1", ("y",)),
        ("z >= 1", ("y", "z")),
        ("y * 2 + n < 9", ("y", "z", "n")),
        ("z * 2 + o < 9", ("y", "z", "n", "o")),
    ]
    assert_array_equal(run(s)[0], np.pad(np.ones((7, 7)), (2, 0)))


def signed_copy(a, out, sign):
    for i in range(len(a)):
        if sign > 0:
            out[i] = a[i]
        else:
            out[i] = -a[i]
        out[i] += 1


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_run_time_condition_with_an_else_and_a_sibling_makes_two_loops(sign):
    s = schedule_of(signed_copy, a := whole_numbers(9), np.zeros(9, "float32"), sign)
    assert hoisted(s) == [("0.0 < sign", ())]
    first, second = (stmt.var for stmt in walk(lowered(s).body) if isinstance(stmt, For))
    assert first is not second
    assert_array_equal(run(s)[1], a * sign + 1)


def test_the_toggle_leaves_conditions_where_they_are():
    s = schedule_of(signed_copy, whole_numbers(9), np.zeros(9, "float32"), 1.0)
    s.lower_with(hoist=False)
    assert conditions(lowered(s).body) == [("0.0 < sign", ("i",))]


@pytest.mark.parametrize(
    "bind", [lambda s, loop: s.bind(loop, "threadIdx.x"), at.Schedule.parallel]
)
def test_a_guard_stays_under_a_binding_that_compute_at_put_inside_a_loop(bind):
    def two_stages(a):
        doubled = a * 2
        return doubled + 1

    s = schedule_of(two_stages, a := whole_numbers(3, 10))
    s.compute_at("doubled", outer := s.loops("out")[0])
    _, thread = s.split(s.loops("doubled")[-1], 16)
    bind(s, thread)
    assert hoisted(s) == [(f"{thread} < 10", (outer, thread))]
    assert_array_equal(run(s), two_stages(a))


def test_a_condition_on_what_the_loop_writes_stays():
    def first_only(a):
        for i in range(10):
            if a[0] == 1:
                a[i] = 2

    s = schedule_of(first_only, np.ones(10))
    assert hoisted(s) == [("a[0] == 1.0", ("i",))]
    assert_array_equal(run(s)[0], [2] + [1] * 9)
    with pytest.raises(at.ScheduleError, match=r"reads it as a\[0\]"):
        s.parallel("i")
    at.jit(first_only)(a := np.ones(10))
    assert_array_equal(a, [2] + [1] * 9)


def test_each_operand_of_an_and_rises_as_far_as_it_can():
    def masked_rows(flags, a, out):
        for row in range(4):
            for column in range(6):
                if flags[row] and a[row, column] > 0:
                    out[row, column] = 1

    flags, a = np.array([True, False, True, False]), whole_numbers(4, 6)
    s = schedule_of(masked_rows, flags, a, np.zeros((4, 6)))
    assert hoisted(s) == [("flags[row]", ("row",)), ("0.0 < a[row, column]", ("row", "column"))]
    assert_array_equal(run(s)[2], flags[:, None] & (a > 0))


def test_a_later_operand_rises_past_an_earlier_one_if_it_is_safe_to_read_anyway():
    def masked_rows(flags, a, out):
        for row in range(4):
            for column in range(6):
                if a[row, column] > 0 and flags[row]:
                    out[row, column] = 1

    flags, a = np.array([True, False, True, False]), whole_numbers(4, 6)
    s = schedule_of(masked_rows, flags, a, np.zeros((4, 6)))
    assert hoisted(s) == [("flags[row]", ("row",)), ("0.0 < a[row, column]", ("row", "column"))]
    assert_array_equal(run(s)[2], flags[:, None] & (a > 0))


def test_a_read_that_another_condition_protects_stays_behind_it():
    def protected(flags, out):
        for row in range(6):
            for column in range(3):
                if row + column < 4 and flags[row]:
                    out[row, column] = 1

    s = schedule_of(protected, np.ones(4, bool), np.zeros((6, 3)))
    s.lower_with(partition=False)
    assert_array_equal(run(s)[1], np.add.outer(range(6), range(3)) < 4)


def test_a_loop_that_does_not_run_touches_no_memory():
    def guarded_fill(counts, flags, out):
        for i in range(counts[0]):
            if flags[0]:
                out[i] = 1

    s = schedule_of(guarded_fill, np.array([0]), np.zeros(0, bool), np.zeros(0))
    assert run(s)[2].size == 0
    with pytest.raises(IndexError):
        at.compile(s)(np.array([1]), np.zeros(0, bool), np.zeros(0))


def test_a_condition_does_not_rise_past_a_check_that_comes_first():
    def checked_fill(limits, picks, flags, out):
        for i in range(3):
            if limits[i] < 0:
                raise ValueError("negative")
            if flags[picks[0]]:
                out[i] = 1

    s = schedule_of(checked_fill, *(args := (-np.ones(3), np.array([9]), np.ones(2), np.ones(3))))
    with pytest.raises(ValueError, match="negative"):
        at.compile(s)(*args)


def test_code_growth_is_bounded():
    def switches(flags, out):
        for i in range(len(out)):
            for bit in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13):
                if flags[bit]:
                    out[i] = out[i] * 2 + bit

    s = schedule_of(switches, flags := np.arange(14) % 3 == 0, np.zeros(4))
    assert code_size(lowered(s).body) <= GROWTH_LIMIT
    switches(flags, expected := np.zeros(4))
    assert_array_equal(run(s)[1], expected)
