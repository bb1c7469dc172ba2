import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.compiler.graph import winograd
from autotune.db.store import Store
from autotune.search_space.winograd import is_winograd
from tests.ops import oracles
from tests.ops.oracles import in_layout
from tests.sampling import under_sampled_configs
from tests.scheduling import whole_numbers


def is_transformed(kernel, *args):
    return any(is_winograd(group.stages) for group in kernel.workload(*args).partition.groups)


def layer(x, weight, bias, padding, groups, layout):
    return np.maximum(at.ops.conv2d(x, weight, bias, 1, padding, 1, groups, layout), 0)


def direct(x, weight, padding=(1, 1, 1, 1), groups=1):
    with np.errstate(all="ignore"):
        return oracles.conv2d(x, weight, (1, 1), padding, (1, 1), groups)


@pytest.mark.parametrize(
    ("image", "filters", "padding", "groups", "layout", "dtype"),
    [
        ((2, 19, 9, 21), 37, (1, 0, 1, 2), 1, "NCHW", "float32"),
        ((1, 10, 8, 6), 38, (0, 0, 0, 0), 2, "NHWC", "float64"),
        ((1, 6, 5, 7), 4, (1, 1, 1, 1), 2, "NCHW", "float16"),
    ],
)
def test_sampled_configs_agree_with_the_definition(
    monkeypatch, image, filters, padding, groups, layout, dtype
):
    monkeypatch.setattr(winograd, "_pays", lambda _: True)
    shapes = image, (filters, image[1] // groups, 3, 3), (filters,)
    x, w, bias = (whole_numbers(*shape, dtype=dtype) for shape in shapes)
    expected = np.maximum(direct(x, w, padding, groups) + bias[:, None, None], 0).astype(dtype)
    kernel, args = at.jit(layer), (in_layout(x, layout), w, bias, padding, groups, layout)
    assert is_transformed(kernel, *args)
    for actual in under_sampled_configs(kernel, *args, samples=2):
        assert_array_equal(actual, in_layout(expected, layout), strict=True)


@pytest.fixture(scope="module")
def operands():
    draw = np.random.default_rng(0)
    x, w = (draw.normal(size=shape).astype("f4") for shape in ((1, 48, 20, 20), (48, 48, 3, 3)))
    assert is_transformed(at.ops.conv2d, x, w, None, 1, 1)
    return x, w


def test_it_is_as_accurate_as_the_direct_form(operands):
    x, w = operands
    error = np.abs(at.ops.conv2d(x, w, None, 1, 1) - direct(x.astype("f8"), w.astype("f8")))
    assert (error < 4 * np.finfo("f4").eps * direct(np.abs(x), np.abs(w))).all()


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 3e38])
@pytest.mark.parametrize("operand", [0, 1])
def test_what_would_not_be_finite_is_computed_directly(operands, operand, value):
    x, w = pair = [np.sign(each) / 4 for each in operands]
    pair[operand][0, -1, -1, -2:] = value
    expected = direct(x.astype("f8"), w.astype("f8"))
    actual = at.ops.conv2d(x, w, None, 1, 1)
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e32 * (value == 3e38))


def test_it_is_left_out_where_it_does_not_pay_or_was_not_asked_for(operands):
    x, w = operands

    def mine(x, w):
        def element(f, h, v):
            return at.sum((48, 3, 3), lambda c, r, s: x[0, c, h + r, v + s] * w[f, c, r, s])

        return at.compute((48, 18, 18), element)

    assert not is_transformed(at.jit(mine), x, w)
    assert not is_transformed(at.ops.conv2d, x.astype("i4"), w.astype("i4"))
    assert not is_transformed(at.ops.conv2d, x, w, None, 1, 2, 2)
    assert not is_transformed(at.ops.conv2d, np.ones((1, 3, 99, 99)), np.ones((48, 3, 3, 3)))


def test_each_layer_of_a_chain_is_transformed_and_keeps_its_epilogue(operands):
    def layers(x, w):
        return at.ops.conv2d(np.maximum(at.ops.conv2d(x, w, padding=1), 0), w, padding=1)

    groups = at.jit(layers).workload(*operands).partition.groups
    first, _ = (group for group in groups if is_winograd(group.stages))
    assert [*first.stages.values()][-1].body.name == "max"


def test_tuning_leaves_the_direct_form_alone(operands):
    workload = at.ops.conv2d.workload(*operands, None, 1, 1)
    at.tune(workload, trials=1, workers=1)
    *_, transformed, fallback = (Store().best(part.subject) for part in workload.parts(at.Target()))
    assert transformed.time > 0 == fallback.time
