"""The workloads, and the knobs whose worth is measured on them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import autotune as at
from autotune.ops import in_numpy
from benchmarks import peers, programs


@dataclass(frozen=True)
class Case:
    kernel: at.Kernel
    arguments: Callable[[], tuple]
    in_numpy: Callable  # the reference; also a contestant, unless `peers` leaves it out
    multiply_adds: int = 0
    peers: dict[str, Callable | None] = field(default_factory=lambda: {"NumPy": None})


def random(*shape, dtype="float32"):
    draw = np.random.default_rng(shape)
    if np.dtype(dtype).kind == "f":
        return draw.uniform(-1, 1, shape).astype(dtype)
    return draw.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def operator(name, arguments, multiply_adds=0, **more):
    return Case(getattr(at.ops, name), arguments, getattr(in_numpy, name), multiply_adds, **more)


def matmul(m, k, n):
    return operator("matmul", lambda: (random(m, k), random(k, n)), m * k * n)


def sparse(size, densities, *columns):
    """`densities` is one share of non-zeros for all rows, or one for each."""
    is_set = np.random.default_rng(0).random((size, size), "float32") < np.reshape(
        densities, (-1, 1)
    )
    indptr = np.concatenate([[0], is_set.sum(axis=1).cumsum()]).astype("int32")
    return random(indptr[-1]), is_set.nonzero()[1].astype("int32"), indptr, random(size, *columns)


def csr(*args):
    others = {"SciPy": peers.scipy_csr, "PyTorch": peers.torch_csr, "Numba": peers.numba_csr}
    return operator("csr_matmul", partial(sparse, *args), peers=others)


def bytes_in_numpy(a, b, out_dtype):
    """Exact, and far faster than NumPy's integer product."""
    return (a.astype("float64") @ b.astype("float64")).astype(out_dtype)


def all_cases(seed):
    m, k, n = np.random.default_rng(seed).integers(100, 700, 3).tolist()
    return {
        "matmul 128": matmul(128, 128, 128),
        "matmul 512": matmul(512, 512, 512),
        "matmul 1024": matmul(1024, 1024, 1024),
        "matmul 257x509x383": matmul(257, 509, 383),
        f"matmul drawn {m}x{k}x{n}": matmul(m, k, n),
        "matmul 512 as loops": Case(
            at.jit(programs.loop_matmul), matmul(512, 512, 512).arguments, np.matmul, 512**3
        ),
        "matmul 512 uint8 x int8": Case(
            at.ops.matmul,
            lambda: (random(512, 512, dtype="uint8"), random(512, 512, dtype="int8"), "int32"),
            bytes_in_numpy,
        ),
        "conv2d 64x56x56": operator(
            "conv2d",
            lambda: (random(1, 64, 56, 56), random(64, 64, 3, 3), None, 1, 1),
            64 * 64 * 9 * 56 * 56,
        ),
        "uint8 pool": operator(
            "avg_pool2d",
            lambda: (random(1, 288, 35, 35, dtype="uint8"), 3, 1, (0, 0, 1, 0)),
            peers={"NumPy": None, "TVM": peers.tvm_pool},
        ),
        "max pool": operator("max_pool2d", lambda: (random(1, 64, 112, 112), 3, 2, 1)),
        "softmax 1024x1024": operator("softmax", lambda: (random(1024, 1024),)),
        "csr x matrix": csr(4096, 0.01, 64),
        "csr x matrix, skewed": csr(4096, np.geomspace(0.1, 1e-5, 4096), 64),
        "csr x vector": csr(4096, 0.01),
        "block-masked matmul": Case(
            at.jit(programs.block_masked_matmul),
            lambda: (random(512, 512), random(16, 16) > 0.6, random(512, 512)),
            programs.block_masked_matmul_in_numpy,
        ),
        "row-masked csr": Case(
            at.jit(programs.masked_csr_matmul),
            lambda: (*sparse(4096, 0.01, 64), random(4096) > 0.8),
            lambda *args: in_numpy.csr_matmul(*args[:4]) * args[4][:, None],
            peers={},
        ),
        "bit count as loops": Case(
            at.jit(programs.bit_count),
            lambda: (random(1024, 1024, dtype="int32"),),
            in_numpy.popcount,
        ),
        "sum of 2^22": Case(at.jit(programs.total), lambda: (random(2**22),), programs.total),
    }


# What is measured on and off, the case, and the knobs that turn it off. A name stands for every
# knob that ends with it.
TOGGLES = [
    ("fusion", "softmax 1024x1024", {"place": "root"}),
    ("fusion", "uint8 pool", {"sum.place": "root"}),
    ("parallel", "matmul 512", {"parallel": False}),
    ("parallel", "sum of 2^22", {"parallel": False}),
    ("hoist", "row-masked csr", {"hoist": False}),
    ("hoist", "block-masked matmul", {"hoist": False}),
    ("hoist", "matmul 257x509x383", {"hoist": False}),
    ("partition", "uint8 pool", {"partition": False}),
    ("partition", "matmul 257x509x383", {"partition": False}),
    ("tiling", "matmul 512", {"rows": 1, "vectors": 1}),
    ("tensorize", "matmul 512 uint8 x int8", {"tensorize": False}),
    ("tensorize", "bit count as loops", {"tensorize": False}),
]
