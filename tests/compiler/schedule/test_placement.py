import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.scheduling import run, schedule_of, whole_numbers


def two_stages(a):
    doubled = a * 2
    return doubled + 1


def box_sum(a):
    rows = a[:-4] + a[1:-3] + a[2:-2] + a[3:-1] + a[4:]
    return rows[:, :-4] + rows[:, 1:-3] + rows[:, 2:-2] + rows[:, 3:-1] + rows[:, 4:]


def dense_layer(a, b, bias):
    product = a @ b
    return np.maximum(product + bias, 0)


LAYER = whole_numbers(7, 9), whole_numbers(9, 13), whole_numbers(13)


def test_a_consumer_is_not_computed_at_a_producer_of_only_part_of_what_it_reads():
    def patch_and_double(x):
        x[:, 0] = 1
        return x * 2

    s = at.schedule(at.jit(patch_and_double).workload(np.zeros((8, 5))))
    with pytest.raises(at.ScheduleError, match="explicit loops or writes"):
        s.reverse_compute_at(s.stages()[-1], s.loops(0)[0])


def test_an_inlined_stage_has_no_buffer():
    s = schedule_of(two_stages, a := whole_numbers(5))
    s.inline("doubled")
    assert s.stages() == ["out"]
    assert_array_equal(run(s), two_stages(a))


@pytest.mark.parametrize(("stage", "reason"), [("product", "reduction"), ("out", "result")])
def test_reductions_and_results_cannot_be_inlined(stage, reason):
    with pytest.raises(at.ScheduleError, match=reason):
        schedule_of(dense_layer, *LAYER).inline(stage)


def test_a_stage_cannot_move_past_a_write_to_what_it_reads():
    def shift(a):
        old = a[:-1] * 2
        a[1:] = old

    s = schedule_of(shift, whole_numbers(9))
    for step in (lambda: s.inline("old"), lambda: s.compute_at("old", s.loops("a")[0])):
        with pytest.raises(at.ScheduleError, match="a, which changes"):
            step()


def test_overlapping_parallel_tiles_each_have_their_own_scratch():
    s = schedule_of(box_sum, a := whole_numbers(17, 23))
    i, j = s.loops("out")
    (i0, i1), (j0, j1) = s.split(i, 4), s.split(j, 8)
    s.reorder(i0, j0, i1, j1)
    s.parallel(tiles := s.fuse(i0, j0))
    s.compute_at("rows", tiles)
    assert "rows: float32[4, 12]" in str(s)
    assert_array_equal(run(s), box_sum(a))


def test_a_tile_may_be_larger_than_the_whole_array():
    s = schedule_of(two_stages, a := whole_numbers(1, 2, 1))
    outer, _ = s.split(s.loops("out")[1], 16)
    s.compute_at("doubled", outer)
    assert_array_equal(run(s), two_stages(a))


def test_a_producer_inside_its_readers_tile_can_be_split_differently():
    def two_copies(a):
        first = a.copy()
        return first.copy()

    s = schedule_of(two_copies, a := whole_numbers(48))
    s.compute_at("first", s.split(s.loops("out")[0], 32)[0])
    s.split(s.loops("first")[-1], 10)
    assert_array_equal(run(s), a)


def test_a_stage_that_is_also_read_elsewhere_stays_where_it_is():
    def both(a):
        doubled = a * 2
        return doubled + 1, doubled - 1

    s = schedule_of(both, whole_numbers(8))
    with pytest.raises(at.ScheduleError, match="outside that loop"):
        s.compute_at("doubled", s.loops(-1)[0])


def test_an_epilogue_moves_into_its_producers_tile():
    s = schedule_of(dense_layer, *LAYER)
    i, j, k = s.loops("product")
    j0, j1 = s.split(j, 4)
    s.reorder(j0, i, k, j1)
    s.vectorize(j1)
    s.reverse_compute_at("out", i)
    assert "product: float32[4]" in str(s)
    assert_array_equal(run(s), dense_layer(*LAYER))


def test_an_epilogue_cannot_run_before_its_sums_are_finished():
    s = schedule_of(dense_layer, *LAYER)
    i, j, k = s.loops("product")
    s.reorder(k, i, j)
    with pytest.raises(at.ScheduleError, match="not finished until k ends"):
        s.reverse_compute_at("out", i)


def test_a_stencil_is_no_epilogue():
    s = schedule_of(box_sum, whole_numbers(9, 9))
    with pytest.raises(at.ScheduleError, match="map each element"):
        s.reverse_compute_at("out", s.loops("rows")[0])


def test_an_epilogue_may_write_through_a_view_with_new_axes():
    def subtract_product(a, b):
        a[None, None] -= b @ b

    at.jit(subtract_product)(a := np.zeros((3, 3), "float32"), b := whole_numbers(3, 3))
    assert_array_equal(a, -(b @ b))
