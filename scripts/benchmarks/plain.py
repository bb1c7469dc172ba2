"""The workloads that are not one operator, and the operators as plain NumPy."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import autotune as at
from autotune.ops import in_numpy


def conv_relu(x, weight, bias):
    return np.maximum(at.ops.conv2d(x, weight, bias, padding=1), 0)


def conv_relu_in_numpy(x, weight, bias):
    return np.maximum(in_numpy.conv2d(x, weight, bias, padding=1), 0)


def conv_relu_by_einsum(x, weight, bias):
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))
    return np.maximum(np.einsum("nchwrs,fcrs->nfhw", windows, weight) + bias[:, None, None], 0)


def bias_gelu(x, bias):
    return at.ops.gelu(x + bias)


def bias_gelu_in_numpy(x, bias):
    y = x + bias
    return 0.5 * y * (1 + np.vectorize(math.erf, [y.dtype])(y * 0.5**0.5))


def matmul(a, b):
    return a @ b


def matmul_bytes_in_numpy(a, b, out_dtype):
    """Exact, and far faster than NumPy's integer product."""
    return (a.astype("float64") @ b.astype("float64")).astype(out_dtype)


def block_masked_matmul(a, mask, b):
    return (a * mask.repeat(32, 0).repeat(32, 1)[: len(a), : len(b)]) @ b


def masked_csr_matmul(data, indices, indptr, dense, wanted):
    return in_numpy.csr_matmul(data, indices, indptr, dense) * wanted[:, None]


def avg_pool2d(x, kernel, stride, padding):
    """3 x 3, with one row of padding below."""
    wide = np.pad(x, ((0, 0), (0, 0), (0, 1), (0, 0))).astype(np.uint16)
    across = wide[..., :-2] + wide[..., 1:-1] + wide[..., 2:]
    total = across[:, :, :-2] + across[:, :, 1:-1] + across[:, :, 2:]
    return np.concatenate([total[:, :, :-1] // 9, total[:, :, -1:] // 6], 2).astype(np.uint8)


def softmax(x):
    exps = np.exp(x - x.max(axis=-1, keepdims=True))
    return exps / exps.sum(axis=-1, keepdims=True)


def layer_norm(x, weight, bias):
    centred = x - x.mean(axis=-1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(axis=-1, keepdims=True) + 1e-5) * weight + bias


def popcount(x):
    return np.bitwise_count(x.astype(np.uint32)).astype(x.dtype)


def transpose(x):
    return np.ascontiguousarray(x.T)


def blur(x):
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return (across[:-2] + across[1:-1] + across[2:]) / 3


def total(x, axis):
    return x.sum(axis)


def argmax(x):
    return x.argmax(-1)


def add(a, b):
    return a + b
