import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune as at
from autotune.ops import in_numpy
from tests.sampling import under_sampled_configs
from tests.scheduling import conditions, lowered, whole_numbers


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((37, 53), (53, 131), "float32"),
        ((67, 2311), (2311, 19), "float32"),
        ((13, 7), (7, 29), "float64"),
        ((3, 1, 5, 9), (4, 9, 17), "float32"),
        ((3, 11, 9), (9, 17), "int32"),
        ((131, 67), (67,), "float32"),
        ((67,), (67, 131), "float32"),
        ((5003,), (5003,), "float32"),
        ((1, 1), (1, 1), "float32"),
        ((4, 0), (0, 4), "float32"),
    ],
)
def test_sampled_configs_of_matmul_agree_with_numpy(left, right, dtype):
    a, b = whole_numbers(*left, dtype=dtype), whole_numbers(*right, dtype=dtype)
    for actual in under_sampled_configs(at.ops.matmul, a, b):
        assert_array_equal(actual, a @ b, strict=True)


@pytest.mark.parametrize("transposed", [(False, True), (True, False), (True, True)])
def test_transposed_operands_agree_with_numpy(transposed):
    a, b = (
        np.asfortranarray(x) if flip else x
        for x, flip in zip((whole_numbers(37, 53), whole_numbers(53, 71)), transposed)
    )
    for actual in under_sampled_configs(at.ops.matmul, a, b):
        assert_array_equal(actual, a @ b)


def test_a_long_product_is_as_accurate_as_a_blas():
    a, b = np.full((7, 100_003), 0.1, "float32"), np.full((100_003, 17), 0.7, "float32")
    for actual in under_sampled_configs(at.ops.matmul, a, b):
        np.testing.assert_allclose(actual, a.astype("float64") @ b, rtol=2e-5)


@pytest.mark.parametrize("cpu", [cpu for cpu in ("host", "avx2") if at.Target(cpu).runs_here])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(13, 64, 48), (37, 131, 67), (5, 3, 9), (1, 70, 33)]
)
def test_bytes_multiply_exactly_into_int32(rows, depth, columns, cpu):
    random = np.random.default_rng(0)
    a, b = (
        random.integers(0, 256, (rows, depth), np.uint8),
        random.integers(-128, 128, (depth, columns), np.int8),
    )
    a[0], b[:, 0] = 255, -128
    for actual in under_sampled_configs(at.jit(at.ops.matmul, target=cpu), a, b, out_dtype="int32"):
        assert_array_equal(actual, a.astype("int32") @ b.astype("int32"), strict=True)


@pytest.mark.parametrize(("left", "right"), [((3, 4), (5, 6)), ((2, 3, 4), (3, 4, 5)), ((), (3,))])
def test_shapes_that_do_not_match_are_named(left, right):
    with pytest.raises(ValueError, match=r"matmul: shapes .* do not match"):
        at.ops.matmul(np.ones(left), np.ones(right))


def sparse(rows, columns, dtype="int32"):
    """Some rows are empty and one is full."""
    matrix = whole_numbers(rows, columns) * (np.random.default_rng(0).random((rows, columns)) < 0.2)
    matrix[1], matrix[2], matrix[-1] = 0, 1, 0
    indptr = np.concatenate([[0], np.count_nonzero(matrix, axis=1).cumsum()])
    return matrix, [matrix[matrix != 0], matrix.nonzero()[1].astype(dtype), indptr.astype(dtype)]


@pytest.mark.parametrize(
    ("columns", "dtype"), [((), "int32"), ((), "int64"), ((67,), "int32"), ((3,), "uint16")]
)
def test_sampled_configs_of_csr_matmul_agree_with_the_dense_product(columns, dtype):
    (matrix, csr), dense = sparse(301, 53, dtype), whole_numbers(53, *columns)
    for actual in (
        in_numpy.csr_matmul(*csr, dense),
        *under_sampled_configs(at.ops.csr_matmul, *csr, dense, samples=6),
    ):
        assert_array_equal(actual, matrix @ dense, strict=True)


