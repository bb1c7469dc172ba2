"""Workloads as explicit loops."""

import math

import numpy as np


def matmul(a, b):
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


def masked_csr_matmul(data, indices, indptr, dense, wanted):
    """Only the wanted rows of the product, with the test where it is first needed."""
    out = np.zeros((len(wanted), dense.shape[1]), dense.dtype)
    for row in range(len(wanted)):
        for k in range(indptr[row], indptr[row + 1]):
            for j in range(dense.shape[1]):
                if wanted[row]:
                    out[row, j] += data[k] * dense[indices[k], j]
    return out


def popcount(a):
    out = np.empty_like(a)
    for x in range(a.shape[0]):
        for y in range(a.shape[1]):
            out[x, y] = 0
            for i in range(32):
                out[x, y] += (a[x, y] >> i) & 1
    return out


def conv_relu(x, weight, bias):
    batch, channels, height, width = x.shape
    out = np.empty((batch, len(weight), height, width), x.dtype)
    for n in range(batch):
        for f in range(len(weight)):
            for h in range(height):
                for w in range(width):
                    total = bias[f]
                    for c in range(channels):
                        for r in range(3):
                            for s in range(3):
                                if 0 <= h + r - 1 < height and 0 <= w + s - 1 < width:
                                    total += x[n, c, h + r - 1, w + s - 1] * weight[f, c, r, s]
                    out[n, f, h, w] = max(total, 0)
    return out


def avg_pool2d(x, kernel, stride, padding):
    """3 x 3, with one row of padding below."""
    batch, channels, height, width = x.shape
    out = np.empty((batch, channels, height - 1, width - 2), x.dtype)
    for n in range(batch):
        for c in range(channels):
            for h in range(height - 1):
                for w in range(width - 2):
                    total = 0
                    for r in range(3):
                        for s in range(3):
                            if h + r < height:
                                total += int(x[n, c, h + r, w + s])
                    out[n, c, h, w] = total // (3 * min(3, height - h))
    return out


def softmax(x):
    out = np.empty_like(x)
    for i in range(x.shape[0]):
        top = x[i, 0]
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        total = np.float32(0)
        for j in range(x.shape[1]):
            out[i, j] = np.exp(x[i, j] - top)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


def layer_norm(x, weight, bias):
    out, width = np.empty_like(x), x.shape[1]
    for i in range(x.shape[0]):
        total = squares = np.float32(0)
        for j in range(width):
            total += x[i, j]
        mean = total / width
        for j in range(width):
            squares += (x[i, j] - mean) ** 2
        scale = 1 / math.sqrt(squares / width + 1e-5)
        for j in range(width):
            out[i, j] = (x[i, j] - mean) * scale * weight[j] + bias[j]
    return out
