"""One sum over lanes and threads, with the same bits on every run."""

import numpy as np

import autotune as at


@at.jit
def total(x):
    return x.sum()


# The templates do this by themselves ...
x = np.random.default_rng(0).random(1_000_000, np.float32)
assert len({total(x) for _ in range(100)}) == 1
assert np.isclose(total(x), x.sum(dtype=np.float64), rtol=1e-6)

# ... and this is how: each thread and each lane gets a partial result of its own.
short = x[:2000]
s = at.schedule(total.workload(short))
threads, steps, lanes = s.split("k", 32, 16)
s.rfactor("out", [threads, lanes])
s.parallel(threads)
s.vectorize(lanes)
print(s)
assert np.isclose(at.compile(s)(short), short.sum(dtype=np.float64), rtol=1e-6)
