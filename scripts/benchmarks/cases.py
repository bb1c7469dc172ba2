"""The table of workloads, and what else is measured on them."""

from dataclasses import replace
from functools import partial

import numpy as np

import autotune as at
from autotune.ops import in_numpy
from benchmarks import loops, plain
from benchmarks.case import Case, random
from benchmarks.programs import PROGRAMS

_LIBRARIES = ("NumPy", "torch.compile", "PyTorch", "ONNX Runtime", "Numba")
_COMPILERS = (*_LIBRARIES, "TVM", "Halide")


def _but(peer):
    return tuple(each for each in _LIBRARIES if each != peer)


def operator(name, inputs, sizes, work=None, peers=_LIBRARIES):
    return Case(getattr(at.ops, name), inputs, sizes, getattr(in_numpy, name), peers, name, work)


def array_code(function, inputs, sizes, work=None, peers=_LIBRARIES, reference=None):
    return Case(function, inputs, sizes, reference, peers, function.__name__, work)


def matmul(m, k, n, dtype="float32", peers=_LIBRARIES, lay_out=lambda a, b: (a, b)):
    def inputs(m, k, n):
        return lay_out(random(m, k, dtype=dtype), random(k, n, dtype=dtype, seed=1))

    case = operator("matmul", inputs, (m, k, n), lambda m, k, n: {dtype: m * k * n}, peers)
    return replace(case, reference=np.matmul)


def matmul_bytes(size):
    def inputs(m, k, n):
        return random(m, k, dtype="uint8"), random(k, n, dtype="int8"), "int32"

    case = replace(matmul(size, size, size, "uint8"), inputs=inputs, operator="matmul_bytes")
    return replace(case, reference=plain.matmul_bytes_in_numpy)


def batched_matmul(batch, size):
    def inputs(batch, n):
        return random(batch, n, n), random(batch, n, n, seed=1)

    return operator("matmul", inputs, (batch, size), lambda batch, n: {"float32": batch * n**3})


