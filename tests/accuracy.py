"""Measuring the math functions against results with more bits."""

import math
from functools import cache

import numpy as np

import autotune as at
from tests import long_double

_NUMPY = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh
    arcsinh arccosh arctanh cbrt arctan2 hypot power fmod"""
FUNCTIONS = {name: getattr(np, name) for name in _NUMPY.split()} | {"erf": at.erf, "erfc": at.erfc}
HOSTED = [cpu for cpu in ("host", "avx2", "x86-64") if at.Target(cpu).runs_here]


def arity(name):
    return getattr(FUNCTIONS[name], "nin", 1)


@cache
def kernel(name, cpu):
    function = FUNCTIONS[name]
    return at.jit(lambda *args: function(*args), target=cpu)


def exact(name, *args):
    is_double = args[0].dtype == np.float64
    if is_double and name in ("erf", "erfc"):
        return getattr(long_double, name)(*args)
    with np.errstate(all="ignore"):
        return FUNCTIONS[name](*(arg.astype(np.longdouble if is_double else float) for arg in args))


def ulps(actual, wide):
    """How far each result is from the exact one; infinite for a wrong NaN, infinity or sign."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        rounded = wide.astype(actual.dtype)
        exponent = np.where(wide == 0, info.minexp, np.frexp(wide)[1] - 1)
        unit = np.ldexp(wide.dtype.type(info.eps), exponent.clip(info.minexp, info.maxexp - 1))
        # At the edge of the range, an infinity counts as the next power of two.
        edge = np.ldexp(wide.dtype.type(1), info.maxexp)
        error = np.abs(actual.astype(wide.dtype).clip(-edge, edge) - wide.clip(-edge, edge)) / unit
        must_match = (wide == 0) | (np.abs(wide) > 2 * edge)
    is_wrong = (np.signbit(actual) != np.signbit(wide)) | (must_match & (actual != rounded))
    error = np.where(is_wrong | np.isnan(actual), np.inf, error)
    return np.where(np.isnan(wide), np.where(np.isnan(actual), 0, np.inf), error)


def special_values(dtype):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        info.eps,
        info.max,
        np.inf,
        np.nan,
        1 / info.eps,
    ]
    sizes += [
        0.5,
        0.75,
        1,
        1.5,
        2,
        3,
        math.pi / 2,
        math.pi,
        math.log(info.max),
        math.sqrt(info.max),
    ]
    with np.errstate(all="ignore"):
        points = np.array(sizes, dtype)
        near = [np.nextafter(points, toward, dtype=dtype) for toward in (0, np.inf)]
    points = np.concatenate([points, *near])
    return np.concatenate([points, -points])


def samples(name, dtype, count, random):
    """Arguments from all over the range, and densely from where each function changes."""
    info, part = np.finfo(dtype), count // 8

    def spread():
        signs = random.choice([-1, 1], (3, part))
        quarter_turns = np.rint(2 ** random.uniform(0, 42 if dtype == "float64" else 19, part))
        pieces = [
            random.integers(0, 256, part * info.dtype.itemsize, np.uint8).view(dtype),
            signs[0] * 2 ** random.uniform(-30, 30, part),
            signs[1] * (1 + signs[2] * 2 ** random.uniform(-info.nmant, 0, part)),
            quarter_turns * (np.arccos(np.longdouble(0))),
            *(random.uniform(-reach, reach, part) for reach in (1, 4, 30, 0.75 * info.maxexp)),
        ]
        with np.errstate(all="ignore"):
            return np.concatenate([piece.astype(dtype) for piece in pieces])

    x = spread()
    if arity(name) == 1:
        return (x,)
    y = np.where(random.random(len(x)) < 0.5, spread(), random.permutation(spread()))
    if name == "power":
        # Exponents that leave the result in range, where the logarithm's error counts most.
        with np.errstate(all="ignore"):
            aimed = (random.uniform(-1.2, 1, len(x)) * info.maxexp / np.log2(abs(x))).astype(dtype)
            y = np.where(random.random(len(x)) < 0.7, aimed, y)
            y = np.where((x < 0) & (random.random(len(x)) < 0.9), np.rint(y), y)
    return x, y


def worst(name, cpu, *args):
    """The greatest error in ulps, and the arguments that have it."""
    errors = ulps(kernel(name, cpu)(*args), exact(name, *args))
    return float(errors.max()), [arg[errors.argmax()] for arg in args]
