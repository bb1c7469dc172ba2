"""Sparse kernels, tuned on the data that they are called with."""

import tempfile

import numpy as np

import autotune as at


@at.jit
def block_masked_matmul(a, mask, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                if mask[i // 16, k // 16]:
                    c[i, j] += a[i, k] * b[k, j]
    return c


def to_csr(matrix):
    indptr = np.concatenate([[0], np.count_nonzero(matrix, axis=1).cumsum()])
    return matrix[matrix != 0], matrix.nonzero()[1], indptr


random = np.random.default_rng(0)
a, b, mask = random.random((128, 128)), random.random((128, 64)), random.random((8, 8)) < 0.2
matrix = a * mask.repeat(16, 0).repeat(16, 1)
assert np.allclose(block_masked_matmul(a, mask, b), matrix @ b)

with tempfile.TemporaryDirectory() as folder:
    db = f"{folder}/sparse.db"
    result = at.tune(at.ops.csr_matmul.workload(*to_csr(matrix), b), trials=6, db=db)
    print(result.config)

    # The record outlives a change to the pattern of non-zeros.
    matrix[np.unravel_index(np.argmin(matrix), matrix.shape)] = 1
    compiled = at.compile(at.ops.csr_matmul.workload(*to_csr(matrix), b), db=db)
    assert compiled.origin == "tuned"
    assert np.allclose(compiled(*to_csr(matrix), b), matrix @ b)
