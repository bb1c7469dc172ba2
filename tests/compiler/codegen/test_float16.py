import re

import numpy as np
import pytest

import autotune as at
from tests.accuracy import HOSTED, special_values
from tests.agree import agree, assert_same, floats, ints
from tests.sampling import under_sampled_configs

EVERY = np.arange(2**16).astype(np.uint16).view(np.float16)
each_cpu = pytest.mark.parametrize("cpu", HOSTED)


def arithmetic(a, b):
    exact = a + b, a - b, a * b, a / b, np.sqrt(a), a * b + a, -a, abs(a), np.rint(a), a * 0.1
    return exact, a < b, a == b, np.maximum(a, b) + 0, np.where(a > 0, a, b), a // b, a % b


def conversions(x, whole):
    half = x.astype(np.float16)
    wider = half.astype(np.float32), half.astype(np.float64), half.astype(bool)
    return half, x.astype(np.float32).astype(np.float16), wider, whole.astype(np.float16)


@each_cpu
def test_each_operation_rounds_as_in_numpy(cpu):
    a, b = (grid.ravel() for grid in np.meshgrid(*[special_values("float16")] * 2))
    shuffled = np.random.default_rng(0).permutation(EVERY)
    agree(at.jit(arithmetic, target=cpu), np.append(EVERY, a), np.append(shuffled, b))


@each_cpu
def test_conversions_round_once_on_either_side_of_every_tie(cpu):
    positive = np.append(EVERY[:0x7C00].astype(np.float64), 65536)
    ties = (positive[1:] + positive[:-1]) / 2
    near = [ties * (1 + step) for step in (0, 2e-16, -2e-16, 2e-7, -2e-7)]
    x = np.concatenate([*near, positive, special_values("float64"), special_values("float32")])
    agree(at.jit(conversions, target=cpu), np.append(x, -x), np.arange(-70_000, 70_000))


@each_cpu
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint32", "uint64", "float32"])
def test_promotion_and_casts_with_other_dtypes(cpu, dtype):
    def mixed(h, other):
        return h * other, other.astype(np.float16), h.astype(other.dtype), np.sqrt(other)

    other = ints(67, low=0, high=128).astype(dtype)
    agree(at.jit(mixed, target=cpu), abs(20 * floats(67, dtype=np.float16)), other)


def test_math_on_bytes_gives_float16():
    agree(lambda x: (np.exp(x), np.sin(x > 0)), ints(50, dtype=np.int8), tolerance=1e-3)


@each_cpu
def test_scalars_and_strided_arrays(cpu):
    def recurrence(x, rate, step):
        state = np.float16(1)
        for i in range(len(x)):
            state = state * rate + x[i, 0] - step
        return state, x[::-2, ::3].T * state, x.max(0), x.argmin(1)

    agree(at.jit(recurrence, target=cpu), floats(21, 37, dtype=np.float16), np.float16(0.7), 0.3)


def test_sums_accumulate_in_float32():
    ones = np.ones((20_000, 3), np.float16)
    sums = at.jit(lambda x: (x.sum(0), x[:, 0].sum(), x[:, 0] @ x[:, 1], x.T @ x))(ones)
    assert all(each.dtype == np.float16 and np.all(each == 20_000) for each in sums)


def test_a_mean_does_not_overflow_on_the_way():
    agree(lambda x: (x.mean(), x.mean(0)), np.full((100_000, 2), 3, np.float16))


def test_a_matmul_rounds_once_under_any_config():
    a, b = ints(19, 300, low=0, high=9, dtype=np.float16), ints(300, 45, dtype=np.float16)
    for actual in under_sampled_configs(at.ops.matmul, a, b):
        assert_same(actual, (a.astype(float) @ b.astype(float)).astype(np.float16))


def test_a_loop_adds_a_rounded_sum_to_what_was_there():
    def lower_rows(x, out):
        for i in range(len(x)):
            if i % 2:
                for k in range(x.shape[1]):
                    out[i] += x[i, k]

    out = np.full(4, 8, np.float16)
    at.jit(lower_rows)(np.ones((4, 5000), np.float16), out)
    assert out.tolist() == [8, 5008, 8, 5008]


def test_float16_kernels_pass_the_tuners_check(tmp_path):
    def layer(x, w):
        y = np.tanh(x @ w)
        return np.exp(y) / np.exp(y).sum(-1, keepdims=True)

    x, w = floats(9, 40, dtype=np.float16), floats(40, 33, dtype=np.float16)
    at.tune(at.jit(layer).workload(x, w), trials=4, seed=0, db=tmp_path / "db", workers=1)
    trials = at.Database(tmp_path / "db").trials(at.jit(layer).workload(x, w))
    assert {trial.status for trial in trials} == {"ok"}


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("avx512", r"vcvtph2ps\s.*%zmm"), ("avx2", r"vcvtph2ps\s.*%ymm"), ("neon", r"fcvtn2?\s+v")],
)
def test_conversions_are_vector_instructions_and_call_no_helper(cpu, instruction):
    for workload in (
        at.jit(arithmetic).workload(EVERY[:64], EVERY[64:128]),
        at.jit(conversions).workload(np.ones(64), np.arange(64)),
    ):
        assembly = at.compile(workload, target=cpu).source("asm")
        assert re.search(instruction, assembly)
        assert not re.search(r"vroundss|vrndscaless|fcvt\s+h", assembly)
        assert not re.search(r"__(trunc|extend|float|fix)\w*hf", assembly)
