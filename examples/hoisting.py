"""If-hoisting: each part of a condition leaves the loops that cannot change it."""

import numpy as np

import autotune as at


@at.jit
def brighten(image, rows, gain):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            if gain > 1 and rows[y] and image[y, x] > 0:
                image[y, x] *= gain


image, rows = np.random.default_rng(0).normal(size=(8, 32)), np.arange(8) % 2 == 0
expected = np.where(rows[:, None] & (image > 0), image * 1.5, image)
for hoist in (False, True):
    s = at.schedule(brighten.workload(image, rows, 1.5))
    s.lower_with(hoist=hoist)
    compiled = at.compile(s)
    compiled(result := image.copy(), rows, 1.5)
    assert np.array_equal(result, expected)
    print(f"# hoist={hoist}", compiled.source("lowered"), sep="\n")
