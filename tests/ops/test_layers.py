import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autotune as at
from autotune.ops import in_numpy
from tests.agree import floats
from tests.sampling import under_sampled_configs

each_dtype = pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])


def check(name, expected, *args, roundings=8):
    """Against `expected`, on the scale of its greatest element."""
    dtype, kernel = args[0].dtype, getattr(at.ops, name)
    allowed = (1 if dtype == "float16" else roundings) * np.finfo(dtype).eps * abs(expected).max()
    for actual in (
        getattr(in_numpy, name)(*args),
        *under_sampled_configs(kernel, *args, samples=1),
    ):
        assert (actual.dtype, actual.shape) == (dtype, expected.shape)
        assert_allclose(actual, expected, rtol=0, atol=allowed)


@each_dtype
@pytest.mark.parametrize(("shape", "has_bias"), [((2, 9, 37), True), ((37,), False)])
def test_linear_multiplies_by_the_transposed_weight(shape, has_bias, dtype):
    x, weight, bias = (floats(*s, dtype=dtype, seed=len(s)) for s in (shape, (21, 37), (21,)))
    expected = np.einsum("...i,oi->...o", x, weight, dtype=float) + has_bias * bias.astype(float)
    check("linear", expected, x, weight, bias if has_bias else None)


@each_dtype
@pytest.mark.parametrize(("shape", "rank"), [((13, 131), 1), ((3, 5, 19), 2)])
def test_layer_norm_covers_the_axes_of_its_weight(shape, rank, dtype):
    x = 100 * floats(*shape, dtype=dtype) + 300
    weight, bias = (floats(*shape[-rank:], dtype=dtype, seed=seed) for seed in (1, 2))
    rows = x.astype(float).reshape(-1, weight.size)
    normal = np.array([(row - row.mean()) / math.sqrt(row.var() + 0.5) for row in rows])
    check("layer_norm", normal.reshape(shape) * weight + bias, x, weight, bias, 0.5)


def test_layer_norm_of_a_row_far_from_zero_with_no_weight_or_bias():
    x = np.array([[9999, 10001] * 20, [5] * 40], "float32")
    assert_allclose(at.ops.layer_norm(x, None, None), [[-1, 1] * 20, [0] * 40], 1e-5)


@each_dtype
def test_gelu_is_the_exact_form(dtype):
    x = np.linspace(-6, 2, 1001).astype(dtype)
    check("gelu", np.array([each * math.erfc(-each / 2**0.5) / 2 for each in x.tolist()]), x)
    assert_array_equal(at.ops.gelu(np.array([-1e4, 1e4, np.inf], dtype)), [0, 1e4, np.inf])


def attended(q, k, v, causal):
    batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    q, k, v = (np.broadcast_to(x, batch + x.shape[-2:]).astype(float) for x in (q, k, v))
    out = np.empty((*q.shape[:-1], v.shape[-1]))
    for *head, i in np.ndindex(q.shape[:-1]):
        seen = (*head, slice(i + 1 if causal else None))
        weights = np.exp(k[seen] @ q[*head, i] / math.sqrt(q.shape[-1]))
        out[*head, i] = weights @ v[seen] / weights.sum()
    return out


@pytest.mark.parametrize(
    ("shapes", "causal", "dtype"),
    [
        ([(3, 33, 16)] * 3, False, "float32"),
        ([(3, 33, 16)] * 3, True, "float16"),
        ([(2, 3, 7, 9), (2, 1, 21, 9), (21, 5)], True, "float32"),
        ([(19, 4), (6, 4), (6, 11)], True, "float64"),
    ],
)
def test_attention_agrees_with_its_definition(shapes, causal, dtype):
    q, k, v = (floats(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes))
    check("attention", attended(q, k, v, causal), q, k, v, causal)


def test_attention_survives_huge_scores_and_no_keys():
    q, v = 1000 * np.eye(4, dtype="float32"), floats(4, 3, dtype="float32")
    assert_array_equal(at.ops.attention(q, q.copy(), v), v)
    assert_array_equal(at.ops.attention(q, q[:0], v[:0]), np.zeros_like(v), strict=True)


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("linear", [(4, 5), (5, 3)], "outputs, inputs"),
        ("linear", [(4, 5), (3, 5), (4,)], "a bias of shape"),
        ("layer_norm", [(4, 5), (4,), (4,)], "last axes"),
        ("layer_norm", [(4, 5), (5,), (1,)], "last axes"),
        ("attention", [(4,), (4, 4), (4, 4)], "an axis of positions"),
        ("attention", [(4, 5), (4, 6), (4, 6)], "the features of q"),
        ("attention", [(4, 5), (4, 5), (3, 5)], "the positions of v"),
        ("attention", [(2, 4, 5), (3, 4, 5), (4, 5)], "leading axes"),
    ],
)
def test_shapes_that_do_not_match_are_named(name, shapes, message):
    with pytest.raises(ValueError, match=message):
        getattr(at.ops, name)(*map(np.ones, shapes))
