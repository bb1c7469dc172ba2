import subprocess
import sys

import numpy as np
import pytest

import autotune as at
from autotune.db.records import Best
from autotune.db.store import Store
from autotune.tuner.rehearsal import race_whole

random = np.random.default_rng(0)
A = random.integers(-4, 5, (24, 24)).astype(np.float32)  # whole numbers, so sums are exact


def tune(workload, trials, **options):
    result = at.tune(workload, trials=trials, seed=0, workers=1, **options)
    assert result.failures == ()
    return result


def test_each_trial_is_stored_and_the_best_is_applied():
    workload, seen = at.ops.matmul.workload(A, A), []
    assert at.compile(workload).origin == "default"
    result = at.tune(workload, trials=7, workers=2, progress=lambda r: seen.append(r.trials))
    stored = at.Database().trials(workload)
    assert result.trials == len(stored) == 7 and seen == [1, 2, 3, 4, 5, 6, 7]
    assert stored[0].config == at.space(workload).default()
    assert 0 < result.time <= result.default_time * 1.01
    compiled = at.compile(workload)
    assert (compiled.origin, compiled.config) == ("tuned", result.config)
    assert at.Database().list() == [at.Database().best(workload)]
    np.testing.assert_array_equal(compiled(A, A), A @ A)


def test_tuning_again_goes_on_and_repeats_no_config():
    workload = at.ops.matmul.workload(A, A)
    assert [tune(workload, 6).trials for _ in range(3)] == [6, 6, 6]
    configs = [str(trial.config) for trial in at.Database().trials(workload)]
    assert len(configs) == len(set(configs)) == at.Database().best(workload).trials == 18


def test_a_small_space_ends_the_search_without_a_budget():
    workload = at.jit(lambda x: x + 1).workload(A[0, :2])
    assert 1 <= tune(workload, None).trials <= at.space(workload).size
    assert at.compile(workload).origin == "tuned"


@pytest.mark.parametrize(
    "budget",
    [{"trials": 0}, {"trials": 2.5}, {"seconds": -1}, {"seconds": np.nan}, {"workers": "2"}],
)
def test_a_senseless_budget_is_refused(budget):
    with pytest.raises(ValueError, match="must be a positive"):
        at.tune(at.ops.matmul.workload(A, A), **budget)


def test_a_kernel_is_not_a_workload():
    for function in (at.tune, at.Database().best, at.Database().trials):
        with pytest.raises(TypeError, match="expected a workload"):
            function(at.ops.matmul)


def test_records_are_separate_by_thread_count_and_cpu():
    workload, one = at.ops.matmul.workload(A, A), at.Target(threads=1)
    tune(workload, 2, target=one)
    assert at.compile(workload, target=one).origin == "tuned"
    assert at.compile(workload).origin != "tuned"
    configs = {}
    for seed, cpu in enumerate(["cortex-a72", "neoverse-n1"]):
        configs[cpu] = at.space(workload, target=cpu).sample(seed)
        (part,) = workload.parts(at.Target(cpu))
        Store().set_best(part.subject, Best(configs[cpu], 1.0, 2.0))
    assert {cpu: at.compile(workload, target=cpu).config for cpu in configs} == configs
    assert at.compile(workload, target="apple-m1").origin != "tuned"


def test_a_cpu_that_is_not_here_cannot_be_tuned_for():
    foreign = "neon" if at.Target().is_x86 else "avx2"
    with pytest.raises(at.Error, match="cannot run on this machine"):
        at.tune(at.ops.matmul.workload(A, A), target=foreign)


def test_groups_share_the_budget():
    kernel = at.jit(lambda a: np.maximum(a @ a, 0) @ a[:, :8])
    workload = kernel.workload(A)
    result = tune(workload, 9)
    assert result.trials == len(at.Database().trials(workload)) == 9
    assert {name.split(".")[0] for name in result.config} == {"g0", "g1"}
    compiled = at.compile(workload)
    assert (compiled.origin, compiled.config) == ("tuned", result.config)
    np.testing.assert_array_equal(kernel(A), kernel.function(A))


def test_a_workload_with_no_loops_has_nothing_to_tune():
    result = tune(at.jit(lambda x: x.T).workload(A), 5)
    assert (result.trials, result.config, result.speedup) == (0, {}, 1.0)


def test_a_serial_recurrence_is_tuned_though_it_has_little_to_turn():
    @at.jit
    def decay(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1] * 0.5

    ours, theirs = A[0].copy(), A[0].copy()
    assert tune(decay.workload(ours), 3).trials >= 1
    assert at.compile(decay.workload(ours)).origin == "tuned"
    decay(ours), decay.function(theirs)
    np.testing.assert_array_equal(ours, theirs)


def test_a_branch_that_the_samples_never_take_keeps_its_default():
    @at.jit
    def pick(x, index, scale):
        return x[index] * scale if scale > 0 else x[:, index] + x[:, index].sum(axis=0)

    index = np.arange(24)[::-1]
    result = tune(pick.workload(A, index, 2.0), 4)
    compiled = at.compile(pick.workload(A, index, -1.0))
    assert (compiled.origin, compiled.config) == ("tuned", result.config)
    np.testing.assert_array_equal(compiled(A, index, -1.0), pick.function(A, index, -1.0))


