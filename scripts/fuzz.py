"""The long fuzz run: python scripts/fuzz.py --schedules 20000

Each failure is printed with the kind and seed that reproduce it. A crash names the case in flight.
"""

import argparse
import faulthandler
import os
import random
import sys
import tempfile
import traceback
from itertools import count
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from autotune.compiler.ir import verifier
from tests.export.harness import fuzz_in_c
from tests.fuzzing.harness import KINDS, fuzz


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=20_000, help="how many to run in all")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first")
    parser.add_argument("--kind", choices=KINDS, action="append", help="default: each in turn")
    parser.add_argument("--failures", type=int, default=10, help="stop after this many")
    parser.add_argument("--export", metavar="TARGET", help="run each from C, emulated if need be")
    options = parser.parse_args()
    faulthandler.enable()
    verifier.enabled = True
    schedules = programs = failures = 0
    for seed in count(options.seed):
        for kind in options.kind or KINDS:
            print(f"{schedules} schedules, now {kind} seed {seed}  ", end="\r", file=sys.stderr)
            programs += 1
            try:
                if options.export:
                    schedules += 1
                    fuzz_in_c(folder, kind, seed, options.export)
                else:
                    schedules += fuzz(kind, seed, schedules=8)
            except Exception:
                failures += 1
                print(f"{kind} seed {seed}:", traceback.format_exc(limit=-3), flush=True)
        if schedules >= options.schedules or failures >= options.failures:
            break
    print(
        f"seeds {options.seed} to {seed}: {programs} programs, "
        f"{schedules} schedules, {failures} failed"
    )
    return 1 if failures else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("AUTOTUNE_DB", None)
        os.environ.update(AUTOTUNE_CACHE=folder, XDG_DATA_HOME=folder)
        sys.exit(main(Path(folder)))
