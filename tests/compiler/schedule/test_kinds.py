import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from tests.scheduling import run, schedule_of, whole_numbers


def row_sums(a):
    return a.sum(axis=1)


def smooth(a):
    for j in range(a.shape[1]):
        for i in range(1, a.shape[0]):
            a[i, j] = a[i - 1, j] + a[i, j]


def test_a_recurrence_is_refused_threads_and_told_what_may_have_them():
    s = schedule_of(smooth, whole_numbers(6, 5))
    with pytest.raises(at.ScheduleError) as caught:
        s.parallel("i")
    first, conflict, choices = str(caught.value).splitlines()
    assert first.startswith("cannot run loop i in parallel (test_kinds.py:")
    assert conflict == "  iteration i writes a[i, j], and iteration i + 1 reads it as a[i - 1, j]"
    assert choices == "  loops here that can run in parallel: j"


@pytest.mark.parametrize("kind", ["parallel", "vectorize"])
def test_a_recurrence_runs_side_by_side_across_its_other_axis(kind):
    s = schedule_of(smooth, a := whole_numbers(6, 21))
    getattr(s, kind)("j")
    assert_array_equal(run(s)[0], a.cumsum(axis=0))
    assert "# serial: iteration i writes a[i, j]" in str(s)


def test_a_reduced_loop_needs_partial_results_to_run_on_threads():
    s = schedule_of(row_sums, np.ones((3, 128), "float32"))
    outer, _ = s.split("k", 10)
    with pytest.raises(at.ScheduleError, match="updates out"):
        s.parallel(outer)
    s.rfactor("out", outer)
    s.parallel(outer)
    assert_array_equal(run(s), [128] * 3)


@pytest.mark.parametrize("reducer", ["sum", "prod", "min", "max", "argmin", "argmax"])
def test_every_reduction_splits_over_threads_and_lanes(reducer):
    x = np.random.default_rng(1).choice([-1, 1, 1, 1, 3], 77)
    function = getattr(np, reducer)
    s = schedule_of(lambda x: function(x), x)
    for stage in [stage for stage in s.stages() if s.loops(stage)]:
        threads, _, lanes = s.split(s.loops(stage)[-1], 3, 8)
        s.rfactor(stage, [threads, lanes])
        s.parallel(threads)
        s.vectorize(lanes)
    assert run(s) == function(x)


@pytest.mark.parametrize(
    "step", [lambda s, k: s.vectorize(k), lambda s, k: s.reorder(*s.split(k, 2)[::-1])]
)
def test_argmax_finds_the_first_of_equals_in_any_order(step):
    s = schedule_of(lambda x: np.argmax(x), np.array([1, 5, 5, 3]))
    for stage in [stage for stage in s.stages() if s.loops(stage)]:
        step(s, s.loops(stage)[-1])
    assert run(s) == 1


def test_a_plain_assignment_is_no_reduction():
    def last(a, out):
        for i in range(8):
            out[0] = a[i]

    with pytest.raises(at.ScheduleError, match="plain assignment"):
        schedule_of(last, np.ones(8), np.ones(1)).rfactor("out", "i")


@pytest.mark.parametrize("function", [lambda a, b: a % b, lambda a, b: a // b])
def test_idle_lanes_do_not_divide_by_zero(function):
    s = schedule_of(function, a := whole_numbers(2, 3, dtype="int64"), b := np.full((2, 3), -3))
    s.vectorize(s.split("j", 8)[1])
    assert_array_equal(run(s), function(a, b))


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [(lambda x: (1 / x).sum(), np.ones(17), 17), (lambda x: x.max(), -np.ones(17), -1)],
)
@pytest.mark.parametrize("apart", [False, True])
def test_idle_lanes_add_nothing_to_a_reduction(function, x, expected, apart):
    s = schedule_of(function, x)
    _, lanes = s.split("k", 16)
    if apart:
        s.rfactor("out", lanes)
    s.vectorize(lanes)
    assert run(s) == expected


def test_a_loop_of_any_length_can_be_vectorized():
    s = schedule_of(lambda a: a * 2, a := whole_numbers(1000))
    s.vectorize("i")
    assert_array_equal(run(s), a * 2)


def test_lanes_run_inner_loops_of_their_own_lengths():
    def halvings(a, out):
        for i in range(len(a)):
            n, steps = a[i], 0
            while n > 1:
                n //= 2
                steps += 1
            out[i] = steps

    s = schedule_of(halvings, a := np.arange(1, 30), np.zeros(29, int))
    s.vectorize(s.split("i", 8)[1])
    assert_array_equal(run(s)[1], np.log2(a).astype(int))


def test_a_histogram_is_refused_lanes_since_two_may_meet():
    def histogram(a, counts):
        for i in range(len(a)):
            counts[a[i]] += 1

    with pytest.raises(at.ScheduleError, match="may update it"):
        schedule_of(histogram, np.zeros(8, int), np.zeros(3, int)).vectorize("i")


@pytest.mark.parametrize(
    ("outer", "inner"),
    [("parallel", "parallel"), ("vectorize", "vectorize"), ("vectorize", "parallel")],
)
def test_threads_and_lanes_do_not_nest_in_themselves(outer, inner):
    s = schedule_of(lambda a: a + 1, np.ones((4, 4)))
    getattr(s, outer)("i")
    with pytest.raises(at.ScheduleError, match="would be inside"):
        getattr(s, inner)("j")


def test_unrolling_past_the_size_limit_is_refused_before_compiling():
    s = schedule_of(lambda a: a + 1, np.ones(10**6))
    s.unroll("i")
    with pytest.raises(at.ScheduleError, match="the limit is"):
        at.compile(s)


def test_a_reduction_across_bound_threads_lowers_in_a_fresh_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import numpy as np, autotune as at\n"
        "x = np.ones(128, 'float32')\n"
        "s = at.schedule(at.jit(lambda x: x.sum()).workload(x))\n"
        "threads, _ = s.split('k', 10)\n"
        "s.rfactor('out', threads)\n"
        "s.bind(threads, 'threadIdx.x')\n"
        "print(at.compile(s)(x))\n"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "128.0\n"
