"""Nanoseconds an element for each math function beside NumPy's, on one thread and in the cache."""

import sys
import timeit
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

import autotune as at
from tests.accuracy import FUNCTIONS, arity, kernel

COUNT, CALLS = 16384, 20
DOMAINS = {
    **dict.fromkeys(["arcsin", "arccos", "arctanh"], (-1, 1)),
    **dict.fromkeys(["log", "log2", "log10", "log1p", "power", "arccosh"], (1, 9)),
}


def nanoseconds(function, args):
    best = min(timeit.repeat(lambda: function(*args), number=CALLS, repeat=12))
    return f"{best / CALLS / COUNT * 1e9:5.2f}"


def main():
    random = np.random.default_rng(0)
    for name, function in FUNCTIONS.items():
        cells, ours = [], kernel(name, at.Target(threads=1))
        for dtype in ("float32", "float64"):
            args = list(
                random.uniform(*DOMAINS.get(name, (-4, 4)), (arity(name), COUNT)).astype(dtype)
            )
            theirs = nanoseconds(function, args) if hasattr(np, name) else "    -"
            cells.append(f"{dtype} {nanoseconds(ours, args)}, NumPy {theirs}")
        print(f"{name:8} {'   '.join(cells)}")


if __name__ == "__main__":
    main()
