"""NumPy's operations, views and indexing."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import autotune as at
from autotune.compiler.frontend.library.formulas import FORMULAS
from tests.agree import agree, assert_same, both_raise, floats, ints, refused, spelling

INEXACT = """exp exp2 expm1 log log2 log10 log1p power hypot cbrt sin cos tan arcsin arccos arctan
    arctan2 sinh cosh tanh arcsinh arccosh arctanh float_power logaddexp logaddexp2"""
# Either zero may win a tie.
TIES = (np.minimum, np.maximum, np.fmin, np.fmax)


def edge_values(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if np.issubdtype(dtype, np.floating):
        huge = 6e4 if dtype is np.float16 else 1e30
        return np.array([0, -0.0, 1, -1, 0.5, 2.5, -3.5, 7, huge, np.inf, -np.inf, np.nan], dtype)
    info = np.iinfo(dtype)
    return [*np.array([0, 1, 2, 7, 63, 64, -1, -7]).astype(dtype).tolist(), info.min, info.max]


def supported(function, a, b):
    """Whether NumPy has a loop for these dtypes, which is defined for all their values."""
    try:
        loop = function.resolve_dtypes((*(a.dtype, b.dtype)[: function.nin], None))
    except TypeError:
        return False
    return loop[0].kind == "f" or function not in (np.power, np.reciprocal)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (np.bool_, np.bool_),
        (np.int8, np.int8),
        (np.uint16, np.uint16),
        (np.int64, np.int64),
        (np.uint64, np.int64),
        (np.float16, np.float16),
        (np.float32, np.float32),
        (np.float64, np.int32),
    ],
)
def test_every_ufunc_on_edge_values(left, right):
    grids = np.meshgrid(np.array(edge_values(left), left), np.array(edge_values(right), right))
    a, b = (grid.ravel() for grid in grids)
    functions = [function for function in FORMULAS if supported(function, a, b)]

    def apply_all(a, b):
        return {f.__name__: f(*(a, b)[: f.nin]) for f in functions}

    with np.errstate(all="ignore"):
        expected = apply_all(a, b)
    for name, actual in at.jit(apply_all)(a, b).items():
        if name in INEXACT.split() and actual.dtype.kind == "f":
            ulps = 4 * np.finfo(actual.dtype).eps
            np.testing.assert_allclose(actual, expected[name], ulps, err_msg=name, strict=True)
        elif getattr(np, name) in TIES:
            np.testing.assert_array_equal(actual, expected[name], name, strict=True)
        else:
            assert_same({name: actual}, {name: expected[name]})


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.int32, np.float32])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a.sum(), a.sum(0), a.prod(-1), a.sum((0, 2), keepdims=True), sum(a)),
        lambda a: (a.max(), a.min(1), a.any(), a.all(0), a.argmax(), a.argmin(1)),
        lambda a: (a.mean(), a.mean(1), a.var(0), a.std(ddof=1), a.sum(dtype=np.int16)),
        lambda a: (a @ a[0].T, a[0, 0] @ a[0, 1], a[0] @ a[0, 0], np.dot(a[0].T, a[1])),
        lambda a: (np.where(a > 0, a, 0), np.where(a, 1.5, a), a.clip(0, 1), a.astype(np.int16)),
        lambda a: (a**2, np.power(a, 2), a**3, np.pad(a[0, :0], [(0, 0), (0, 1)], "edge")),
        lambda a: (np.zeros_like(a), np.full_like(a, 1), np.ones(3, a.dtype), np.array(a[0])),
        lambda a: (np.pad(a[0], 1), np.pad(a[0], (2, 1), "edge"), np.pad(a[0], 5, "wrap")),
    ],
    ids=spelling,
)
def test_operations_over_dtypes(function, dtype):
    agree(function, ints(2, 3, 4, low=0, high=4, dtype=dtype), tolerance=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (
            a[1],
            a[-1, 2],
            a[1, 2, 3],
            a[..., ::-2],
            a[:, None, 1:],
            a[5:],
            a[0, 0, 0, ...],
        ),
        lambda a: (a.T, a.mT, a.transpose(1, 0, 2), np.moveaxis(a, 0, -1), np.flip(a, (0, 2))),
        lambda a: (a.reshape(6, -1), a.T.reshape(-1), a[:, 1:].ravel(), a.flatten()),
        lambda a: (np.expand_dims(a, 1), a[:1].squeeze(), np.broadcast_to(a[0, 0], (2, 4))),
        lambda a: (np.concatenate([a, a[:0], a * 0.5]), np.stack([a[0], a[1]], -1)),
        lambda a: (a[[1, 0]], a[:, [0, -1], [1, 2]], a[[1, 0], :, 2], a[0, :, [3, 1]]),
        lambda a: (a[:, [0, 1], ..., [1, 2]], np.take(a, a[0] % 3, 1), np.take(a, [5, -1])),
        lambda a: (np.arange(5) * a[0, 0, 0], np.arange(0, 1, 0.25), np.eye(2), np.full(2, 1.5)),
        lambda a: (np.array([a[0, 0, 0], 1.5]), np.array([[1, 2], [3, 4]]) * a[0, :2, :2]),
        lambda a: (a.shape, a.ndim, a.size, len(a), a.dtype, a.itemsize, a[0, 0, 0].item()),
        lambda a: (np.round(a / 7, 2), np.round(a / 2), np.clip(a, None, 3), np.abs(a) ** 3),
        lambda a: (a[:0].sum(), a[:, :0].sum(1), a[0, :, :0] @ a[0, :0], a[:0] + 1, a[:0].all()),
        lambda a: (np.ascontiguousarray(a[0, 0, 0]), a[0, 0, 0].T, np.asarray(a[0, 0, 0])),
        lambda a: (a ** (a % 4), 2 ** (a % 4), np.fmod(a, 4), a[[]]),
    ],
    ids=spelling,
)
def test_views_shapes_and_indexing(function):
    agree(function, ints(2, 3, 4))


def test_a_scalar_is_reduced_and_rearranged_as_an_array():
    def run(x):
        reduced = x.sum(0), x.max(-1), x.argmin(0)
        return reduced, np.transpose(x), np.squeeze(x), np.flip(x), x.reshape(()), x.reshape(1)

    agree(run, np.int16(3))


def test_float64_is_not_mistaken_for_none():
    agree(lambda a: (a.dtype == np.float32, a.dtype != np.bool_, a.dtype is None), floats(2))


def test_integers_compare_by_value_with_any_python_int():
    a = np.array([0, 2**63 + 5], np.uint64)
    agree(lambda a: (a == 2**63 + 5, a > -1, a < 2**70, a.astype(np.int8) > -(2**70)), a)


def test_narrow_arithmetic_wraps_before_it_is_widened():
    agree(lambda a: (a + a).astype(np.int16), np.full(70, 128, np.uint8))


def test_a_wide_shift_gives_zero_in_the_body_and_in_the_tail():
    agree(lambda a, n: (a >> 64, a >> n), np.full(67, 1000), np.full(67, 64))


@pytest.mark.parametrize("position", [0, 33, 66])
def test_a_nan_is_the_extreme_wherever_it_is(position):
    a = floats(67, dtype=np.float32)
    a[position] = np.nan
    agree(lambda a: (a.max(), a.min(), a.argmax(), a.argmin(), max(a), min(a)), a)


def test_softmax_of_mostly_minus_infinity():
    def softmax(x):
        e = np.exp(x - x.max(axis=-1, keepdims=True))
        return e / e.sum(axis=-1, keepdims=True)

    agree(softmax, np.array([-np.inf] * 32 + [0, 0], np.float32))


def test_a_long_float32_sum_does_not_stall():
    assert at.jit(lambda a: a.sum())(np.broadcast_to(np.float32(1), 2**25)) == 2**25


def test_overlapping_assignment_reads_before_it_writes():
    def shuffle(a, m):
        a[1:] = a[:-1]
        a[:] = a[::-1]
        a[2:] += a[:-2]
        a -= a[3]
        m[...] = m.T
        m += m[0]
        np.multiply(m, m.T, out=m)
        m @= m
        m[0], m[1] = m[1], m[0]

    agree(shuffle, np.arange(50), ints(5, 5))


def test_a_value_is_what_its_operands_held_at_the_time():
    def update(a):
        doubled, first, view, copied = a * 2, a[0], a[1:], a.T.reshape(-1)
        a += 1
        return doubled, first, view * 1, copied

    agree(update, ints(4, 3))


def test_writes_through_views_reach_the_base():
    def write(a):
        local = np.zeros((4, 6), a.dtype)
        local.reshape(2, 12)[1, ::5] = 7
        local.T[1] = a[:, 0]
        a.ravel()[::7] = -1
        a.flatten()[0] = 99
        return local

    agree(write, ints(4, 6))


def test_masks_and_scatters():
    def write(a, m, where):
        a[a < 0] = 0
        a[where] = np.arange(len(where))
        a[where] += 1
        a[a > 2] *= 3
        m[m[:, 0] > 0] = a[:4]
        m[where % 3, where % 4] = 5

    agree(write, ints(9), ints(3, 4), np.array([1, -1, 1, 4]))


def test_a_window_moves_at_run_time():
    def windows(a, out):
        for i in range(len(out)):
            out[i] = a[i : i + 3].sum() - a[2 * i : 2 * i + 4 : 2].max()

    agree(windows, ints(40), ints(18))


@pytest.mark.parametrize("bad", [5, -6, 2**40])
@pytest.mark.parametrize(
    "function", [lambda a, i: a[i], lambda a, i: a[i[1]], lambda a, i: a.take(i)], ids=spelling
)
def test_a_gather_checks_its_indices(function, bad):
    agree(function, ints(5), np.array([4, -5]))
    both_raise(IndexError, function, ints(5), np.array([0, bad]))


def test_a_scatter_and_a_loop_check_their_indices():
    def scatter(a, where):
        a[where] = 1

    def overrun(a):
        for i in range(len(a)):
            a[i] = a[i + 1]

    both_raise(IndexError, scatter, ints(5), np.array([0, 5]))
    both_raise(IndexError, scatter, ints(0), np.array([0]))
    both_raise(IndexError, overrun, ints(50))


@pytest.mark.parametrize(
    ("error", "function"),
    [
        (ValueError, lambda a: a + a.T),
        (ValueError, lambda a: a @ a),
        (ValueError, lambda a: a.reshape(5)),
        (ValueError, lambda a: a[:0].max()),
        (ValueError, lambda a: 1 if a else 0),
        (np.exceptions.AxisError, lambda a: a.sum(2)),
        (IndexError, lambda a: a[2]),
        (IndexError, lambda a: a[0, 0, 0]),
        (IndexError, lambda a: a[0.5]),
        (TypeError, lambda a: np.add(a, 0.5, out=a)),
        (TypeError, lambda a: -(a > 0)),
        (AttributeError, lambda a: a.no_such_thing),
    ],
    ids=spelling,
)
def test_errors_are_numpy_s(error, function):
    both_raise(error, function, ints(2, 3))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a[a > 0],
        lambda a: np.zeros(a[0]),
        lambda a: np.sort(a),
        lambda a: np.unique(a),
        lambda a: np.linalg.solve(a, a),
        lambda a: np.nonzero(a),
        lambda a: np.bincount(a),
        lambda a: a * 1j,
        lambda a: a.view(np.float64),
        lambda a: np.add(a, 1, where=a > 0),
        lambda a: a.astype(object),
        lambda a: a.ravel("K"),
    ],
    ids=spelling,
)
def test_what_is_not_supported_is_refused_with_its_line(function):
    refused(function, ints(6))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: at.compute((4, 3), lambda i, j: a[j, i] * i),
        lambda a: at.compute(3, lambda i: at.sum(4, lambda k: a[i, k] * a[0, 3 - k])),
        lambda a: at.compute(4, lambda j: a[0, j - 1] if j else -1, np.float32),
        lambda a: (at.max((3, 4), lambda i, j: a[i, j]), at.prod(3, lambda i: a[i, i])),
        lambda a: at.compute(3, lambda i: at.min(4, lambda j: a[i, a[i, j] % 4])),
    ],
    ids=spelling,
)
def test_index_notation(function):
    agree(function, ints(3, 4, dtype=np.int32))


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda a: a[a > 0], "depends on data.*np.where"),
        (lambda a: np.median(a), "does not sort"),
        (lambda a: np.fft.fft(a), "numpy.fft.fft.*real and imaginary"),
        (lambda a: np.bincount(a % 9, minlength=2), "minlength"),
        (lambda a: a[(None,) * 32], "at most 32 axes"),
        (lambda a: [a[0] for _ in range(5000)][1], "write a for loop"),
        (lambda a: as_strided(a, (7,), a.strides), "sliding_window_view"),
    ],
    ids=spelling,
)
def test_a_refusal_says_what_to_write_instead(function, advice):
    with pytest.raises(at.UnsupportedError, match=rf"{advice}.*test_arrays\.py"):
        at.jit(function)(ints(6))


def test_what_is_a_view_in_numpy_is_one_and_what_is_a_copy_is_one():
    def run(a, v):
        views = [v.conj(), np.real(v), np.atleast_2d(v), np.split(a, 2), np.einsum("ii->i", a)]
        copies = [
            np.roll(v, 0),
            np.tile(v, 1),
            np.pad(v, 0),
            np.take(a, 0, 0),
            np.stack(a),
            a[v > -9],
        ]
        np.rot90(a)[0], v[:], a.flat[::3] = 1, 9, 7
        return views, copies[:-1], copies[-1].max()

    agree(run, ints(4, 4), np.arange(4))


def test_a_mask_is_what_it_held_when_it_chose():
    def run(v):
        mask = v > 0
        chosen = v[mask]
        for step in range(20):
            v[mask] = chosen + step
            mask[...] = np.roll(mask, 1)

    agree(run, ints(12))


def test_roundings_and_signs_are_numpy_s_own():
    def run(a, v):
        lines = np.linspace(v[0], v[1], 77), np.linspace(np.float32(v[0]), 3, 50)
        sums = np.cumsum(a), np.cumprod(a, 0), np.polyval(v, a), np.gradient(a, v[0], 0.3)
        tables = np.interp(a, np.cumsum(abs(v)) - 3, v), np.histogram(a, 13)
        return lines, sums, tables, np.einsum("i,j", v * 0, v), np.outer(v * 0, v)

    agree(run, floats(12, 12), floats(12, seed=3))


def test_padding_wraps_a_python_int():
    agree(lambda a: np.pad(a, 1, constant_values=-1), ints(3, dtype=np.uint8))


@pytest.mark.parametrize("arrange", [np.sort, np.flip])
def test_many_points_are_interpolated_in_any_order(arrange):
    points = floats(3000)
    points[[5, 2000, 2001]] = np.nan, np.inf, -np.inf
    agree(lambda x, xp: np.interp(x, xp, xp * xp), arrange(points), np.sort(floats(200, seed=1)))
