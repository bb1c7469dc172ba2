"""The worst error of each math function, in ulps. Exits with 1 if any is over 4.

python3 scripts/run python scripts/accuracy.py --stride 1 exp    # every float32
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))

from tests.accuracy import FUNCTIONS, HOSTED, arity, samples, worst

CHUNK = 1 << 18


def batches(name, dtype, options):
    random = np.random.default_rng(options.seed)
    for _ in range(0, options.samples, CHUNK):
        yield samples(name, dtype, CHUNK, random)
    if dtype == "float32" and arity(name) == 1 and options.stride:
        steps = np.arange(CHUNK) * options.stride
        for start in range(0, 2**32, CHUNK * options.stride):
            yield ((start + steps).astype(np.uint32).view(dtype),)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--samples", type=int, default=4_000_000, help="random arguments")
    parser.add_argument("--stride", type=int, default=61, help="also every nth float32; 0: none")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--targets", nargs="+", default=HOSTED[:2])
    parser.add_argument("--seed", type=int, default=0)
    options, most = parser.parse_args(), 0.0
    for name in options.functions:
        for dtype in options.dtypes:
            cells = []
            for cpu in options.targets:
                error, args = max(worst(name, cpu, *each) for each in batches(name, dtype, options))
                cells.append(f"{cpu} {error:4.2f} at {', '.join(map(str, args)):28}")
                most = max(most, error)
            print(f"{name:8} {dtype}  {'  '.join(cells)}".rstrip(), flush=True)
    return int(most > 4)


if __name__ == "__main__":
    sys.exit(main())