def test_tuning_leaves_the_callers_arrays_alone():
    @at.jit
    def add_up(x, y):
        y[0] += x.sum()

    x, y = np.ones(120, np.float32), np.zeros(1, np.float32)
    tune(add_up.workload(x, y), 3)
    assert y[0] == 0
    add_up(x, y)
    assert y[0] == 120 and (x == 1).all()


def test_loops_over_time_that_write_in_place_are_tuned_on_copies():
    @at.jit
    def relax(u, order, steps):
        for _ in range(steps):
            u[1:] = (u[1:] + u[order][:-1]) / 2

    start, order = random.random((80, 80), np.float32), random.permutation(80)
    ours, theirs = start.copy(), start.copy()
    tune(relax.workload(ours, order, 3), 5)
    np.testing.assert_array_equal(ours, start)
    assert at.compile(relax.workload(ours, order, 50)).origin == "tuned"
    relax(ours, order, 50), relax.function(theirs, order, 50)
    np.testing.assert_array_equal(ours, theirs)


def test_a_group_counts_once_for_each_time_that_a_loop_calls_it():
    @at.jit
    def relax(u, v, steps):
        for _ in range(steps):
            v[1:] = (u[1:] + u[:-1]) / 2
            u[1:] = v[1:] * v[:-1]

    workload = relax.workload(random.random((80, 80)), random.random((80, 80)), 7)
    result = tune(workload, 2)
    times = [Store().best(part.subject).time for part in workload.parts(at.Target())]
    assert result.time == at.Database().best(workload).time == pytest.approx(7 * sum(times))


@pytest.mark.parametrize("is_faster", [True, False])
def test_new_bests_stand_only_if_the_whole_workload_gains(monkeypatch, is_faster):
    def rigged(*args):
        old, new = race_whole(*args)
        assert min(old + new) > 0
        return [[1.0], [0.9 if is_faster else 1.1]]

    monkeypatch.setattr("autotune.tuner.search.winner", lambda field, holder: len(field) - 1)
    monkeypatch.setattr("autotune.tuner.search._CLOSE", 1e9)
    monkeypatch.setattr("autotune.tuner.tune.race_whole", rigged)
    workload = at.jit(lambda a: np.maximum(a @ a, 0) @ a[:, :8]).workload(A)
    result = tune(workload, 14)
    assert at.compile(workload).config == result.config
    assert (result.config != at.space(workload).default()) == is_faster


def test_no_machine_code_is_timed_twice_even_in_another_run():
    workload = at.jit(lambda x: x * 2).workload(A)
    assert tune(workload, None).trials < at.space(workload).size
    tune(workload, None)
    codes = [trial.code for trial in at.Database().trials(workload)]
    assert len(codes) == len(set(codes)) > 1


def test_made_up_data_that_tells_nothing_gives_way_to_the_callers():
    kernel = at.jit(lambda x: np.sqrt(x - 1e9))
    assert tune(kernel.workload(A + 2e9), 3).trials == 3
    with pytest.warns(UserWarning, match="was not tuned: its results are NaN"):
        assert tune(kernel.workload(A[1:]), 3).trials == 0


def sparse(dense):
    rows, columns = dense.nonzero()
    return dense[rows, columns], columns, np.searchsorted(rows, np.arange(len(dense) + 1))


@pytest.mark.parametrize("dense", [A, A[0]], ids=["matrix", "vector"])
def test_one_more_nonzero_keeps_a_sparse_product_tuned(dense):
    matrix = A * (random.random(A.shape) < 0.3)
    tune(at.ops.csr_matmul.workload(*sparse(matrix), dense), 5)
    matrix[*np.argwhere(matrix == 0)[0]] = 1
    compiled = at.compile(at.ops.csr_matmul.workload(*sparse(matrix), dense))
    assert compiled.origin == "tuned"
    np.testing.assert_array_equal(compiled(*sparse(matrix), dense), matrix @ dense)


def test_samples_with_a_bad_index_raise_as_a_call_would():
    with pytest.raises(IndexError):
        at.tune(at.jit(lambda x, index: x[index]).workload(A, np.array([0, 24])), trials=2)


def test_an_interrupt_while_the_samples_are_taken_is_not_lost(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("autotune.tuner.rehearsal._at", interrupt)
    with pytest.raises(KeyboardInterrupt):
        at.tune(at.ops.csr_matmul.workload(*sparse(A), A), trials=2)


def test_a_kernel_with_tune_seconds_tunes_once_into_its_own_database(tmp_path):
    def square(x):
        return x * x

    own, counts = at.Database(tmp_path / "own.db"), []
    for db in (tmp_path / "own.db", own):
        kernel = at.jit(square, db=db, tune_seconds=0.1)
        np.testing.assert_array_equal(kernel(A), A * A)
        assert at.compile(kernel.workload(A)).origin == "tuned"
        counts.append(len(own.trials(kernel.workload(A))))
    assert counts[0] == counts[1] > 0
    assert at.Database().list() == []


SCRIPT = """
import numpy as np
import autotune as at

print("started")

@at.jit
def square(x):
    return x * x

print(at.tune(square.workload(np.ones(999)), trials=3, workers=2).trials)
"""


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "started\n3\n", "")
