"""The benchmark's programs that are not operators, as their users would write them."""

import numpy as np


def loop_matmul(a, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
    return c


def block_masked_matmul(a, mask, b):
    c = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                if mask[i // 32, k // 32]:
                    c[i, j] += a[i, k] * b[k, j]
    return c


def block_masked_matmul_in_numpy(a, mask, b):
    return (a * mask.repeat(32, 0).repeat(32, 1)) @ b


def masked_csr_matmul(data, indices, indptr, dense, wanted):
    """Only the wanted rows of the product, with the test where it is first needed."""
    out = np.zeros((len(wanted), dense.shape[1]), dense.dtype)
    for row in range(len(wanted)):
        for k in range(indptr[row], indptr[row + 1]):
            for j in range(dense.shape[1]):
                if wanted[row]:
                    out[row, j] += data[k] * dense[indices[k], j]
    return out


def bit_count(a):
    out = np.empty_like(a)
    for x in range(a.shape[0]):
        for y in range(a.shape[1]):
            out[x, y] = 0
            for i in range(32):
                out[x, y] += (a[x, y] >> i) & 1
    return out


def total(x):
    return x.sum()
