"""An intrinsic of one's own: a portable meaning, an instruction where there is one, `tensorize`."""

import numpy as np

import autotune as at


@at.intrinsic(total="int32", a="uint8[4]", b="int8[4]")
def dot4(total, a, b):
    return total + at.sum(4, lambda k: np.int32(a[k]) * np.int32(b[k]))


dot4.instruction("llvm.x86.avx512.vpdpbusd.512", lanes=16, features="avx512vnni")

random = np.random.default_rng(0)
a, b = random.integers(0, 256, (8, 64), np.uint8), random.integers(-128, 128, (64, 32), np.int8)
s = at.schedule(at.ops.matmul.workload(a, b, out_dtype="int32"))
columns, lanes = s.split("j", 16)
steps, terms = s.split("k", 4)
s.reorder(columns, steps, lanes, terms)
s.vectorize(lanes)
s.cache_write("out", columns)
s.tensorize(terms, dot4)
print(s)

assert "vpdpbusd" in at.compile(s, target="cascadelake").source("asm")
assert np.array_equal(at.compile(s)(a, b, out_dtype="int32"), a.astype(np.int32) @ b)
