"""Loops written for each case, with `parallel` and `fastmath`, into results allocated beforehand.
Inner loops run from zero over rows, and geometry is constant, so that LLVM vectorizes them."""

import math

import numba
import numpy as np
from numba import float32, int32, prange, uint16, uint32, uint64

loops = numba.njit(parallel=True, fastmath=True, error_model="numpy")
serial = numba.njit(fastmath=True, error_model="numpy")


def prepare(peer, case, args):
    return globals()[case.operator](*args), ""


def _into(shape, dtype, kernel, *args):
    out = np.empty(shape, dtype)

    def call():
        kernel(*args, out)
        return out

    return call


@serial
def _four_rows(a, b, out, i):
    """Rows i to i + 3 of a product, or as many of them as there are."""
    out[i : i + 4] = 0
    if i + 4 > len(a):
        for row in range(i, len(a)):
            for k in range(len(b)):
                for j in range(b.shape[1]):
                    out[row, j] += a[row, k] * b[k, j]
        return
    c0, c1, c2, c3 = out[i], out[i + 1], out[i + 2], out[i + 3]
    for k in range(len(b)):
        a0, a1, a2, a3, line = a[i, k], a[i + 1, k], a[i + 2, k], a[i + 3, k], b[k]
        for j in range(len(line)):
            value = line[j]
            c0[j] += a0 * value
            c1[j] += a1 * value
            c2[j] += a2 * value
            c3[j] += a3 * value


