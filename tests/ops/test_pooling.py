import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autotune as at
from autotune.compiler.ir.stmt import Kind
from autotune.compiler.schedule.navigate import unwrap
from autotune.ops import in_numpy
from tests.ops import oracles
from tests.ops.oracles import in_layout
from tests.sampling import under_sampled_configs

LAYOUTS = ["NCHW", "NHWC", "NCHW4c"]


def image(shape, dtype):
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        return random.uniform(-1, 1, shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_agrees(actual, expected, dtype):
    assert actual.dtype == dtype
    if actual.dtype.kind == "f":
        assert_allclose(actual, expected, rtol=0, atol=4 * np.finfo(dtype).eps)
    else:
        assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("dtype", "layout", "kernel", "stride", "padding", "ceil_mode", "include_pad"),
    [
        ("uint8", "NCHW", (3, 3), (1, 1), (0, 0, 1, 0), False, False),
        ("int8", "NHWC", (3, 2), (2, 1), (1, 1, 1, 0), True, False),
        ("float32", "NCHW", (3, 3), (2, 2), (1, 1, 1, 1), True, True),
        ("float64", "NCHW4c", (2, 2), (2, 2), (0, 0, 0, 0), False, False),
        ("int16", "NCHW4c", (5, 3), (3, 2), (2, 1, 0, 1), True, True),
        ("int32", "NCHW", (2, 4), (1, 3), (1, 0, 0, 2), False, False),
        ("uint32", "NHWC", (3, 3), (1, 1), (1, 1, 1, 1), False, True),
        ("int64", "NCHW", (3, 3), (2, 2), (1, 0, 0, 1), False, False),
        ("uint64", "NHWC", (2, 3), (2, 1), (0, 1, 1, 1), True, False),
    ],
)
@pytest.mark.parametrize("kind", ["avg", "max"])
def test_sampled_configs_agree_with_the_definition(
    kind, dtype, layout, kernel, stride, padding, ceil_mode, include_pad
):
    x, name = image((2, 4, 11, 37), dtype), f"{kind}_pool2d"
    expected = in_layout(
        oracles.pool(kind, x, kernel, stride, padding, ceil_mode, include_pad), layout
    )
    args = (
        in_layout(x, layout),
        kernel,
        stride,
        padding,
        ceil_mode,
        *[include_pad] * (kind == "avg"),
        layout,
    )
    for actual in (
        getattr(in_numpy, name)(*args),
        *under_sampled_configs(getattr(at.ops, name), *args, samples=2),
    ):
        assert_agrees(actual, expected, dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("kind", ["avg", "max"])
def test_global_pooling_is_one_window_over_the_image(kind, dtype, layout):
    x, name = image((2, 8, 7, 9), dtype), f"global_{kind}_pool2d"
    expected = in_layout(oracles.pool(kind, x, (7, 9), (1, 1), (0, 0, 0, 0)), layout)
    args = in_layout(x, layout), layout
    for actual in (
        getattr(in_numpy, name)(*args),
        *under_sampled_configs(getattr(at.ops, name), *args, samples=1),
    ):
        assert_agrees(actual, expected, dtype)


@pytest.mark.parametrize(
    ("dtype", "value", "side"),
    [("int32", 5, 2), ("uint8", 200, 2), ("int8", 1, 32), ("int8", -128, 16), ("uint8", 255, 17)],
)
def test_the_average_of_equal_integers_is_that_integer(dtype, value, side):
    result = at.ops.avg_pool2d(np.full((1, 1, side, side), value, dtype), side)
    assert_array_equal(result, np.full((1, 1, 1, 1), value, dtype), strict=True)


@pytest.mark.parametrize("config", [{}, {"sum.place": "root", "copy.place": "root"}])
def test_the_quantized_pool_is_exact_and_leaves_no_stage_serial(config):
    x = image((1, 288, 35, 35), "uint8")
    workload = at.ops.avg_pool2d.workload(x, 3, 1, (0, 0, 1, 0))
    result = at.compile(workload, config=config)(x, 3, 1, (0, 0, 1, 0))
    sums = sum(
        np.pad(x, ((0, 0), (0, 0), (0, 1), (0, 0)))[..., r : r + 34, s : s + 33].astype(int)
        for r in range(3)
        for s in range(3)
    )
    assert result.shape == (1, 288, 34, 33)
    assert_array_equal(result[:, :, :33], sums[:, :, :33] // 9)
    assert_array_equal(result[:, :, 33], sums[:, :, 33] // 6)
    [space] = at.space(workload).parts.values()
    _, nests = unwrap(space.schedule(config)[0].program.body)
    assert [nest.kind for nest in nests] == [Kind.PARALLEL] * (3 if config else 1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("place", "nests"), [("tile", 1), ("root", 2)])
def test_the_sum_sinks_into_the_division_or_stands_apart_in_every_layout(layout, place, nests):
    x = image((1, 8, 12, 20), "uint8")
    workload = at.ops.avg_pool2d.workload(given := in_layout(x, layout), 3, 2, layout=layout)
    compiled = at.compile(workload, config={"sum.place": place})
    assert compiled.config["sum.place"] == place
    assert compiled.source().count("\n    for ") == nests
    assert_array_equal(
        compiled(given, 3, 2, layout=layout),
        in_layout(oracles.pool("avg", x, (3, 3), (2, 2), (0,) * 4), layout),
    )


def test_a_window_that_ceil_mode_adds_counts_only_what_is_there():
    x = np.arange(9, dtype="float32").reshape(1, 1, 1, 9)
    result = at.ops.avg_pool2d(x, (1, 2), ceil_mode=True, count_include_pad=True)
    assert_array_equal(result.ravel(), [0.5, 2.5, 4.5, 6.5, 8])


@pytest.mark.parametrize("pool", [at.ops.avg_pool2d, at.ops.max_pool2d])
def test_ceil_mode_adds_no_window_that_starts_in_the_padding(pool):
    assert_array_equal(
        pool(np.ones((1, 1, 17, 17)), 2, 2, 1, ceil_mode=True), np.ones((1, 1, 9, 9))
    )


def test_a_nan_is_the_maximum_of_each_window_that_holds_it():
    x = np.zeros((1, 1, 4, 40), "float32")
    x[0, 0, 1, 21] = np.nan
    assert_array_equal(
        at.ops.max_pool2d(x, 3, 1, 1), oracles.pool("max", x, (3, 3), (1, 1), (1,) * 4)
    )


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((1, 1, 2, 2), {"kernel": 3}, ValueError, "does not fit"),
        ((8, 8), {"kernel": 2}, ValueError, "not in the layout NCHW"),
        ((1, 1, 8, 8), {"kernel": 0}, ValueError, "kernel must be"),
        ((1, 1, 8, 8), {"kernel": 2.5}, TypeError, "kernel must be made of integers"),
        ((1, 1, 8, 8), {"kernel": 2, "padding": (1, 1, 1)}, ValueError, "padding must be"),
        ((1, 1, 8, 8), {"kernel": 2, "padding": 2}, ValueError, "would hold no pixel"),
        ((1, 1, 8, 8), {"kernel": 2, "layout": "CHWN"}, ValueError, "layout must be"),
    ],
)
def test_a_bad_argument_is_named(shape, options, error, message):
    with pytest.raises(error, match=message):
        at.ops.avg_pool2d(np.ones(shape), **options)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "NCHW4c"])
@pytest.mark.parametrize("name", ["avg_pool2d", "max_pool2d", "global_avg_pool2d"])
def test_an_image_may_come_without_a_batch(name, layout):
    x = oracles.in_layout(np.arange(8 * 7 * 9, dtype="int32").reshape(1, 8, 7, 9) % 23, layout)
    options = {"layout": layout} | ({} if "global" in name else {"kernel": 3, "padding": 1})
    expected = getattr(at.ops, name)(x, **options)[0]
    for library in (at.ops, in_numpy):
        assert_array_equal(getattr(library, name)(x[0], **options), expected, strict=True)


def test_an_average_of_float16_does_not_overflow():
    x = np.full((1, 2, 4, 4), 60_000, "float16")
    for library in (at.ops, in_numpy):
        assert_array_equal(library.avg_pool2d(x, 2), x[..., :2, :2], strict=True)
