"""What other libraries' users call. Each function takes a case's arguments and returns a function
of none, and imports its own library, so that one that is not installed is simply absent."""

import os
import tempfile

import numpy as np


def scipy_csr(data, indices, indptr, dense):
    from scipy.sparse import csr_array

    matrix = csr_array((data, indices, indptr), (len(indptr) - 1, len(dense)))
    return lambda: matrix @ dense


def torch_csr(data, indices, indptr, dense):
    import torch

    parts = map(torch.from_numpy, (indptr, indices, data))
    matrix = torch.sparse_csr_tensor(*parts, (len(indptr) - 1, len(dense)))
    other = torch.from_numpy(dense)
    return lambda: matrix @ other


def numba_csr(data, indices, indptr, dense):
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def by_matrix(data, indices, indptr, dense, out):
        for row in numba.prange(len(out)):
            out[row] = 0
            for k in range(indptr[row], indptr[row + 1]):
                value, column = data[k], indices[k]
                for j in range(dense.shape[1]):
                    out[row, j] += value * dense[column, j]
        return out

    @numba.njit(parallel=True, fastmath=True)
    def by_vector(data, indices, indptr, dense, out):
        for row in numba.prange(len(out)):
            total = np.float32(0)
            for k in range(indptr[row], indptr[row + 1]):
                total += data[k] * dense[indices[k]]
            out[row] = total
        return out

    out = np.empty((len(indptr) - 1, *dense.shape[1:]), dense.dtype)
    kernel = by_matrix if dense.ndim == 2 else by_vector
    return lambda: kernel(data, indices, indptr, dense, out)


def tvm_pool(x, kernel, stride, padding):
    """The 3 x 3 average with one row of padding below, after 64 trials of MetaSchedule."""
    import tvm
    from tvm import te
    from tvm.s_tir import meta_schedule

    assert (kernel, stride, padding) == (3, 1, (0, 0, 1, 0))
    batch, channels, height, width = x.shape
    shape = batch, channels, height - 1, width - 2
    image = te.placeholder(x.shape, "uint8")
    r, s = te.reduce_axis((0, 3)), te.reduce_axis((0, 3))
    zero = tvm.tirx.const(0, "uint8")
    padded = te.compute(
        (batch, channels, height + 1, width),
        lambda n, c, h, w: tvm.tirx.if_then_else(h < height, image[n, c, h, w], zero),
    )
    sums = te.compute(
        shape, lambda n, c, h, w: te.sum(padded[n, c, h + r, w + s].astype("uint16"), [r, s])
    )

    def average(n, c, h, w):
        six, nine = (sums[n, c, h, w] // tvm.tirx.const(count, "uint16") for count in (6, 9))
        return tvm.tirx.Select(h == height - 2, six, nine).astype("uint8")

    function = te.create_prim_func([image, te.compute(shape, average)])
    cpu, cores = tvm.target.codegen.llvm_get_system_cpu(), int(os.environ["TVM_NUM_THREADS"])
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": cores})
    with tempfile.TemporaryDirectory() as folder:
        records = meta_schedule.tune_tir(function, target, folder, 64)
        tuned = meta_schedule.tir_integration.compile_tir(records, function, target)
    compiled = tvm.tirx.build(tuned.mod, target=target)
    given, out = tvm.runtime.tensor(x), tvm.runtime.tensor(np.empty(shape, "uint8"))

    def call():
        compiled(given, out)
        return out

    return call
