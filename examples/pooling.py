"""Pooling in a blocked layout, with its sum sunk into the division or as a stage of its own."""

import numpy as np

import autotune as at

x = np.random.default_rng(0).integers(0, 256, (1, 2, 8, 8, 16), np.uint8)
expected = x.reshape(1, 2, 4, 2, 4, 2, 16).sum(axis=(3, 5)) // 4
workload = at.ops.avg_pool2d.workload(x, 2, layout="NCHW16c")
for place in ("root", "tile"):
    compiled = at.compile(workload, config={"sum.place": place})
    assert np.array_equal(compiled(x, 2, layout="NCHW16c"), expected)
    print(f"# sum.place={place}", compiled.source(), sep="\n")
