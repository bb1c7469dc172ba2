"""Scheduling a nest by hand, although a statement sits between its loops."""

import numpy as np

import autotune as at


@at.jit
def popcount(a, out):
    for x in range(a.shape[0]):
        for y in range(a.shape[1]):
            out[x, y] = 0
            for i in range(32):
                out[x, y] += (a[x, y] >> i) & 1


a, out = np.arange(-100, 100, dtype=np.int32).reshape(10, 20), np.ones((10, 20), np.int32)
s = at.schedule(popcount.workload(a, out))
tiles, lanes = s.split(s.fuse("x", "y"), 16)
s.reorder("i", lanes)
s.vectorize(lanes)
s.parallel(tiles)
print(s)

at.compile(s)(a, out)
assert np.array_equal(out, at.ops.popcount(a))
