"""Exported code gives NumPy's answers on each architecture; another's runs under an emulator."""

import numpy as np
import pytest

import autotune as at
from autotune.ops import in_numpy
from tests.agree import floats, ints
from tests.export.harness import agree_in_c, call_from_c, fuzz_in_c
from tests.fuzzing.harness import KINDS

TARGETS = ["host", "x86-64-v3", "aarch64"]
F32 = np.float32


def whole(*shape, dtype=F32):
    return ints(*shape, dtype=dtype, seed=sum(shape))


def every_byte(*shape, dtype):
    return ints(*shape, low=-128, high=128).astype(dtype)


def sparse(*columns):
    is_set = ints(37, 41) > 5
    indptr = np.concatenate([[0], is_set.sum(axis=1).cumsum()]).astype("int32")
    return whole(indptr[-1]), is_set.nonzero()[1].astype("int32"), indptr, whole(41, *columns)


OPERATORS = [
    ("matmul", whole(137, 253), whole(253, 131)),
    ("matmul", whole(3, 9, 17, dtype="float64"), whole(17, 33, dtype="float64")),
    ("matmul", whole(61, 70).T, whole(61)),
    ("matmul", every_byte(33, 70, dtype="uint8"), every_byte(70, 35, dtype="int8"), "int32"),
    ("conv2d", whole(1, 8, 19, 21), whole(12, 8, 3, 3), whole(12), 1, 1),
    ("conv2d", whole(2, 6, 15, 15), whole(6, 1, 3, 3), None, 2, 1, 1, 6),
    ("avg_pool2d", every_byte(1, 24, 35, 35, dtype="uint8"), 3, 1, (0, 0, 1, 0)),
    ("max_pool2d", floats(1, 5, 31, 33, dtype=F32), 3, 2, 1),
    ("softmax", floats(67, 131, dtype=F32)),
    ("linear", whole(19, 70), whole(33, 70), whole(33)),
    ("layer_norm", floats(9, 131, dtype=F32), whole(131), whole(131)),
    ("gelu", floats(1001, dtype=F32)),
    ("attention", *(floats(2, 37, 24, dtype=F32, seed=seed) for seed in range(3)), True),
    ("popcount", ints(33, 67, low=-(2**31), high=2**31, dtype="int32")),
    ("csr_matmul", *sparse()),
    ("csr_matmul", *sparse(19)),
]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", OPERATORS, ids=lambda case: case[0])
def test_operators_under_the_default_and_a_random_config(tmp_path, case, target):
    name, *args = case
    kernel, plain = getattr(at.ops, name), getattr(in_numpy, name)
    tolerance = 1e-5 * (name in ("softmax", "layer_norm", "gelu", "attention"))
    for seed in (None, 1):
        options = {"reference": plain, "tolerance": tolerance, "target": target, "seed": seed}
        agree_in_c(tmp_path, kernel, *args, **options)


def test_a_product_of_bytes_by_arms_dot_product(tmp_path):
    args = every_byte(33, 70, dtype="int8"), every_byte(70, 35, dtype="int8"), "int32"
    assert "sdot" in at.compile(at.ops.matmul.workload(*args), target="neoverse-n1").source("asm")
    agree_in_c(tmp_path, at.ops.matmul, *args, reference=in_numpy.matmul, target="neoverse-n1")


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_integer_edges_on_arm(tmp_path, dtype):
    def everything(a, b):
        return a // b, a % b, a << b, a >> b, a // 7, a % 7, abs(a), a * b, a < b, a.argmax()

    info = np.iinfo(dtype)
    edges = [info.min, -7, -1, 0, 1, 7, info.bits - 1, info.bits, info.max]
    edges = np.array([edge for edge in edges if edge >= info.min], dtype)
    agree_in_c(tmp_path, everything, *map(np.ravel, np.meshgrid(edges, edges)), target="aarch64")


@pytest.mark.parametrize("target", ["x86-64", "aarch64"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_edges_bit_for_bit(tmp_path, dtype, target):
    def everything(a, b):
        exact = a * b + a, a / b, np.sqrt(a), a // b, a % b, np.floor(a), np.rint(a), a <= b
        return *exact, np.maximum(a, b) + 0, a.max(), (a * np.float64(1.1)).astype(np.float16)

    tiny = np.finfo(dtype).smallest_subnormal
    edges = np.array([np.nan, -np.inf, -7.3, -0.0, 0.0, tiny, 0.1, 2.5, 6e4, np.inf], dtype)
    agree_in_c(tmp_path, everything, *map(np.ravel, np.meshgrid(edges, edges)), target=target)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_math_functions_on_arm_are_within_four_ulps(tmp_path, dtype):
    def everything(x):
        growing = np.exp(x), np.expm1(x), np.sinh(x), np.abs(x) ** x, np.hypot(x, 2), np.cbrt(x)
        waves = np.sin(x), np.cos(x), np.tan(x), np.arctan(x), np.arcsin(x), np.arctan2(x, 1 - x)
        return *growing, *waves, np.log(x), np.log2(x), np.log1p(x), np.tanh(x), np.arcsinh(x)

    sizes = np.geomspace(1e-30, 1e30, 2001)
    x = np.concatenate([np.linspace(-30, 30, 4001), sizes, -sizes, [np.nan, np.inf]]).astype(dtype)
    status, arrays = call_from_c(tmp_path, at.jit(everything).workload(x), target="aarch64")
    assert status == "no error"
    with np.errstate(all="ignore"):
        exact = list(everything(x.astype(np.longdouble)))
        exact[11] = np.arctan2(x.astype(np.longdouble), 1 - x)
        for actual, wanted in zip(list(arrays.values())[1:], exact, strict=True):
            finite = np.isfinite(rounded := wanted.astype(dtype))
            np.testing.assert_array_equal(actual[~finite], rounded[~finite])
            assert np.max((abs(actual - wanted) / np.spacing(abs(rounded)))[finite]) <= 4


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("first", [0, 10])
def test_random_programs_on_arm(tmp_path, kind, first):
    for seed in range(first, first + 10):
        fuzz_in_c(tmp_path, kind, seed, "aarch64")


@pytest.mark.parametrize(
    ("target", "cpu", "runs"),
    [
        ("x86-64-v3", "Haswell", True),
        ("x86-64-v3", "Nehalem", False),
        ("x86-64-v3", "Haswell,-xsave", False),
        ("x86-64-v3", "Haswell,-abm", False),
        ("x86-64-v3", "Haswell,level=6", False),
        ("x86-64-v4", "Haswell", False),
        ("x86-64", "qemu64", True),
        ("aarch64", "cortex-a53", True),
        ("neoverse-n1", "cortex-a53", False),
    ],
)
def test_a_cpu_that_lacks_the_instructions_gets_an_error_code(tmp_path, target, cpu, runs):
    a = whole(64, 64, dtype="int8")
    workload = at.ops.matmul.workload(a, a, "int32")
    status, _ = call_from_c(tmp_path, workload, target=target, cpu=cpu)
    assert status.startswith("no error" if runs else f"the CPU lacks some instructions of {target}")
