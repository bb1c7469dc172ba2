import numpy as np
import pytest

import autotune as at
from autotune.compiler.ir.demand import Demand, demand_of


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def smooth(u):
    for _ in range(10):
        u[:] = u * 0.5 + 1


def prefix_total(x, ends):
    total = 0.0
    for k in range(ends[0]):
        total += x[k]
    return total


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        (at.ops.matmul, (ones(3, 50), ones(50, 7)), Demand(2100, 32, 2000, 84)),
        (lambda a: a + a * a, (ones(9, dtype="uint8"),), Demand(18, 8, 9, 9)),
        (lambda t, at_: t[at_], (ones(999), ones(5, dtype="int8")), Demand(0, 32, 25, 20)),
        (smooth, (ones(5000, dtype="float64"),), Demand(100_000, 64, 0, 40_000)),
    ],
)
def test_arithmetic_and_bytes_are_counted(function, args, expected):
    assert demand_of(at.jit(function).workload(*args).partition.driver) == expected


def test_arithmetic_that_data_decides_is_not_guessed():
    workload = at.jit(prefix_total).workload(ones(99), ones(1, dtype="int64"))
    assert demand_of(workload.partition.driver).operations == 0
