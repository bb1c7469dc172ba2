"""Slices whose lengths are known only at run time."""

import itertools

import numpy as np
import pytest

import autotune as at
from autotune.compiler.graph.patterns import contraction_of
from tests.agree import agree, assert_same, both_raise, floats, ints, refused, spelling

# Longer than any loop that is unrolled.
LONG = 300


def dominant(n):
    a = floats(n, n)
    return a @ a.T / n + 4 * np.eye(n)


def forward_substitution(a, x, b):
    for i in range(len(b)):
        x[i] = (b[i] - a[i, :i] @ x[:i]) / a[i, i]


def lu(a, *_):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, len(a)):
            a[i, j] -= a[i, :i] @ a[:i, j]


def elimination(a, *_):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])


def cholesky(a, *_):
    for j in range(len(a)):
        a[j, j] = np.sqrt(a[j, j] - np.sum(a[j, :j] ** 2))
        a[j + 1 :, j] = (a[j + 1 :, j] - a[j + 1 :, :j] @ a[j, :j]) / a[j, j]


def triangular_product(a, *_):
    b = a * 0.5
    for i in range(len(a)):
        b[i, :] += a[i + 1 :, i] @ b[i + 1 :, :]
    return b


def rank_update(a, *_):
    c = a.copy()
    for i in range(len(a)):
        c[i, : i + 1] *= 1.2
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


def durbin(a, y, r):
    r = r / (4 * len(r))
    alpha, beta, y[0] = -r[0], 1.0, -r[0]
    for k in range(1, len(r)):
        beta *= 1.0 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha


def covariance(a, *_):
    cov = np.zeros_like(a)
    for i in range(len(a)):
        cov[i, i:] = cov[i:, i] = a[:, i] @ a[:, i:] / 3
    return cov


def householder(a, *_):
    for k in range(len(a) - 1):
        v = a[k:, k].copy()
        v[0] += np.copysign(np.linalg.norm(v), v[0])
        v /= np.linalg.norm(v)
        a[k:, k:] -= 2 * v[:, None] * (v @ a[k:, k:])[None, :]


def rolling(a, out, x):
    for i in range(len(x)):
        window = x[max(0, i - 19) : i + 1]
        out[i] = x[i : i + 7].mean() + window.std() - window.max() + window.argmin() / len(window)


def in_blocks(a, *_):
    out = np.empty_like(a)
    for start in range(0, len(a), 7):
        scores = a[start : start + 7] @ a.T
        out[start : start + 7] = scores - scores.max(axis=1, keepdims=True)
    return out


def growing(a, out, x):
    for n in range(len(x)):
        ramp = np.arange(n) + np.ones(n)
        padded = np.concatenate([np.zeros(2), x[:n] * ramp, x[n:]])
        out[n] = padded[1::2].sum() + np.cumsum(x[: n + 1])[-1] + x[:n][x[:n] > 0].sum()


@pytest.mark.parametrize("size", [1, 6, LONG])
@pytest.mark.parametrize(
    "program",
    [
        *(forward_substitution, lu, elimination, cholesky, triangular_product, rank_update),
        *(durbin, covariance, householder, rolling, in_blocks, growing),
    ],
)
def test_a_program_of_triangles_and_windows(program, size):
    agree(program, dominant(size), floats(size), floats(size, seed=1), tolerance=1e-9)


def test_the_loops_are_vector_code_with_no_temporary():
    workload = at.jit(forward_substitution).workload(dominant(LONG), floats(LONG), floats(LONG))
    loops = at.compile(workload).source("loops")
    assert "vector(" in loops
    assert loops.count(f"[{LONG}]") == 2


@pytest.mark.parametrize("program", [rank_update, covariance])
def test_a_triangle_of_a_matrix_product_is_a_contraction(program):
    groups = at.jit(program).workload(dominant(LONG)).partition.groups
    assert any(contraction_of(stage) for group in groups for stage in group.stages.values())


def test_rows_of_a_sparse_matrix():
    def multiply(values, columns, starts, x):
        y = np.empty(len(starts) - 1)
        for i in range(len(y)):
            row = columns[starts[i] : starts[i + 1]]
            y[i] = values[starts[i] : starts[i + 1]] @ x[row]
            y[i] += (values[starts[i] : starts[i + 1]] * x[row]).sum()
        return y

    starts = np.sort(ints(LONG, low=0, high=5000, dtype=np.uint32))
    args = ints(5000) * 1.0, ints(5000, low=-50, high=50, dtype=np.int32), starts
    agree(multiply, *args, ints(50) * 1.0)
    both_raise(IndexError, multiply, *args, ints(40) * 1.0)


