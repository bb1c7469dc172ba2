"""Every operation against NumPy, on seeded draws of dtypes, shapes and memory layouts.

The data is small whole numbers, so sums are exact in any order.
"""

import functools
import itertools
import math
import random
import warnings

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import autotune as at
from tests.agree import assert_same, spelling
from tests.fuzzing.array_programs import random_array

DTYPES = ["float32", "float64", "bool", "int8", "uint8", "int16", "uint32", "int64", "uint64"]
SIZES = [3, 4, 5, 8, 17]
ERRORS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)


def holed(a):
    return np.where(a == 1, np.nan, a)


def assigned(a, key, value):
    a = a.copy()
    a[key] = value
    return a


def updated(a, key, value):
    a = a.copy()
    a[key] += value
    return a


def applied(change, a, *args, **kwargs):
    a = a.copy()
    change(a, *args, **kwargs)
    return a


# `a` and `b` are m x n, `v` has n elements, and `t` is k x m x n.
EXACT = [
    lambda a, b, v, t: (
        np.einsum("ij,kj", a, b),
        np.einsum("ij,ij->i", a, b),
        np.einsum("ij->", a),
    ),
    lambda a, b, v, t: (np.einsum("...j,j", t, v), np.einsum("i...j,...j->j...i", t, a[:1])),
    lambda a, b, v, t: (np.einsum("ii", a[:3, :3]), np.einsum("kii->ik", t[:, :3, :3])),
    lambda a, b, v, t: (np.einsum("ij,kj,kl,l->i", a, b, a, v, optimize=True), np.einsum("ba", a)),
    lambda a, b, v, t: (np.einsum(t, [0, 1, 2], a, [1, 2], [0]), np.einsum("i,j->", v, v)),
    lambda a, b, v, t: np.einsum("i,i,i,ji,jk,k,->j", v, v, v, a, b, v, v[0], dtype=float),
    lambda a, b, v, t: (np.tensordot(t, a), np.tensordot(a, t, (0, 1)), np.tensordot(v, v, 1)),
    lambda a, b, v, t: (np.tensordot(t, a.T, ([2, 1], [0, 1])), np.dot(a, t.mT), np.inner(a, b)),
    lambda a, b, v, t: (np.outer(a[0], b), np.vdot(a, b), np.vecdot(t, v), np.inner(v, v)),
    lambda a, b, v, t: (np.kron(a[:2, :3], b), np.kron(v, a[:2]), np.trace(a), t.trace(1, 2, 1)),
    lambda a, b, v, t: (np.cross(a[:, :3], v[:3]), np.cross(a[:3], b[:3], axis=0)),
    lambda a, b, v, t: (np.linalg.matrix_power(a[:3, :3], 3), np.linalg.multi_dot([a, b.T, a, v])),
    lambda a, b, v, t: (a.cumsum(), t.cumsum(1), np.cumsum(a, -1, float), np.cumprod(a, 0)),
    lambda a, b, v, t: (np.maximum.accumulate(a, 1), np.subtract.accumulate(v), np.cumsum(v[:0])),
    lambda a, b, v, t: (
        np.add.reduce(a),
        np.maximum.reduce([a, b]),
        np.logical_or.reduce(t, (0, 2)),
    ),
    lambda a, b, v, t: (np.bitwise_xor.reduce(a, None), np.bitwise_and.reduce(a, keepdims=True)),
    lambda a, b, v, t: (np.subtract.reduce(a, 1), np.fmax.reduce(t, (0, 1), keepdims=True)),
    lambda a, b, v, t: (np.add.outer(v, a), np.less.outer(v, v), np.add.reduceat(a, [0, 2, 1], 1)),
    lambda a, b, v, t: (
        a.sum(0, where=b > 0),
        a.max(1, initial=2),
        np.min(a, where=v > 0, initial=3),
    ),
    lambda a, b, v, t: (np.add(a, v, out=b.copy(), where=a > 0), np.abs(a, a.copy(), where=v < 1)),
    lambda a, b, v, t: (np.dot(a, v, out=a[:, 0].copy()), np.max(a, axis=0, out=v.copy())),
    lambda a, b, v, t: np.multiply(abs(a), 0.5, out=b.astype(np.int32), casting="unsafe"),
    lambda a, b, v, t: (applied(np.add.at, v, a[0].astype(int) % 3, b[0]), np.ptp(a, 0), np.ptp(v)),
    lambda a, b, v, t: applied(np.maximum.at, a, ([0, 1, 0], [2, 1, 2]), v[:3]),
    lambda a, b, v, t: (
        applied(np.add.at, a, [1, 1, -1], v),
        applied(np.negative.at, v, [0, 0, 1]),
    ),
    lambda a, b, v, t: [
        np.pad(a, ((2, 1), (0, 2)), mode) for mode in ("reflect", "symmetric", "wrap")
    ],
    lambda a, b, v, t: [
        np.pad(v, (40, 9), mode) for mode in ("reflect", "symmetric", "wrap", "edge")
    ],
    lambda a, b, v, t: (
        np.pad(a, 1, constant_values=((1, 2), (3, 4))),
        np.pad(v[:1], 2, "reflect"),
    ),
    lambda a, b, v, t: (
        np.roll(a, 1, 0),
        np.roll(t, (-2, 20), (2, 1)),
        np.roll(a, 5),
        np.roll(v, 0),
    ),
    lambda a, b, v, t: (np.roll(a, int(v[0] > 0) - 2, axis=1), np.roll(a, 1, (0, 1, 1))),
    lambda a, b, v, t: (a.take([9, -20], 1, mode="wrap"), np.take(v, [[40], [-1]], mode="clip")),
    lambda a, b, v, t: (
        a.repeat(3, 1),
        np.repeat(a, 2),
        np.repeat(v[:3], [2, 0, 1]),
        a.repeat(0, 0),
    ),
    lambda a, b, v, t: (np.tile(v, 2), np.tile(v, (2, 3)), np.tile(t, (2, 1)), np.tile(v, 0)),
    lambda a, b, v, t: (np.vstack([a, v]), np.hstack((a, b)), np.hstack([v, 1]), np.dstack([a, b])),
    lambda a, b, v, t: (
        np.column_stack([v, a.T]),
        np.append(v, 1.5),
        np.append(a, b, 0),
        np.unstack(a),
    ),
    lambda a, b, v, t: (np.split(a, [1, 2], 1), np.array_split(v, 4), np.hsplit(t[:, :2], 2)),
    lambda a, b, v, t: (
        np.atleast_1d(v[0], v),
        np.atleast_2d(v),
        np.atleast_3d(v),
        np.array(v, ndmin=3),
    ),
    lambda a, b, v, t: (
        np.triu(a),
        np.tril(t, -1),
        np.triu(v, 1),
        np.tri(3, 4, 1) * v[0],
        np.eye(4, 3, -1),
    ),
    lambda a, b, v, t: (
        np.diag(a),
        np.diag(v, -2),
        np.diagflat(v, 1),
        t.diagonal(-1, 2, 0),
        np.diag(a, 40),
    ),
    lambda a, b, v, t: (applied(np.fill_diagonal, a, 1), applied(np.fill_diagonal, a, v[:2])),
    lambda a, b, v, t: (
        np.fliplr(a),
        np.flipud(a),
        [np.rot90(t, k, (2, 0)) for k in (-1, 0, 1, 2)],
    ),
    lambda a, b, v, t: (
        a.reshape(-1, len(a), order="F"),
        t.ravel("F"),
        np.broadcast_arrays(a[:, :1], v),
    ),
    lambda a, b, v, t: (
        np.diff(a),
        np.diff(t, 2, 1),
        np.diff(v, prepend=v[0], append=v),
        np.diff(v, 0),
    ),
    lambda a, b, v, t: (
        sliding_window_view(a, (2, 3)).sum((2, 3)),
        sliding_window_view(t, 2, 1)[:, ::2],
    ),
    lambda a, b, v, t: as_strided(a, (len(a) - 1, 2, 2), (*a.strides[:1], *a.strides)) * 1,
    lambda a, b, v, t: (np.linspace(float(v[0]), 7.3, 11), np.linspace(v[0], v[1], 7, False, True)),
    lambda a, b, v, t: (np.linspace(a[0], v, 4, axis=1), np.linspace(v[0], 9, 5, dtype=int)),
    lambda a, b, v, t: (
        np.linspace(0, float(v[0]) * 5e-324, 9),
        np.linspace(v[0], 2, 1),
        np.vander(v, 3),
    ),
    lambda a, b, v, t: (
        np.meshgrid(v, a[:, 0]),
        np.meshgrid(v, v, a[0], indexing="ij", sparse=True),
    ),
    lambda a, b, v, t: (
        np.mgrid[: len(a), 1:7:2],
        np.ogrid[:2, -1 : len(v)],
        np.mgrid[0:1:5j],
        np.mgrid[:3],
    ),
    lambda a, b, v, t: (np.indices(a.shape), np.fromfunction(lambda i, j: i * 2 + j, a.shape) * a),
    lambda a, b, v, t: (a[a > 0].sum(), t[:, a > 0].sum(1), a[b[:, 0] > 0].sum(0), len(a[a > 0])),
    lambda a, b, v, t: (
        (a[a > 0] * b[a > 0]).sum(),
        a[a > 0].max(),
        a[a >= b].size,
        a[:, v > 0].any(1),
    ),
    lambda a, b, v, t: (a[a > 0] @ b[a > 0], a[:, v > 0] @ v[v > 0], t[0, :, v > 0].sum(0)),
    lambda a, b, v, t: (
        assigned(a, a > 0, b[a > 0]),
        updated(a, b > 0, a[b > 0]),
        updated(t, t > 0, 1),
    ),
    lambda a, b, v, t: (
        assigned(a, (slice(None), v > 0), 1),
        assigned(t, (0, b > 1), a[b > 1] * 2),
    ),
    lambda a, b, v, t: (assigned(a, a > 0, b[::-1][a[::-1] > 0]), a[a > 0][-1], a[a > 0].argmax()),
    lambda a, b, v, t: (
        a[np.nonzero(b)].sum(),
        assigned(a, np.where(b > 0), 1),
        np.argwhere(t).sum(0),
    ),
    lambda a, b, v, t: (
        np.flatnonzero(a)[0],
        np.extract(a > 0, b).sum(),
        a[a[:, 0] > 0, 1:].sum(0),
    ),
    lambda a, b, v, t: (a[a > 0][a[a > 0] < 3].sum(), a[np.ix_(b[:, 0] > 0, [0, 2])].sum(0)),
    lambda a, b, v, t: (np.count_nonzero(a), np.count_nonzero(t, (0, 2)), np.isin(a, v[:2])),
    lambda a, b, v, t: (
        np.nansum(holed(a), 0),
        np.nanmax(holed(a), 1),
        np.nanmin(a),
        np.nancumsum(holed(v)),
    ),
    lambda a, b, v, t: (
        np.nanargmax(holed(a)),
        np.nan_to_num(holed(a) / b),
        np.nan_to_num(v, posinf=1),
    ),
    lambda a, b, v, t: (
        np.select([a > 1, b > 1], [a, 2 * b], v),
        np.choose(a > 0, [v, b]),
        np.select([v > 0], [1.5]),
    ),
    lambda a, b, v, t: (np.isclose(a, b, 0.3), np.isclose(holed(a), holed(b), equal_nan=True)),
    lambda a, b, v, t: (np.allclose(a, a + 1e-9), np.array_equal(a, b), np.array_equal(a, v)),
    lambda a, b, v, t: np.take_along_axis(t, t.argmax(1, keepdims=True), 1),
    lambda a, b, v, t: applied(np.put_along_axis, a, a.argmin(1)[:, None], 1, 1),
    lambda a, b, v, t: (
        np.unravel_index(t.argmax(), t.shape),
        applied(np.copyto, a, v, where=b > 0),
    ),
    lambda a, b, v, t: (np.bincount(v.astype(int) % 5, minlength=6), np.bincount(v > 0, a[0], 2)),
    lambda a, b, v, t: (np.histogram(a * 1.0, 7), np.histogram(a, 4, (-1, 3), weights=b * 0.5)),
    lambda a, b, v, t: (
        np.histogram(a, [0, 1, 1, 2.5, 4], density=True),
        np.histogram(v[:1] * 1, 3),
    ),
    lambda a, b, v, t: [np.convolve(a.ravel(), v[:4], mode) for mode in ("full", "same", "valid")],
    lambda a, b, v, t: [np.correlate(v[:2], a.ravel(), mode) for mode in ("full", "same", "valid")],
    lambda a, b, v, t: (
        np.polyval(v[:3], a),
        np.polyval([0.5, 2], v[0]),
        np.convolve(v[:2], v, "same"),
    ),
    lambda a, b, v, t: [
        np.searchsorted([-2, 0, 0, 3, np.nan], holed(a), side) for side in ("left", "right")
    ],
    lambda a, b, v, t: (
        np.digitize(a, [0, 1, 3]),
        np.digitize(a, [3, 1, 0], True),
        np.searchsorted([1], v[0]),
    ),
    lambda a, b, v, t: (np.interp(holed(a), [-3, 0, 2], v[:3]), np.interp(v[0], [0], [1], 2, 3)),
    lambda a, b, v, t: (
        np.gradient(a),
        np.gradient(t, 0.3, axis=1, edge_order=2),
        np.trapezoid(a, dx=0.5),
    ),
    lambda a, b, v, t: (
        np.gradient(a[:3], [0, 1, 3], axis=0),
        np.gradient(v[:3], [1, 2, 5.0], edge_order=2),
    ),
    lambda a, b, v, t: (
        np.trapezoid(a, v),
        np.trapezoid(a, b, axis=0),
        functools.reduce(np.add, [a, b, v]),
    ),
    lambda a, b, v, t: (
        np.apply_along_axis(lambda row: row[:2] * row.max(), 1, t),
        np.isscalar(v[0]),
    ),
    lambda a, b, v, t: (np.r_[0, v, 2:5], np.r_[v, 0.5], np.c_[v, a.T], np.block([[a, b], [v, v]])),
    lambda a, b, v, t: (np.insert(v, -1, 1), np.insert(a, 1, v, 0), np.insert(a, 0, 1, axis=1)),
    lambda a, b, v, t: (
        np.delete(t, -1, 1),
        np.delete(v, v.argmax()),
        np.compress(v > 0, a, 1).sum(1),
    ),
    lambda a, b, v, t: np.piecewise(a, [a < 1, b > 2], [lambda x: x * x, 1, np.abs]),
    lambda a, b, v, t: (a.T.flat[1::2], t.flat[5], a[np.triu_indices_from(a, 1)], np.stack(t, 1)),
    lambda a, b, v, t: (np.concatenate(t, -1), np.vstack(t), np.hstack(a), np.column_stack(t)),
    lambda a, b, v, t: (
        np.rollaxis(t, 2),
        np.rollaxis(t, 0, 3),
        np.resize(v, (4, 9)),
        np.asfortranarray(a),
    ),
    lambda a, b, v, t: (
        np.ediff1d(a, v[0], v),
        applied(np.putmask, a, b > 0, v[:2]),
        hasattr(a, "shape"),
    ),
    lambda a, b, v, t: (a[np.s_[1:, ::2]], round(v[0] / 3, 2)),
    lambda a, b, v, t: (
        np.pad(a, np.array(b.shape) // 2),
        np.zeros(np.array(a.shape) + 1),
        a[: np.array(a.shape)[0] - 1],
    ),
    lambda a, b, v, t: (np.bincount(v > 0).argmax(), a[a == a].reshape(a.shape[::-1])),
    lambda a, b, v, t: [np.pad(a, (1, 2), mode) for mode in ("maximum", "minimum")],
    lambda a, b, v, t: [a[i, j] for i, j in itertools.product(range(1, 3), range(2, -1, -1))],
    lambda a, b, v, t: [x * y for x, y in itertools.product([v, b], repeat=2)],
]
INEXACT = [
    lambda a, b, v, t: (
        np.pad(a * 1.0, 2, "mean"),
        np.pad(v, (0, 3), "mean"),
        np.pad(a, (2, 4), "linear_ramp", end_values=1),
    ),
    lambda a, b, v, t: (np.linalg.vector_norm(t), np.linalg.vector_norm(t, axis=(0, 2), ord=1)),
    lambda a, b, v, t: (
        np.cov(a),
        np.cov(a, b, rowvar=False, ddof=0),
        np.cov(v),
        np.cov(v, a[0], bias=True),
    ),
    lambda a, b, v, t: (np.corrcoef(a), np.corrcoef(v, a[0]), np.cov(a, aweights=np.abs(v) + 1.0)),
    lambda a, b, v, t: [np.linalg.norm(v, order) for order in (None, 0, 1, 3, np.inf, -np.inf)],
    lambda a, b, v, t: [np.linalg.norm(a, order) for order in ("fro", 1, -1, np.inf)],
    lambda a, b, v, t: (
        np.linalg.norm(t),
        np.linalg.norm(t, axis=-1, keepdims=True),
        np.linalg.norm(t, 1, (2, 0)),
    ),
    lambda a, b, v, t: (
        np.average(a),
        np.average(a, 1, abs(v) + 1, True),
        np.average(a, weights=b * 0 + 2),
    ),
    lambda a, b, v, t: (np.nanmean(holed(a), 0), np.nanstd(holed(t), (0, 1), ddof=1), np.nanvar(a)),
    lambda a, b, v, t: (
        a.mean(1, where=b > 0),
        a.std(where=v > 0),
        a.var(0, ddof=1, keepdims=True),
    ),
    lambda a, b, v, t: (
        a[a > 0].mean(),
        a[b[:, 0] > 0].std(0),
        a[a > 300.0].mean(),
        np.linalg.norm(a[b > 0]),
    ),
    lambda a, b, v, t: (np.sinc(a / 3), np.logspace(0, v[0] > 0, 4), np.hypot.reduce(a * 1.0, 1)),
    lambda a, b, v, t: (
        np.vectorize(math.erf)(a),
        np.vectorize(lambda x, y: max(x, y), [float])(a, v),
    ),
]


def check(operation, seed, tolerance):
    """Whether NumPy had an answer. If it has none, neither has the kernel."""
    draw = random.Random(f"{spelling(operation)} {seed}")
    k, m, n = (draw.choice(SIZES) for _ in range(3))
    dtype = draw.choice(DTYPES[:2] if seed == 0 else DTYPES[2:])
    args = [random_array(draw, shape, dtype) for shape in [(m, n), (m, n), (n,), (k, m, n)]]
    args = args if dtype[0] != "u" else [np.bitwise_and(each, 7, out=each) for each in args]
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = operation(*args)
    except ERRORS:
        with pytest.raises(ERRORS):
            at.jit(operation)(*args)
        return False
    assert_same(at.jit(operation)(*args), expected, tolerance, signed_zeros=False)
    return True


@pytest.mark.parametrize("operation", EXACT + INEXACT, ids=spelling)
def test_an_operation_is_numpy_s(operation):
    answered = [check(operation, seed, 1e-5 * (operation in INEXACT)) for seed in range(2)]
    assert any(answered)
