"""Comparing a kernel with its undecorated function."""

import copy
import inspect
import warnings

import numpy as np
import pytest

import autotune as at


def floats(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def ints(*shape, low=-9, high=10, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def assert_same(actual, expected, tolerance=0.0, signed_zeros=True):
    """Types, shapes, dtypes and values agree. With no tolerance, so do the signs of zeros."""
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()), tolerance, signed_zeros)
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for own, other in zip(actual, expected):
            assert_same(own, other, tolerance, signed_zeros)
    elif isinstance(expected, np.ndarray | np.generic | float):
        _assert_same_array(np.asarray(actual), np.asarray(expected), tolerance, signed_zeros)
    else:
        assert actual == expected


def _assert_same_array(actual, expected, tolerance, signed_zeros):
    is_float = expected.dtype.kind == "f"
    if is_float and tolerance:
        np.testing.assert_allclose(actual, expected, tolerance, tolerance, strict=True)
        return
    np.testing.assert_array_equal(actual, expected, strict=True)
    if is_float and signed_zeros:
        zeros = expected == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]))


def agree_on(function, make_args, tolerance=0.0):
    """The same result and the same effects, on two sets of arguments from `make_args`."""
    kernel = function if isinstance(function, at.Kernel) else at.jit(function)
    own, others = make_args(), make_args()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = kernel.function(*others)
    assert_same(kernel(*own), expected, tolerance)
    assert_same(own, others, tolerance)


def agree(function, *args, tolerance=0.0):
    agree_on(function, lambda: copy.deepcopy(args), tolerance)


def both_raise(error, function, *args):
    """The function raises `error`, and so does the kernel, naming a line of the function."""
    with pytest.raises(error):
        function(*copy.deepcopy(args))
    raises_at_line(error, function, *args)


def raises_at_line(error, function, *args):
    with pytest.raises(error) as raised:
        at.jit(function)(*copy.deepcopy(args))
    lines, first = inspect.getsourcelines(function)
    places = [f".py:{first + n})" for n in range(len(lines))]
    assert any(place in str(raised.value) for place in places), raised.value


def refused(function, *args):
    raises_at_line(at.UnsupportedError, function, *args)


def spelling(value):
    """A test's id: a function's name, or the line of a lambda."""
    if inspect.isfunction(value) and value.__name__ == "<lambda>":
        return " ".join(inspect.getsource(value).partition(": ")[2].split()).rstrip(",")
    return getattr(value, "__name__", "")
