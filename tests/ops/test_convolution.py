import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.ops import in_numpy
from tests.ops import oracles
from tests.ops.oracles import in_layout
from tests.sampling import under_sampled_configs
from tests.scheduling import whole_numbers


@pytest.mark.parametrize(
    ("image", "weight", "stride", "padding", "dilation", "groups", "layout"),
    [
        ((1, 5, 13, 37), (11, 5, 3, 3), (1, 1), (1, 1, 1, 1), (1, 1), 1, "NCHW"),
        ((2, 3, 17, 19), (7, 3, 5, 3), (2, 2), (2, 0, 1, 1), (1, 2), 1, "NCHW"),
        ((1, 67, 7, 7), (35, 67, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1, "NCHW"),
        ((1, 6, 9, 35), (6, 1, 3, 3), (1, 1), (1, 1, 1, 1), (1, 1), 6, "NCHW"),
        ((1, 6, 9, 21), (9, 2, 3, 2), (1, 2), (0, 1, 0, 0), (2, 1), 3, "NCHW"),
        ((2, 5, 9, 11), (19, 5, 3, 3), (1, 2), (1, 1, 1, 1), (1, 1), 1, "NHWC"),
        ((1, 18, 7, 9), (18, 1, 3, 3), (2, 2), (1, 1, 1, 1), (1, 1), 18, "NHWC"),
        ((1, 8, 7, 11), (12, 8, 3, 3), (1, 1), (1, 0, 1, 0), (1, 1), 1, "NCHW4c"),
    ],
)
def test_sampled_configs_agree_with_the_definition(
    image, weight, stride, padding, dilation, groups, layout
):
    x, w, bias = whole_numbers(*image), whole_numbers(*weight), whole_numbers(weight[0])
    expected = oracles.conv2d(x, w, stride, padding, dilation, groups) + bias[:, None, None]
    args = in_layout(x, layout), w, bias, stride, padding, dilation, groups, layout
    for actual in (in_numpy.conv2d(*args), *under_sampled_configs(at.ops.conv2d, *args)):
        assert_array_equal(actual, in_layout(expected, layout).astype("float32"), strict=True)


def test_an_operator_fuses_with_the_kernel_that_calls_it():
    @at.jit
    def layer(x, weight, bias):
        return np.maximum(at.ops.conv2d(x, weight, bias, padding=1), 0)

    args = whole_numbers(1, 4, 9, 20), whole_numbers(8, 4, 3, 3), whole_numbers(8)
    assert len(layer.workload(*args).partition.groups) == 1
    assert_array_equal(layer(*args), np.maximum(in_numpy.conv2d(*args, padding=1), 0))


@pytest.mark.parametrize(
    ("weight", "options", "message"),
    [
        ((4, 2, 3, 3), {}, "does not match 3 channels"),
        ((4, 1, 3, 3), {"groups": 3}, "does not match 3 channels in 3"),
        ((4, 3, 9, 9), {}, "does not fit"),
        ((4, 3, 3, 3), {"bias": np.ones(5)}, "does not match 4 filters"),
        ((4, 3, 3, 3), {"stride": 0}, "stride must be"),
    ],
)
def test_a_bad_argument_is_named(weight, options, message):
    with pytest.raises(ValueError, match=message):
        at.ops.conv2d(np.ones((1, 3, 8, 8)), np.ones(weight), **options)
