"""Helpers, lambdas, comprehensions, and the side effects that are refused."""

import functools
import math
import random
import time
from typing import NamedTuple

import numpy as np
import pytest

import autotune as at
from tests.agree import agree, both_raise, floats, ints, refused, spelling


class Point(NamedTuple):
    x: float
    y: float


def clamp(x, low=-2, *, high=2):
    if x < low:
        return low
    if x > high:
        return high
    return x


def test_helpers_take_defaults_and_keywords_and_return_early():
    def run(a):
        for i in range(len(a)):
            a[i] = clamp(a[i]) + clamp(high=5, x=a[i]) + functools.partial(clamp, low=0)(a[i])

    agree(run, ints(30))


def test_data_decides_whether_a_helper_returns_its_argument():
    def normalized(a):
        if a.max() == 0:
            return a
        return a / a.max()

    def run(a):
        b = normalized(a)
        b[0] = 5
        return b

    agree(run, floats(5))
    agree(run, np.zeros(5))
    refused(lambda a: (a if a[0] else a[::-1]) + 1, floats(5))


def test_a_kernel_calls_a_kernel():
    double = at.jit(lambda a: a * 2)
    agree(lambda a: double(double(a) + 1), ints(5))


def test_recursion_on_shapes_is_unfolded():
    def tree(a):
        return a[0] if len(a) == 1 else tree(a[: len(a) // 2]) - tree(a[len(a) // 2 :])

    agree(tree, ints(11))


def test_recursion_on_data_is_refused():
    def depth(n):
        return 0 if n[0] == 0 else 1 + depth(n // 2)

    refused(depth, np.array([9]))


def test_closures_see_variables_as_they_are_when_called():
    def run(a):
        scale = 1
        steps = [lambda x: x * scale, lambda x, k=scale: x + k]
        for i in range(len(a)):
            a[i] = steps[1](steps[0](a[i]))
            scale = i
        return steps[0](2)

    agree(run, ints(20))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: [x * k for k in (1, 2) for x in a[:3] if k > 1],
        lambda a: np.array([[a[i] * a[j] for j in range(3)] for i in range(2)]),
        lambda a: {name: a[n] for n, name in enumerate("xyz")},
        lambda a: (sum(x * x for x in a if x > 0), sum(a for a in a), sum((x for x in a), 5)),
        lambda a: (max(abs(x) for x in a), min(x for x in a if x > 0), max(a), min(a * 0.5)),
        lambda a: (any(x > 8 for x in a), all(x > 0 for x in a), any(a), all(a > -99)),
        lambda a: (any(a[i] < 99 for i in range(10**6)), math.prod(x | 1 for x in a)),
        lambda a: (sum(a > 0), sum(a.astype(np.int8)), tuple(map(abs, a[:2]))),
    ],
    ids=spelling,
)
def test_comprehensions_and_folds(function):
    agree(function, ints(5000))


def test_an_iterator_is_not_replayed():
    def twice(a):
        pairs, total = zip(a, a), 0
        for x, y in pairs:
            total += x * y
        for x, y in pairs:
            total += x * y
        return total

    def in_each_row(a):
        numbered, total = enumerate(a), 0
        for _ in a:
            for i, x in numbered:
                total += i * x
        return total

    refused(twice, ints(20))
    refused(in_each_row, ints(20))


def test_containers_go_in_and_come_out():
    def run(point, arrays, options):
        first, *rest = arrays
        return {"sum": first + rest[0] * options["scale"], "point": Point(point.y, point.x)}

    agree(run, Point(1.0, 2.0), [floats(3), floats(3, seed=1)], {"scale": 2})


def test_a_tuple_of_numbers_is_a_table():
    def lookup(a):
        for i in range(len(a)):
            a[i] = (10, 20, 30)[a[i] % 3] + (0.5, 1.5)[i % 2]

    agree(lookup, ints(300))


def test_an_f_string_holds_the_value_except_in_a_message():
    def convert(a, bits):
        if a[0] > bits:
            raise ValueError(f"{a[0]} is too large")
        return a.astype(f"uint{bits}")

    agree(convert, np.arange(5), 16)
    both_raise(ValueError, convert, np.arange(20, 25), 16)


def test_imports_inside_a_function():
    def run(x):
        import math as m
        from math import floor

        return floor(m.sqrt(x))

    agree(run, 17.0)


LOG = []


def noisy(a):
    return a + np.random.rand()


@pytest.mark.parametrize(
    "function",
    [
        lambda a: print(a),
        lambda a: print("static"),
        lambda a: a + np.random.rand(),
        lambda a: a + np.random.default_rng().random(),
        lambda a: a + random.random(),
        lambda a: a + time.time(),
        lambda a: open("never-made", "w"),  # noqa: SIM115
        lambda a: LOG.append(1),
    ],
    ids=spelling,
)
def test_side_effects_are_refused(function):
    refused(function, floats(3))
    assert not LOG


def test_a_side_effect_in_a_helper_names_the_helper_s_line():
    with pytest.raises(at.UnsupportedError, match=f":{noisy.__code__.co_firstlineno + 1}"):
        at.jit(lambda a: noisy(a))(floats(3))


def test_assigning_outside_the_function_is_refused():
    calls = 0

    def count(a):
        nonlocal calls
        calls += 1

    def remember(a):
        remember.last = a

    refused(count, floats(3))
    refused(remember, floats(3))


def test_numbas_prange_and_helpers_mean_what_they_do_in_python():
    # Stand-ins with the names by which Numba's own are known.
    prange = type("prange", (), {"__module__": "numba.misc.special"})
    square = type("CPUDispatcher", (), {"__module__": "numba.core.registry"})()
    square.py_func = lambda x: x * x

    @at.jit
    def squares(a):
        for i in prange(len(a)):
            a[i] = square(a[i])

    squares(a := np.arange(5))
    assert a.tolist() == [0, 1, 4, 9, 16]
