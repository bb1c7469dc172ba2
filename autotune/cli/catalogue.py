"""The built-in operators, each with what it is and arguments to try it with."""

from typing import NamedTuple


class Entry(NamedTuple):
    about: str
    arguments: str


CATALOGUE = {
    "matmul": Entry("A matrix product, batched and broadcast", "512x512 512x512"),
    "linear": Entry("x @ weight.T + bias", "128x768 3072x768 3072"),
    "conv2d": Entry("A convolution of images, in any layout", "1x64x56x56 64x64x3x3 padding=1"),
    "avg_pool2d": Entry(
        "Averages over windows", "1x288x35x35:uint8 kernel=3 stride=1 padding=0,0,1,0"
    ),
    "max_pool2d": Entry("Maxima over windows", "1x64x112x112 kernel=3 stride=2 padding=1"),
    "global_avg_pool2d": Entry("The average of each channel", "8x2048x7x7"),
    "global_max_pool2d": Entry("The maximum of each channel", "8x2048x7x7"),
    "softmax": Entry("Softmax along an axis", "1024x1024"),
    "layer_norm": Entry("Normalization over the last axes", "512x768 768 768"),
    "gelu": Entry("The exact GELU", "512x3072"),
    "attention": Entry("Scaled dot-product attention", "12x128x64 12x128x64 12x128x64"),
    "popcount": Entry("The set bits of each integer", "1024x1024:int32"),
    "csr_matmul": Entry(
        "A sparse matrix times a dense one", "163840 163840:int32 4097:int32:0..163840 4096x64"
    ),
}
