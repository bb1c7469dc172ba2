"""The check that each candidate must pass takes every right kernel, and no slightly wrong one."""

import math

import numpy as np
import pytest

import autotune as at
from autotune.compiler.graph import summation
from autotune.compiler.ir.operations import OPERATIONS, STEPS, evaluate
from autotune.compiler.ir.types import dtype_of
from autotune.tuner import worker
from autotune.tuner.bench import Bench
from autotune.tuner.examples import Blind, Example, WrongAnswer
from autotune.tuner.ranges import Range, apply
from autotune.tuner.rehearsal import rehearse
from autotune.tuner.samples import needs_real_data

random = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return random.uniform(-1, 1, shape).astype(dtype)


def ints(*shape, high=100, dtype=np.int32):
    return random.integers(0, high, shape).astype(dtype)


X, ROW, SQUARE = floats(13, 37), floats(37), floats(19, 19)


def row_sums(x):
    return x.sum(axis=1, keepdims=True)


def layer_norm(x, weight):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5) * weight


def write_border(x, y):
    y[1:-1, ::2] = x[1:-1, ::2] * 2


def centre_in_place(x):
    x -= x.mean(axis=0)


def clear_large(x, y):
    y[x > x.mean(axis=1, keepdims=True)] = 0


def add_to_first(x, y):
    y[0] += x.sum()