def conv2d(channels, side, filters, size, stride=1, is_depthwise=False, layout="NCHW"):
    def inputs(batch, channels, side, filters):
        shape = (channels, side, side) if layout == "NCHW" else (side, side, channels)
        groups = channels if is_depthwise else 1
        weight = random(filters, channels // groups, size, size)
        return random(batch, *shape), weight, random(filters), stride, size // 2, 1, groups, layout

    def work(batch, channels, side, filters):
        # Winograd's F(2, 3) needs 4 products for each output and channel, in place of 9.
        taps = 4 if (size, stride) == (3, 1) else size**2
        each = size**2 if is_depthwise else channels * taps
        return {"float32": batch * filters * (-(-side // stride)) ** 2 * each}

    peers = _LIBRARIES if layout == "NCHW" else _but("Numba")
    return operator("conv2d", inputs, (1, channels, side, filters), work, peers)


def conv_relu(channels, side, filters):
    bare = conv2d(channels, side, filters, 3)
    case = array_code(plain.conv_relu, lambda *sizes: bare.inputs(*sizes)[:3], bare.sizes)
    return replace(case, work=bare.work, peers=_COMPILERS, reference=plain.conv_relu_in_numpy)


def pool(name, channels, side, dtype, *geometry, peers=_LIBRARIES):
    def inputs(channels, side):
        return random(1, channels, side, side, dtype=dtype), *geometry

    return operator(name, inputs, (channels, side), peers=peers)


def softmax(rows, columns, peers=_LIBRARIES):
    def work(rows, columns):
        return {"exp": rows * columns, "divide": rows}

    return operator("softmax", _matrix, (rows, columns), work, peers)


def layer_norm(rows, columns):
    def inputs(rows, columns):
        return random(rows, columns), random(columns), random(columns, seed=1)

    def work(rows, columns):
        return {"float32": 3 * rows * columns, "divide": rows}

    return operator("layer_norm", inputs, (rows, columns), work)


def bias_gelu(rows, columns):
    return array_code(
        plain.bias_gelu,
        lambda rows, columns: (random(rows, columns, low=-3, high=3), random(columns)),
        (rows, columns),
        lambda rows, columns: {"erf": rows * columns},
        ("SciPy", *_but("NumPy")),
        plain.bias_gelu_in_numpy,
    )


def attention(heads, tokens, depth):
    def inputs(*shape):
        return tuple(random(*shape, seed=seed) for seed in range(3))

    def work(heads, tokens, depth):
        return {"float32": 2 * heads * tokens**2 * depth, "exp": heads * tokens**2}

    return operator("attention", inputs, (heads, tokens, depth), work)


def sparse(size, *columns, is_skewed=False):
    """One entry in a hundred is set, or one in ten in a small matrix; evenly, or in early rows."""
    density = np.geomspace(0.1, 1e-5, size)[:, None] if is_skewed else 0.01 if size > 99 else 0.1
    is_set = random(size, size, low=0) < density
    indptr = np.concatenate([[0], is_set.sum(axis=1).cumsum()]).astype("int32")
    return random(indptr[-1]), is_set.nonzero()[1].astype("int32"), indptr, random(size, *columns)


def csr(*sizes, is_skewed=False):
    inputs = partial(sparse, is_skewed=is_skewed)

    def work(size, columns=1):
        return {"float32": len(inputs(size)[0]) * columns}

    return operator("csr_matmul", inputs, sizes, work, ("SciPy", "PyTorch", "Numba"))


def total(*shape, axis):
    return array_code(plain.total, lambda *shape: (random(*shape), axis), shape)


def add(size):
    def inputs(size):
        return random(size), random(size, seed=1)

    return array_code(plain.add, inputs, (size,), reference=np.add)


def _matrix(rows, columns, dtype="float32"):
    return (random(rows, columns, dtype=dtype),)


def operators(seed):
    draw = np.random.default_rng(seed)
    product, image, rows = (
        draw.integers(*bounds).tolist()
        for bounds in [(100, 700, 3), ([16, 20, 16], [96, 60, 96]), (200, 1500, 2)]
    )
    return {
        **{f"matmul {n}": matmul(n, n, n) for n in (16, 64, 128)},
        "matmul 512": matmul(512, 512, 512, peers=_COMPILERS),
        "matmul 1024": matmul(1024, 1024, 1024),
        "matmul 128x768x3072": matmul(128, 768, 3072),
        "conv 3x3 bias relu": conv_relu(64, 56, 64),
        "uint8 pool": pool("avg_pool2d", 288, 35, "uint8", 3, 1, (0, 0, 1, 0), peers=_COMPILERS),
        "softmax 1024x1024": softmax(1024, 1024, _COMPILERS),
        "layer norm 512x768": layer_norm(512, 768),
        "bias gelu 512x3072": bias_gelu(512, 3072),
        "attention 12x128x64": attention(12, 128, 64),
        "attention 12x512x64": attention(12, 512, 64),
        "depthwise 3x3": conv2d(96, 56, 96, 3, is_depthwise=True),
        "max pool": pool("max_pool2d", 64, 112, "float32", 3, 2, 1),
        "csr x matrix": csr(4096, 64),
        "popcount 1024x1024": operator(
            "popcount", partial(_matrix, dtype="int32"), (1024, 1024), peers=_but("ONNX Runtime")
        ),
        "transpose 2048x2048": array_code(plain.transpose, _matrix, (2048, 2048)),
        "blur 2048x2048": array_code(
            plain.blur, _matrix, (2048, 2048), peers=(*_LIBRARIES, "Halide")
        ),
        "matmul 257x509x383": matmul(257, 509, 383),
        "matmul 129": matmul(129, 129, 129),
        "matrix x vector 2048": matmul(2048, 2048, 1, lay_out=lambda a, b: (a, b.ravel())),
        "matmul tall 16384x32x16": matmul(16384, 32, 16),
        "matmul batch 4096 of 8": batched_matmul(4096, 8),
        "matmul 512 float64": matmul(512, 512, 512, "float64"),
        "matmul 512 uint8 x int8": matmul_bytes(512),
        "matmul 512 transposed": matmul(
            512, 512, 512, peers=_but("Numba"), lay_out=lambda a, b: (a, np.asfortranarray(b))
        ),
        "conv 1x1": conv2d(256, 28, 128, 1),
        "conv 3x3 stride 2": conv2d(64, 56, 128, 3, stride=2),
        "conv 3x3 NHWC": conv2d(64, 56, 64, 3, layout="NHWC"),
        "csr x matrix, skewed": csr(4096, 64, is_skewed=True),
        "csr x vector": csr(4096),
        "sum of 2^22": total(2**22, axis=0),
        "sum of rows 2048x1024": total(2048, 1024, axis=1),
        "sum of columns 2048x1024": total(2048, 1024, axis=0),
        "argmax 2048x1000": array_code(plain.argmax, _matrix, (2048, 1000)),
        "add 2^24, past the cache": add(2**24),
        "sum of 2^26, past the cache": total(2**26, axis=0),
        "drawn matmul {}x{}x{}".format(*product): matmul(*product),
        "drawn conv {0}x{1}x{1}, {2} filters".format(*image): conv2d(*image, 3),
        "drawn softmax {}x{}".format(*rows): softmax(*rows),
    }


def _block_masked(n):
    return random(n, n), random(-(-n // 32), -(-n // 32)) > 0.6, random(n, n, seed=1)


def _row_masked(size, columns):
    return *sparse(size, columns), random(size) > 0.8


def all_cases(seed):
    """With the cases that only the toggles use."""
    table = operators(seed)
    return {
        **table,
        **PROGRAMS,
        "block-masked matmul": Case(
            loops.block_masked_matmul, _block_masked, (512,), plain.block_masked_matmul
        ),
        "row-masked csr": Case(
            loops.masked_csr_matmul, _row_masked, (4096, 64), plain.masked_csr_matmul
        ),
        "bit count as loops": replace(table["popcount 1024x1024"], function=loops.popcount),
    }


QUICK = (
    *("matmul 64", "matmul 512", "conv 3x3 bias relu", "uint8 pool", "softmax 1024x1024"),
    *("attention 12x128x64", "csr x matrix", "blur 2048x2048"),
    *("Harris corners", "Black-Scholes", "Gaussian mixture"),
)

# The same workload as plain NumPy and as explicit loops.
WAYS = {
    "matmul 512": (plain.matmul, loops.matmul),
    "conv 3x3 bias relu": (plain.conv_relu_by_einsum, loops.conv_relu),
    "uint8 pool": (plain.avg_pool2d, loops.avg_pool2d),
    "softmax 1024x1024": (plain.softmax, loops.softmax),
    "layer norm 512x768": (plain.layer_norm, loops.layer_norm),
    "popcount 1024x1024": (plain.popcount, loops.popcount),
}

SCALED = (
    *("matmul 512", "conv 3x3 bias relu", "uint8 pool", "softmax 1024x1024"),
    *("attention 12x512x64", "blur 2048x2048"),
)

# What is measured on and off, the case, and the knobs that turn it off. A name stands for every
# knob that ends with it.
TOGGLES = [
    ("fusion", "softmax 1024x1024", {"place": "root"}),
    ("fusion", "uint8 pool", {"sum.place": "root", "sum2.place": "root"}),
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
