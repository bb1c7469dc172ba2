"""The operator library. Each is a kernel, and fuses with a kernel that calls it."""

from autotune.ops.convolution import conv2d
from autotune.ops.elementwise import popcount, softmax
from autotune.ops.layers import attention, gelu, layer_norm, linear
from autotune.ops.pooling import avg_pool2d, global_avg_pool2d, global_max_pool2d, max_pool2d
from autotune.ops.products import csr_matmul, matmul

__all__ = [
    "attention",
    "avg_pool2d",
    "conv2d",
    "csr_matmul",
    "gelu",
    "global_avg_pool2d",
    "global_max_pool2d",
    "layer_norm",
    "linear",
    "matmul",
    "max_pool2d",
    "popcount",
    "softmax",
]
