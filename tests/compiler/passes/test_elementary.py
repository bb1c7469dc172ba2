import math
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.compiler.ir.expr import Load, Op
from autotune.compiler.ir.interpreter import interpret
from autotune.compiler.ir.stmt import Program, Store
from autotune.compiler.ir.types import dense, dtype_of
from autotune.compiler.passes.intrinsics import expand_intrinsics
from tests.accuracy import FUNCTIONS, HOSTED, arity, exact, samples, special_values, ulps, worst
from tests.agree import agree, floats

each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def arguments(name, dtype, count):
    specials = np.meshgrid(*[special_values(dtype)] * arity(name))
    drawn = samples(name, dtype, count, np.random.default_rng(0))
    return [np.concatenate([a.ravel(), b]) for a, b in zip(specials, drawn)]


@each_function
@each_dtype
def test_within_four_ulps_over_the_whole_range_with_the_special_values(name, dtype):
    args = arguments(name, dtype, 24_000)
    for cpu in HOSTED:
        error, where = worst(name, cpu, *args)
        assert error <= (0 if name == "fmod" else 4), (cpu, where)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_the_nearest_float32_to_every_quarter_turn_that_vector_code_reduces(name):
    assert worst(name, "host", (np.arange(200_000) * math.pi / 2).astype("float32"))[0] <= 4


@each_function
def test_every_float16_is_all_but_correctly_rounded(name):
    x = np.arange(2**16).astype(np.uint16).view(np.float16)
    error, where = worst(name, "host", *[x, np.random.default_rng(0).permutation(x)][: arity(name)])
    assert error <= 0.51, where


@pytest.mark.parametrize("name", ["exp", "log", "sin", "power", "erf"])
@each_dtype
def test_the_same_bits_at_any_width_and_beside_any_neighbour(name, dtype):
    function, args = FUNCTIONS[name], [arg[::29] for arg in arguments(name, dtype, 4000)]
    workload = at.jit(lambda *args: function(*args)).workload(*args)
    expected = at.compile(workload)(*args)
    for lanes in (1, 2, 8, 64):
        s = at.schedule(workload)
        if lanes > 1:
            s.vectorize(s.split(s.loops(-1)[0], lanes)[1])
        assert_array_equal(at.compile(s)(*args), expected)


@each_function
@each_dtype
def test_the_expansion_for_arm_is_accurate_in_the_interpreter(name, dtype):
    kind, args = dtype_of(dtype), [arg[-64:][::4] for arg in arguments(name, dtype, 64)]
    operation = name.replace("arc", "a").replace("power", "pow")
    *inputs, out = (Load(dense("x", (), kind), ()) for _ in range(len(args) + 1))
    for cpu in ("neon", "avx512"):
        body = expand_intrinsics(Store(out, Op(operation, tuple(inputs), kind)), at.Target(cpu))
        program = Program(tuple(each.buffer for each in inputs), (out.buffer,), body)
        actual = [
            interpret(program, dict(zip(program.inputs, map(np.array, point))))[0]
            for point in zip(*args)
        ]
        assert ulps(np.array(actual), exact(name, *args)).max() <= 4


@pytest.mark.parametrize("cpu", ["avx512", "avx2", "neon"])
def test_only_huge_angles_and_quotients_call_the_c_library(cpu):
    def everything(x, y):
        return [function(*(x, y)[:count]) for function, count in calls]

    calls = tuple((function, arity(name)) for name, function in FUNCTIONS.items())
    x = np.ones(64, "float32")
    source = at.compile(at.jit(everything).workload(x, x.copy()), target=cpu).source("llvm")
    assert set(re.findall(r"declare float @(\w+)\(", source)) == {"sinf", "cosf", "tanf", "fmodf"}


@each_dtype
@pytest.mark.parametrize("cpu", HOSTED[:2])
def test_constant_exponents_and_bases(dtype, cpu):
    exponents = (-16, -7, -2.9, -2, -1.5, -1, -0.5, 0, 0.4, 1, 1.5, 2.5, 2.9, 3, 4, 5, 6, 15, 17)
    (x,) = arguments("exp", dtype, 16_000)
    powers, exponentials = at.jit(
        lambda x: ([np.power(x, n) for n in exponents], [b**x for b in (2, 10, 0.3, -3)]),
        target=cpu,
    )(x)
    with np.errstate(all="ignore"):
        wide = x.astype(np.longdouble)
        for n, actual in zip(exponents, powers):
            assert ulps(actual, wide ** np.full_like(x, n)).max() <= 4, n
        for base, actual in zip((2, 10, 0.3, -3), exponentials):
            assert ulps(actual, np.full_like(x, base) ** wide).max() <= 4, base


@pytest.mark.parametrize("name", ["power", "arctan2", "hypot", "fmod"])
@pytest.mark.parametrize("cpu", HOSTED[:2])
def test_a_special_constant_on_either_side(name, cpu):
    constants = (0.0, -0.0, 1.0, -1.0, 1e-40, 3e38, math.inf, -math.inf, math.nan)
    function, x = FUNCTIONS[name], special_values("float32")
    results = at.jit(lambda x: [(function(c, x), function(x, c)) for c in constants], target=cpu)(x)
    for constant, (first, second) in zip(constants, results):
        same = np.full_like(x, constant)
        assert ulps(first, exact(name, same, x)).max() <= 4, constant
        assert ulps(second, exact(name, x, same)).max() <= 4, constant


@each_dtype
@pytest.mark.parametrize("cpu", HOSTED[:2])
def test_round_results_are_exact(dtype, cpu):
    n = np.arange(1, 11, dtype=dtype)
    tens, twos = (np.array([base**k for k in range(1, 11)], dtype) for base in (10, 2))

    def rounds(n, tens, twos, zeros):
        whole = [np.log10(tens), np.log2(twos), np.cbrt(n * n * n), (n * n) ** (zeros + 0.5)]
        ones = [np.exp(zeros), np.cos(zeros), np.cosh(zeros), np.tanh(n * 20), at.erf(n * 6)]
        return whole, [*ones, at.erfc(zeros)], 10**n, np.exp2(n), n ** (zeros + 3)

    whole, ones, *powers = at.jit(rounds, target=cpu)(n, tens, twos, n * 0)
    assert_array_equal(whole, [n] * 4)
    assert_array_equal(ones, 1)
    assert_array_equal(powers, [tens, twos, n * n * n])


def test_a_huge_angle_in_a_branch_or_a_scalar_loop():
    def total(x, out):
        for i in range(1, len(x)):
            out[i] = out[i - 1] + (math.sin(x[i]) if x[i] > 0 else 2 * math.sin(x[i]))

    x, actual, expected = np.array([0, 1e300, -3.0, 2e22, -1e15]), np.zeros(5), np.zeros(5)
    at.jit(total)(x, actual), total(x, expected)
    np.testing.assert_allclose(actual, expected, 1e-14)


def test_functions_nest_deeply_even_in_an_index():
    def nested(x, table):
        for _ in (0,) * 20:
            x = np.arcsinh(x) ** np.cos(x)
        return x, at.compute(len(x), lambda i: table[i, int(2 ** np.tanh(x[i]) ** x[i] + 0.1)])

    agree(nested, np.linspace(0.1, 1, 19), floats(19, 3), tolerance=1e-12)