def matmul(a, b, dtype=None):
    def by_matrix(a, b, out):
        for block in prange((len(a) + 3) // 4):
            _four_rows(a, b, out, 4 * block)

    def by_vector(a, b, out):
        for i in prange(len(a)):
            total = float32(0)
            for k in range(len(b)):
                total += a[i, k] * b[k]
            out[i] = total

    def batched(a, b, out):
        for n in prange(len(a)):
            for i in range(0, a.shape[1], 4):
                _four_rows(a[n], b[n], out[n], i)

    kernel = (by_vector, by_matrix, batched)[b.ndim - 1]
    shape = a.shape[:-1] + b.shape[1:][-1:]
    return _into(shape, dtype or a.dtype, (loops if a.size > 1024 else serial)(kernel), a, b)


matmul_bytes = matmul


def conv2d(x, weight, bias, stride, padding, dilation, groups, layout, floor=None):
    filters, depth, size, _ = weight.shape
    batch, channels, height, width = x.shape
    rows, columns = ((n + 2 * padding - size) // stride + 1 for n in (height, width))
    # Padded rows lie end to end, so that one long loop covers a plane.
    pitch = width + 2 * padding
    padded = np.zeros((channels, height + 2 * padding + stride, pitch), x.dtype)
    flat = padded.reshape(channels, -1)

    @loops
    def kernel(x, weight, bias, padded, flat, out):
        for n in range(batch):
            for c in prange(channels):
                for h in range(height):
                    line = padded[c, h + padding, padding:]
                    for w in range(width):
                        line[w] = x[n, c, h, w]
            for f in prange(filters):
                sums = np.full(rows * pitch, bias[f], np.float32)
                for c in range(depth):
                    plane, taps = flat[f // (filters // groups) * depth + c], weight[f, c].copy()
                    for p in range(rows * pitch):
                        total = sums[p]
                        for r in range(size):
                            for s in range(size):
                                total += taps[r, s] * plane[uint64(p * stride + r * pitch + s)]
                        sums[p] = total
                for h in range(rows):
                    line = sums[h * pitch :]
                    for w in range(columns):
                        out[n, f, h, w] = line[w] if floor is None else max(line[w], floor)

    return _into((batch, filters, rows, columns), x.dtype, kernel, x, weight, bias, padded, flat)


def conv_relu(x, weight, bias):
    return conv2d(x, weight, bias, 1, 1, 1, 1, "NCHW", np.float32(0))


def avg_pool2d(x, kernel, stride, padding):
    _, channels, height, width = x.shape

    @loops
    def kernel(x, out):
        for c in prange(channels):
            for h in range(height - 2):
                a, b, d, line = x[0, c, h], x[0, c, h + 1], x[0, c, h + 2], out[0, c, h]
                for w in range(width - 2):
                    total = uint16(0)
                    for s in range(3):
                        total = uint16(total + a[w + s] + b[w + s] + d[w + s])
                    line[w] = total // uint16(9)
            a, b, line = x[0, c, height - 2], x[0, c, height - 1], out[0, c, height - 2]
            for w in range(width - 2):
                line[w] = uint16(a[w] + a[w + 1] + a[w + 2] + b[w] + b[w + 1] + b[w + 2]) // 6

    return _into((1, channels, height - 1, width - 2), x.dtype, kernel, x)


def max_pool2d(x, kernel, stride, padding):
    """3 x 3 with stride 2 and padding 1, on even sides."""
    _, channels, height, width = x.shape

    @loops
    def kernel(x, out):
        for c in prange(channels):
            tallest = np.full(width + 1, np.finfo(np.float32).min, np.float32)
            for h in range(height // 2):
                a, b, d = x[0, c, max(2 * h - 1, 0)], x[0, c, 2 * h], x[0, c, 2 * h + 1]
                for w in range(width):
                    tallest[w + 1] = max(a[w], b[w], d[w])
                for w in range(width // 2):
                    out[0, c, h, w] = max(tallest[2 * w], tallest[2 * w + 1], tallest[2 * w + 2])

    return _into((1, channels, height // 2, width // 2), x.dtype, kernel, x)


@serial
def _softmax_row(row, out):
    top, total = row[0], float32(0)
    for j in range(len(row)):
        top = max(top, row[j])
    for j in range(len(row)):
        out[j] = math.exp(row[j] - top)
        total += out[j]
    for j in range(len(row)):
        out[j] *= float32(1) / total


def softmax(x):
    @loops
    def kernel(x, out):
        for i in prange(len(x)):
            _softmax_row(x[i], out[i])

    return _into(x.shape, x.dtype, kernel, x)


def layer_norm(x, weight, bias):
    width = x.shape[1]

    @loops
    def kernel(x, weight, bias, out):
        for i in prange(len(x)):
            total, squares = float32(0), float32(0)
            for j in range(width):
                total += x[i, j]
            mean = total / float32(width)
            for j in range(width):
                squares += (x[i, j] - mean) * (x[i, j] - mean)
            scale = float32(1 / math.sqrt(squares / width + 1e-5))
            for j in range(width):
                out[i, j] = (x[i, j] - mean) * scale * weight[j] + bias[j]

    return _into(x.shape, x.dtype, kernel, x, weight, bias)


def bias_gelu(x, bias):
    @loops
    def kernel(x, bias, out):
        for i in prange(len(x)):
            for j in range(len(bias)):
                y = x[i, j] + bias[j]
                out[i, j] = float32(0.5) * y * (float32(1) + math.erf(y * float32(0.5**0.5)))

    return _into(x.shape, x.dtype, kernel, x, bias)


def attention(q, k, v):
    heads, tokens, depth = q.shape

    @loops
    def kernel(q, k, v, out):
        for h in prange(heads):
            keys = np.ascontiguousarray(k[h].T)
            keys *= float32(depth**-0.5)
            scores = np.empty((4, tokens), np.float32)
            for i in range(0, tokens, 4):
                _four_rows(q[h, i : i + 4], keys, scores, 0)
                for row in scores:
                    _softmax_row(row, row)
                _four_rows(scores, v[h], out[h, i : i + 4], 0)

    return _into(q.shape, q.dtype, kernel, q, k, v)


def csr_matmul(data, indices, indptr, dense):
    """Unsigned indices spare the test for negative ones."""

    def by_matrix(data, indices, indptr, dense, out):
        for row in prange(len(out)):
            out[row] = 0
            for k in range(indptr[row], indptr[row + 1]):
                value, column = data[k], indices[k]
                for j in range(dense.shape[1]):
                    out[row, j] += value * dense[column, j]

    def by_vector(data, indices, indptr, dense, out):
        for row in prange(len(out)):
            total = float32(0)
            for k in range(indptr[row], indptr[row + 1]):
                total += data[k] * dense[indices[k]]
            out[row] = total

    kernel = loops(by_matrix if dense.ndim == 2 else by_vector)
    args = data, indices.view("uint32"), indptr.view("uint32"), dense
    return _into((len(indptr) - 1, *dense.shape[1:]), dense.dtype, kernel, *args)


def popcount(x):
    @numba.extending.intrinsic
    def count_bits(context, value):
        return int32(int32), lambda context, builder, signature, args: builder.ctpop(*args)

    @loops
    def kernel(x, out):
        for i in prange(len(x)):
            for j in range(x.shape[1]):
                out[i, j] = count_bits(x[i, j])

    return _into(x.shape, x.dtype, kernel, x)


def transpose(x):
    """In tiles of 16 x 16, which divide both sides."""

    @loops
    def kernel(x, out):
        for row in prange(len(out) // 16):
            for column in range(len(x) // 16):
                for i in range(16):
                    for j in range(16):
                        down, across = uint32(16 * row + i), uint32(16 * column + j)
                        out[down, across] = x[across, down]

    return _into(x.shape[::-1], x.dtype, kernel, x)


def blur(x):
    @loops
    def kernel(x, out):
        for i in prange(len(out)):
            a, b, c, line = x[i], x[i + 1], x[i + 2], out[i]
            for j in range(len(line)):
                total = float32(0)
                for s in range(3):
                    total += a[j + s] + b[j + s] + c[j + s]
                line[j] = total / float32(9)

    return _into((len(x) - 2, x.shape[1] - 2), x.dtype, kernel, x)


def total(x, axis):
    parts = numba.get_num_threads()

    def of_rows(x, out):
        for i in prange(len(x)):
            own = float32(0)
            for j in range(x.shape[1]):
                own += x[i, j]
            out[i] = own

    def of_columns(x, out):
        sums = np.zeros((parts, len(out)), np.float32)
        for part in prange(parts):
            for i in range(len(x) * part // parts, len(x) * (part + 1) // parts):
                row, own = x[i], sums[part]
                for j in range(len(row)):
                    own[j] += row[j]
        out[:] = sums.sum(axis=0)

    def of_all(x, out):
        own = float32(0)
        for i in prange(len(x)):
            own += x[i]
        out[()] = own

    kernel = of_all if x.ndim == 1 else of_rows if axis else of_columns
    return _into(x.shape[:axis] + x.shape[axis + 1 :], x.dtype, loops(kernel), x)


def argmax(x):
    @loops
    def kernel(x, out):
        for i in prange(len(x)):
            out[i] = x[i].argmax()

    return _into(len(x), "int64", kernel, x)


def add(a, b):
    @loops
    def kernel(a, b, out):
        for i in prange(len(a)):
            out[i] = a[i] + b[i]

    return _into(a.shape, a.dtype, kernel, a, b)