def accumulate_product(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


def accumulate_triangle(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if i % 3 == 0:
                out[i] += a[i, j]


def running_sum(x, out):
    for i in range(x.shape[0]):
        total = np.float32(0)
        for j in range(x.shape[1]):
            total += x[i, j]
            out[i, j] = total


def ragged_sums(x, lengths):
    out = np.zeros(len(x), x.dtype)
    for i in range(len(x)):
        for j in range(lengths[i]):
            out[i] += x[i, j]
    return out


def halvings(x, out):
    for i in range(len(x)):
        out[i], n = 0, x[i]
        while n > 1:
            n //= 2
            out[i] += 1


def centred(x):
    return x - x.mean(axis=1, keepdims=True)


PROGRAMS = {
    "softmax": (at.ops.softmax, X),
    "softmax with -inf": (lambda x: at.ops.softmax(np.where(x > 0.3, -np.inf, x)), X),
    "softmax of only -inf": (lambda x: at.ops.softmax(np.where(x > -0.9, -np.inf, x)), X),
    "log-sum-exp": (lambda x: np.log(np.exp(x * 30).sum(axis=1)), X),
    "layer norm": (layer_norm, X, ROW),
    "variance": (lambda x: x.var(axis=0), X),
    "variance that cancels": (lambda x: np.sqrt(row_sums(x * x) - row_sums(x**2 + 1e-9)), X),
    "division by what cancels": (lambda x: x / row_sums(centred(x)), X),
    "sign of what cancels": (lambda x: np.sign(row_sums(centred(x))), X),
    "argmax": (lambda x: x.argmax(axis=1), X),
    "argmax of sums": (lambda x: x.sum(axis=2).argmax(axis=1), floats(7, 9, 11)),
    "argmax of ties": (lambda x: (x - x.mean(2, keepdims=True)).sum(2).argmax(1), floats(7, 9, 11)),
    "where on sums": (lambda x: np.where(x > x.mean(axis=1, keepdims=True), x, -x), X),
    "count above the mean": (lambda x: (x > x.mean(axis=1, keepdims=True)).sum(axis=1), X),
    "sine of sums": (lambda x: np.sin(row_sums(x * 1000)) + np.cos(row_sums(x)), X),
    "tangent of sums": (lambda x: np.tan(row_sums(x * 1000)), X),
    "remainder of sums": (lambda x: row_sums(x * 1000) % 0.3, X),
    "bits of sums": (lambda x: row_sums(x * 1e6).astype(np.int32) & 5, X),
    "cast out of range": (lambda x: (x * 1000).astype(np.uint8) ^ 3, X),
    "cast of NaN": (lambda x: np.sqrt(x).astype(np.int32), X),
    "exp that overflows": (lambda x: np.exp(x * 200).sum(axis=1), X),
    "sigmoid that saturates": (lambda x: 1 / (1 + np.exp(x * 200)), X),
    "sum that overflows": (lambda x: (x * np.float32(3e38)).sum(axis=1), X),
    "power": (lambda x: np.abs(x) ** row_sums(x), X),
    "product": (lambda x: x.prod(axis=1), X),
    "product that underflows": (lambda x: (x * 3).prod(axis=1), floats(3, 2000)),
    "product of exps": (lambda x: (np.exp(x) - 1).prod(axis=0), X),
    "integer arithmetic": (lambda a, b: (a * b - a // b + a % b) >> 2, ints(9, 33), ints(33)),
    "integer sums that wrap": (lambda a: a.sum(axis=0, dtype=np.int8), ints(40, 9, dtype=np.int8)),
    "booleans": (lambda a: ((a > 0.9).any(axis=1), (a > -0.9).all(axis=0)), X),
    "mixed dtypes": (lambda a, x: (a * x).max(axis=1), ints(13, 37, dtype=np.uint8), X),
    "float64": (layer_norm, floats(13, 37, dtype=float), floats(37, dtype=float)),
    "no dimensions": (lambda x: np.sqrt((x * x).sum()), X),
    "scalar argument": (lambda x, scale: x * scale + 1, X, 1.5),
    "long sum": (lambda x: (x * x).sum(), floats(1 << 20)),
    "long variance": (lambda x: x.var(), floats(1 << 18)),
    "long softmax": (at.ops.softmax, floats(2, 50_000)),
    "long sum of logs": (lambda x: np.log(x).sum(), floats(50_000)),
    "sum that rounds whole numbers": (lambda x: (x * 4097).sum(), floats(50_000)),
    "deep matmul": (lambda a: a @ a.T, floats(5, 9000)),
    "strided": (lambda x, y: x.T + y, X[::-1, ::2], np.broadcast_to(ROW[:13], (19, 13))),
    "concatenation": (lambda x: np.concatenate([x, np.exp(x), x[:, :1]], axis=1), X),
    "gather": (lambda x, index: x[index].sum(axis=0), X, ints(29, high=13) - 6),
    "gather by argmax": (lambda x: x[x.sum(axis=1).argmax()], X),
    "matmul after matmul": (lambda a: np.maximum(a @ a, 0) @ a, SQUARE),
    "matmul of exps": (lambda a: np.tanh(np.exp(a) @ np.log(np.abs(a))), SQUARE),
    "matmul of NaN": (lambda a: np.log(a + 0.99) @ a, SQUARE),
    "attention": (lambda a: at.ops.softmax(a @ a.T) @ a, SQUARE),
    "dot": (lambda a: a @ a, ROW),
    "empty matmul": (lambda a, b: a @ b + 1, floats(4, 0), floats(0, 4)),
    "int64 matmul": (lambda a: a @ a, ints(9, 9, dtype=np.int64)),
    "int8 matmul": (
        lambda a, b: at.ops.matmul(a, b, out_dtype="int32"),
        ints(9, 32, dtype=np.uint8),
        ints(32, 17, dtype=np.int8),
    ),
    "conv2d": (lambda x, w: at.ops.conv2d(x, w, padding=1), floats(1, 3, 9, 9), floats(5, 3, 3, 3)),
    "pooling": (lambda x: at.ops.avg_pool2d(x, 3, 2, 1), ints(1, 3, 9, 9, dtype=np.uint8)),
    "partial write": (write_border, X, X.copy()),
    "in place": (centre_in_place, X.copy()),
    "masked write": (clear_large, X, X.copy()),
    "one element": (add_to_first, X, ROW.copy()),
    "accumulating loops": (accumulate_product, SQUARE, SQUARE, SQUARE.copy()),
    "guarded accumulation": (accumulate_triangle, X, floats(13)),
    "recurrence": (running_sum, X, X.copy()),
    "ragged sums that cancel": (ragged_sums, centred(floats(5, 999)), np.full(5, 999)),
    "while": (halvings, ints(50), ints(50)),
}


def benches(workload):
    target = at.Target()
    spaces = list(workload.space(target).parts.values())
    wanted = [space.group for space in spaces if needs_real_data(space.group)]
    samples = rehearse(workload, target, wanted).arguments if wanted else {}
    for space in spaces:
        real = list(samples[space.group].values()) if space.group in samples else None
        yield space, Bench(space.group, target, real)


def built(function, *args):
    (space,) = at.space(at.jit(function).workload(*args)).parts.values()
    return worker.build(space.default_schedule, space.target)


# Rounding alone decides these, so they are not tuned. No right kernel may fail their check even so.
UNDECIDED = {
    "variance that cancels",
    "division by what cancels",
    "sign of what cancels",
    "argmax of ties",
    "product that underflows",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_right_kernels_are_accepted(name, monkeypatch):
    function, *args = PROGRAMS[name]
    if name in UNDECIDED:
        with pytest.raises(Blind):
            [bench.example for _, bench in benches(at.jit(function).workload(*args))]
        monkeypatch.setattr(Example, "liveliness", 1.0)
    found = list(benches(at.jit(function).workload(*args)))
    assert found
    for space, bench in found:
        drawn = {k.name: k.choices[len(name) % len(k.choices)] for k in space.knobs.values()}
        for config in ({}, drawn):
            assert bench.measure(worker.build(space.schedule(config)[0], space.target), 1) > 0


NEARLY = {
    "one ulp": (lambda x: x * 3, lambda x: x * 3.0000003, X),
    "a reciprocal": (lambda x: x / 3, lambda x: x * (1 / 3), X),
    "a lost term": (lambda x: x.sum(axis=1), lambda x: x[:, :-1].sum(axis=1), X),
    "a term lost from a long sum": (lambda x: x.sum(), lambda x: x[:-1].sum(), floats(1 << 20)),
    "a term lost from a deep matmul": (
        lambda a: a @ a.T,
        lambda a: a[:, 1:] @ a[:, 1:].T,
        floats(4, 50_000),
    ),
    "a rough exp": (np.exp, lambda x: np.exp(x) * 1.00001, X),
    "a rough softmax": (at.ops.softmax, lambda x: at.ops.softmax(x * 1.001), X),
    "a short matmul": (lambda a: a @ a, lambda a: a[:, 1:] @ a[1:], SQUARE),
    "a rough matmul": (lambda a: a @ a, lambda a: (a @ a) * 1.0001, SQUARE),
    "a sample variance": (lambda x: x.var(axis=1), lambda x: x.var(axis=1) * (37 / 36), X),
    "zero for NaN": (np.sqrt, lambda x: np.sqrt(np.maximum(x, 0)), X),
    "an integer off by one": (lambda a: a // 7, lambda a: (a + 1) // 7, ints(13, 37)),
    # On the first data that is tried, the right results are all NaN, all zero or all underflow.
    "NaN below one": (lambda x: np.sqrt(x - 1), lambda x: np.sqrt(x - 1) * 2, X),
    "zero below fifty": (lambda x: np.maximum(x - 50, 0), lambda x: np.maximum(x - 51, 0), X),
    "underflow": (lambda x: x.prod(axis=1), lambda x: x[:, 1:].prod(axis=1), floats(3, 2000)),
}


@pytest.mark.parametrize("name", NEARLY)
def test_slightly_wrong_kernels_are_rejected(name, monkeypatch):
    # A deep product stays one sum, for which the tolerance is the widest.
    monkeypatch.setattr(summation, "_PRODUCT_TERMS", 1 << 20)
    right, wrong, x = NEARLY[name]
    ((_, bench),) = benches(at.jit(lambda x: right(x)).workload(x))
    with pytest.raises(WrongAnswer, match="elements are wrong"):
        bench.measure(built(lambda x: wrong(x), x), math.inf)


def test_loops_that_leave_an_output_unwritten_are_rejected_though_it_held_the_answer():
    def first_rows(x, out):
        running_sum(x[:-1], out[:-1])

    answer = X.cumsum(axis=1)
    ((_, bench),) = benches(at.jit(running_sum).workload(X, answer))
    with pytest.raises(WrongAnswer, match="37 of 481"):
        bench.measure(built(first_rows, X, answer), math.inf)


@pytest.mark.parametrize("filling", [0, np.nan])
def test_samples_that_tell_nothing_are_not_what_loops_are_checked_on(filling):
    def doubled_sum(x, out):
        for i in range(x.shape[0]):
            total = np.float32(0)
            for j in range(x.shape[1]):
                total += x[i, j]
                out[i, j] = 2 * total

    args = np.full_like(X, filling), X.copy()
    ((_, bench),) = benches(at.jit(running_sum).workload(*args))
    assert bench.measure(built(running_sum, *args), math.inf) > 0
    with pytest.raises(WrongAnswer):
        bench.measure(built(doubled_sum, *args), math.inf)


def test_no_kernel_passes_where_no_data_could_tell():
    def hopeless(x):
        return np.sqrt(-1 - x * x)

    ((_, bench),) = benches(at.jit(hopeless).workload(X))
    with pytest.raises(Blind):
        bench.measure(built(hopeless, X), math.inf)


NOT_ON_FLOATS = {"and", "or", "xor", "not", "shl", "shr", "popcount", "nonneg", "where", "bitcast"}
CHECKED = [name for name in OPERATIONS if name not in {*NOT_ON_FLOATS, *STEPS}]


@pytest.mark.parametrize("name", CHECKED)
def test_an_operation_on_ranges_holds_its_result_on_any_points_in_them(name):
    operation = OPERATIONS[name]
    dtype = dtype_of("bool" if operation.is_predicate else "uint8" if name == "cast" else "float32")
    arity = 3 if name == "muladd" else getattr(operation.meaning, "nin", 1)
    # On a grid, so that the points meet each other and zero.
    steps = np.random.default_rng(0).integers(0, 9, (3, arity, 5000))
    points = ((steps[0] - 4) * 0.75).astype(np.float32)
    below, above = (steps[1:] / 8).astype(np.float32)
    with np.errstate(all="ignore"):
        allowed = apply(name, list(map(Range, points - below, points + above)), dtype)
    assert not allowed.wrong(evaluate(name, points, dtype)).any()
    assert not allowed.unknown.all()
