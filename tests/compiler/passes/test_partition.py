import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.compiler.ir.printer import show
from tests.scheduling import conditions, lowered, run, schedule_of, whole_numbers


def test_a_concatenation_becomes_one_copy_for_each_part():
    parts = whole_numbers(2, 63), whole_numbers(2, 1), whole_numbers(2, 64)
    s = schedule_of(lambda a, b, c: np.concatenate([a, b, c], axis=1), *parts)
    assert " if " not in show(lowered(s).body)
    assert_array_equal(run(s), np.concatenate(parts, axis=1))


@pytest.mark.parametrize("lanes", [4, 16, 64])
def test_a_vectorized_concatenation_is_still_the_concatenation(lanes):
    parts = whole_numbers(63), whole_numbers(1), whole_numbers(64)
    s = schedule_of(lambda a, b, c: np.concatenate([a, b, c]), *parts)
    s.vectorize(s.split("i", lanes)[1])
    assert_array_equal(run(s), np.concatenate(parts))


def test_borders_are_apart_from_a_branch_free_interior():
    def blur(a, out):
        for i in range(20):
            if i == 0 or i == 19:
                out[i] = a[i]
            else:
                out[i] = a[i - 1] + a[i + 1]

    s = schedule_of(blur, a := whole_numbers(20), np.zeros(20, "float32"))
    assert show(lowered(s).body).splitlines() == [
        "out[0] = a[0]",
        "for i in range(1, 19):",
        "    out[i] = a[i - 1] + a[i + 1]",
        "out[19] = a[19]",
    ]
    assert_array_equal(run(s)[1], [a[0], *(a[:-2] + a[2:]), a[19]])


@pytest.mark.parametrize(
    ("partition", "expected"),
    [(True, [("i1 < 5", ("i1",))]), (False, [("i0 * 16 + i1 < 53", ("i0", "i1"))])],
)
def test_only_the_tail_keeps_its_mask(partition, expected):
    s = schedule_of(lambda a: a + 1, a := whole_numbers(53))
    s.vectorize(s.split("i", 16)[1])
    s.lower_with(partition=partition)
    assert conditions(lowered(s).body) == expected
    assert_array_equal(run(s), a + 1)


def sparse(dense_shape):
    indptr = np.array([0, 40, 40, 45, 100], "int32")
    indices = np.arange(100, dtype="int32") * 7 % dense_shape[0]
    return whole_numbers(100), indices, indptr, whole_numbers(*dense_shape)


@pytest.mark.parametrize("target", ["avx512", "avx2", "neon"])
def test_checking_sparse_indices_leaves_the_inner_loop_its_vector_code(target):
    code = at.compile(at.ops.csr_matmul.workload(*sparse((50, 64))), target=target).source("llvm")
    assert f"llvm.fmuladd.v{at.Target(target).vector_bits // 32}f32" in code
    assert "gather" not in code


def test_a_sparse_rows_own_entries_are_checked_once_and_loaded_as_vectors():
    s = at.schedule(at.ops.csr_matmul.workload(*(args := sparse((50,)))))
    s.vectorize(s.split("k", 8)[1])
    assert "data[k0 * 8 + index(start) + k1]" in show(lowered(s).body)
    assert_array_equal(run(s), at.ops.csr_matmul.function(*args))