@pytest.mark.parametrize("columns", [(), (20,)])
@pytest.mark.parametrize(
    ("array", "value"), [(1, 53), (1, -54), (2, 10**6), (2, -(10**6)), (2, 2**62), (2, -1), (2, 0)]
)
def test_a_bad_sparse_index_raises_under_every_config(columns, array, value):
    csr, dense = sparse(301, 53, "int64")[1], whole_numbers(53, *columns)
    workload = at.ops.csr_matmul.workload(*csr, dense)
    csr[array][200] = value
    for seed in range(4):
        with pytest.raises(IndexError, match="out of bounds"):
            at.compile(workload, config=at.space(workload).sample(seed))(*csr, dense)


def test_a_sparse_matrix_may_have_no_entries():
    result = at.ops.csr_matmul(np.zeros(0), np.zeros(0, int), np.zeros(4, int), np.ones((5, 2)))
    assert_array_equal(result, np.zeros((3, 2)), strict=True)


@pytest.mark.parametrize(
    ("config", "order"),
    [
        ({"pack_rows": "block"}, "F"),
        ({"pack_rows": "root", "depth_blocks": 2}, "F"),
        ({"axis": 0, "turn": True}, "C"),
        ({"axis": 0, "turn": True, "depth_blocks": 2}, "C"),
    ],
)
def test_a_factor_or_a_result_that_runs_across_the_lanes(config, order):
    def layer(a, b, bias):
        return np.maximum(a @ b + bias, 0)

    args = np.asarray(whole_numbers(37, 71), order=order), whole_numbers(71, 53), whole_numbers(53)
    compiled = at.compile(at.jit(layer).workload(*args), config={"axis": 1} | config)
    assert config.items() <= compiled.config.items()
    np.testing.assert_array_equal(compiled(*args), layer(*args))


@pytest.mark.parametrize("order", ["C", "F"])
def test_signed_bytes_are_exact_over_their_whole_range(order):
    draw = np.random.default_rng(0)
    a, b = (draw.integers(-128, 128, shape, "int8") for shape in ((19, 70), (70, 37)))
    a[0], b[:, 0] = -128, -128
    b = np.asarray(b, order=order)
    for actual in under_sampled_configs(at.ops.matmul, a, b, "int32"):
        np.testing.assert_array_equal(actual, a.astype("int32") @ b)


def test_a_mask_over_blocks_is_tested_once_for_each_block_of_a_tile():
    def masked(a, mask, b):
        c = np.zeros((len(a), b.shape[1]), a.dtype)
        for i in range(len(a)):
            for j in range(b.shape[1]):
                for k in range(len(b)):
                    if mask[i // 8, k // 16]:
                        c[i, j] += a[i, k] * b[k, j]
        return c

    a, mask, b = whole_numbers(24, 40), whole_numbers(3, 3) > 0, whole_numbers(40, 64)
    [part] = at.space(at.jit(masked).workload(a, mask, b)).parts.values()
    tests = [
        loops for text, loops in conditions(lowered(part.default_schedule).body) if "mask" in text
    ]
    assert tests and not any(loop.startswith(("k2", "i2")) for loops in tests for loop in loops)
    for actual in under_sampled_configs(at.jit(masked), a, mask, b):
        np.testing.assert_array_equal(actual, (a * np.kron(mask, np.ones((8, 16)))[:, :40]) @ b)


def test_a_sparse_rows_sums_stay_in_registers_by_default():
    args = np.ones(9, np.float32), np.arange(9), np.arange(10), np.ones((9, 64), np.float32)
    compiled = at.compile(at.ops.csr_matmul.workload(*args))
    assert "_acc[" in compiled.source("loops")
    np.testing.assert_array_equal(compiled(*args), args[3])
