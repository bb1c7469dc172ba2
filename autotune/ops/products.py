"""Products of dense and sparse matrices."""

from typing import Any

import numpy as np

from autotune.kernel import jit


@jit
def matmul(a: Any, b: Any, out_dtype: Any = None) -> Any:
    """`a @ b`, batched and broadcast. The products are formed and summed in `out_dtype`."""
    return np.matmul(a, b, dtype=out_dtype)


@jit
def csr_matmul(data: Any, indices: Any, indptr: Any, dense: Any) -> Any:
    """A sparse matrix in SciPy's CSR form, times a dense vector or matrix."""
    if data.ndim != 1 or data.shape != indices.shape or indptr.ndim != 1 or len(indptr) < 1:
        raise ValueError(
            "csr_matmul: data and indices must be vectors of one length, and indptr a vector with "
            f"one more entry than there are rows; got {data.shape}, {indices.shape}, {indptr.shape}"
        )
    if dense.ndim not in (1, 2):
        raise ValueError(f"csr_matmul: dense must be a vector or a matrix, not {dense.shape}")
    out = np.empty((len(indptr) - 1, *dense.shape[1:]), np.result_type(data, dense))
    for row in range(len(out)):
        start, stop = indptr[row], indptr[row + 1]
        if (start < 0) | (stop < start):
            raise IndexError("csr_matmul: a row pointer is out of bounds: negative or decreasing")
        out[row] = 0
        for k in range(start, stop):
            out[row] += data[k] * dense[indices[k]]
    return out