@pytest.mark.parametrize("step", [None, 2, -1, -3])
def test_bounds_from_data_are_clamped_as_python_clamps_them(step):
    def cut(a, ends):
        lo, hi = ends[0], ends[1]
        parts = a[lo:hi:step], a[lo::step], a[:hi:step], a[1:][lo:][:hi:step], a[lo : lo + 3][::-1]
        sums = [(len(part), (part * np.arange(1, len(part) + 1)).sum()) for part in parts]
        a[lo:hi:step] = 0
        return sums

    kernel = at.jit(cut)
    for ends in itertools.product([-(2**63), -9, -7, -3, -1, 0, 1, 4, 7, 8, 2**62], repeat=2):
        agree(kernel, ints(7), np.array(ends))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, n: (a[: n[0]] + a[: n[1]]).sum(),
        lambda a, n: (a[: n[0]] * a[:3] * a[-n[1] :]).sum(),
        lambda a, n: a[: n[0]] @ a[: n[1]],
        lambda a, n: np.copyto(a[: n[0]], a[4 : 4 + n[1]]),
        lambda a, n: np.add(a[: n[0]], 1, out=a[1:4]).sum(),
        lambda a, n: (a[: n[0]].max(), a[: n[1]].argmin(), min(a[: n[0]] * 1.0)),
        lambda a, n: (a[: n[0]][n[1]], a[: n[0]][-1]),
        lambda a, n: np.stack([a[: n[0]], a[: n[1]]]).sum(),
        lambda a, n: a[: n[0]][a[: n[1] + 1] > 0].sum(),
    ],
    ids=spelling,
)
def test_lengths_broadcast_or_raise_at_run_time(function):
    kernel, errors = at.jit(function), 0
    for lengths in map(np.array, itertools.product([0, 1, 3, 4], repeat=2)):
        try:
            function(ints(9), lengths)
        except (ValueError, IndexError) as error:
            errors += 1
            with pytest.raises(type(error), match=r"test_slices\.py"):
                kernel(ints(9), lengths)
        else:
            agree(kernel, ints(9), lengths)
    assert 0 < errors < 16


def test_a_window_that_must_keep_its_shape_is_checked():
    patch = at.jit(lambda a, at: a[at[0] : at[0] + 4].reshape(-1, 2) * 1)
    assert_same(patch(np.arange(9), np.array([5])), np.array([[5, 6], [7, 8]]))
    with pytest.raises(at.UnsupportedError, match="keep its length"):
        patch(np.arange(9), np.array([6]))


def test_a_value_of_varying_length_leaves_a_branch():
    def choose(a, n):
        end = n[0]
        part = a[a[:end]] if n[1] else a[:end] * 2
        return part.sum()

    for flag in (0, 1):
        agree(choose, np.array([1, 0, 99]), np.array([2, flag]))


def test_a_long_sum_of_varying_length_is_summed_in_blocks():
    def prefixes(a, lengths, out):
        for row in range(len(out)):
            out[row] = a[: lengths[row]].sum()
        return a[: lengths[0]].sum()

    a, out = np.full(2**23, 0.1, np.float32), np.empty(2, np.float32)
    first = at.jit(prefixes)(a, np.array([2**23 - 1, 5]), out)
    np.testing.assert_allclose([first, *out], [838860.7, 838860.7, 0.5], 2e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a[: a[0]],
        lambda a: a[a[0] :].reshape(2, -1).sum(),
    ],
    ids=spelling,
)
def test_a_shape_that_must_be_static_is_refused(function):
    refused(function, ints(6))


def test_a_thousand_time_steps_are_one_loop():
    def heat(u, steps):
        for _ in range(steps):
            u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4

    kernel, u = at.jit(heat), floats(70, 70)
    assert kernel.workload(u, 1000) == kernel.workload(u, 10)
    agree(kernel, u, 1000)


def test_a_step_that_is_one_group_is_given_the_loop_s_index():
    def shortest_paths(path):
        for k in range(len(path)):
            path[:] = np.minimum(path, np.add.outer(path[:, k], path[k, :]))

    agree(shortest_paths, ints(70, 70, low=1, high=999, dtype=np.int32))
