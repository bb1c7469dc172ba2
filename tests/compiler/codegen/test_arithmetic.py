import numpy as np
import pytest

import autotune as at

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def all_pairs(values, dtype):
    return (np.array(grid, dtype).ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations_match_numpy_at_every_edge(dtype):
    def everything(a, b):
        return a // b, a % b, a << b, a >> b, a // 7, a % 7, abs(a), a * b

    info = np.iinfo(dtype)
    edges = [
        info.min,
        info.min + 1,
        -7,
        -1,
        0,
        1,
        2,
        7,
        info.bits - 1,
        info.bits,
        info.max - 1,
        info.max,
    ]
    a, b = all_pairs([edge for edge in edges if edge >= info.min], dtype)
    with np.errstate(all="ignore"):
        expected = everything(a, b)
    for ours, theirs in zip(at.jit(everything)(a, b), expected):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_operations_match_numpy_bit_for_bit(dtype):
    def everything(a, b):
        return (
            a * b + a,
            a / b,
            np.sqrt(a),
            a // b,
            a % b,
            -a,
            np.maximum(a, b) + 0,
            np.minimum(a, b) + 0,
        )

    a, b = all_pairs([np.nan, -np.inf, -7.3, -0.0, 0.0, 1e-42, 0.1, 3.0, 1e30, np.inf], dtype)
    with np.errstate(all="ignore"):
        expected = everything(a, b)
    for ours, theirs in zip(at.jit(everything)(a, b), expected):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        numbers = ~np.isnan(theirs)
        np.testing.assert_array_equal(np.signbit(ours[numbers]), np.signbit(theirs[numbers]))
