"""Tune each workload from an empty database, and time it beside its peers. Prints Markdown.

python scripts/benchmark.py --save results.json                  everything
python scripts/benchmark.py --save results.json --operators pool measure these rows again
python scripts/benchmark.py --show results.json --chart speed.svg
"""

import argparse
import json
import os
import random
import sys
import tempfile
import traceback
import warnings
from importlib.metadata import distributions
from pathlib import Path

if __name__ == "__main__":
    # These would hold OpenBLAS to an older CPU's kernels.
    for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(setting, None)
    # This process only computes references: no threads of its BLAS may spin while others are timed.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks import cases, limits, peers, sections, tables

import autotune as at

_PACKAGES = ("numpy", "scipy", "torch", "onnxruntime", "numba", "apache-tvm", "halide")
_OPERATIONS = ("float32", "float64", "uint8", "exp", "erf", "divide")


def parse():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add(
        "words",
        nargs="*",
        help="only the rows whose names hold one of these; end one with $ to "
        "match the end of a name",
    )
    for section in sections.rows(0):
        name = section.__name__
        add(f"--{name}", dest="sections", action="append_const", const=section, help="a section")
    add("--quick", action="store_true", help="a few rows, short searches, and no TVM")
    add("--seconds", type=float, default=10, help="of tuning for each; 0 for the default alone")
    add("--rounds", type=int, default=5)
    add("--seed", type=int, default=random.randrange(10**6), help="of the drawn shapes")
    add("--target", choices=["host", "avx2"], default="host", help="for us and the peers")
    add("--without", action="append", default=[], choices=peers.NAMES, help="a peer to leave out")
    add("--patience", type=float, default=120, help="seconds that a peer may take to compile")
    add("--tvm-trials", type=int, default=64)
    add("--tvm-folder", help="keep TVM's searches here, and use those that it holds")
    add("--save", type=Path, help="a JSON file; its other rows and its seed are kept")
    add("--show", type=Path, help="measure nothing, and print this file")
    add("--chart", type=Path, help="draw the results, as SVG")
    if parser.parse_intermixed_args().quick:
        parser.set_defaults(seconds=3, rounds=3, without=["TVM"])
    options = parser.parse_intermixed_args()
    options.target = at.Target(options.target)
    options.earlier = {}
    if options.save and options.save.exists():
        options.earlier = json.loads(options.save.read_text())
        options.seed = options.earlier["seed"]
        if options.earlier["target"] != str(options.target):
            parser.error(f"{options.save} holds results for {options.earlier['target']}")
    if not chosen(options):
        parser.error(f"no row is named by {', '.join(options.words) or 'these options'}")
    return options


def chosen(options):
    usual = [sections.operators, sections.programs] if options.quick else sections.rows(0)
    return [
        (section, name)
        for section, names in sections.rows(options.seed).items()
        if section in (options.sections or usual)
        for name in names
        if any(word in f"{name}$" for word in options.words)
        or (not options.words and (name in cases.QUICK or not options.quick))
    ]


def measure(options, folder):
    target = options.target
    os.environ.update(peers.settings(target), AUTOTUNE_DB=str(folder / "none.db"))
    warnings.filterwarnings("ignore", "there is no database")
    rivals = {
        name: peers.Peer(name, target, options.tvm_trials, options.tvm_folder)
        for name in peers.NAMES
        if name not in options.without
    }
    budget = options.seconds, options.rounds, options.patience
    run = sections.Run(target, options.seed, *budget, rivals, folder)
    about = {
        "target": str(target),
        "seed": options.seed,
        "versions": {each.name: each.version for each in distributions() if each.name in _PACKAGES},
        "throughput": {kind: limits.throughput(kind, target) for kind in _OPERATIONS},
    }
    fresh, saved, broken = {}, options.earlier.get("sections", {}), []
    for section, name in chosen(options):
        try:
            row = section(run, name)
        except Exception:  # one row must not cost a long run the rest
            traceback.print_exc()
            broken.append(name)
            continue
        carry_over(saved.get(section.__name__, {}).get(name, {}), row, options.without)
        for each in (fresh, saved):
            each.setdefault(section.__name__, {})[name] = row
        print(tables.progress(section.__name__, name, row), file=sys.stderr)
        if options.save:
            options.save.write_text(json.dumps(about | {"sections": saved}, indent=1))
    return about | {"sections": fresh, "broken": broken}


def carry_over(earlier, row, left_out):
    """A peer that this run leaves out keeps its saved time, and says so."""
    mark = "timed in an earlier run"
    for peer, timing in earlier.get("timings", {}).items():
        if peer in left_out:
            note = timing["note"].removesuffix(mark).removesuffix("; ")
            row["timings"][peer] = timing | {"note": f"{note}; {mark}" if note else mark}


def main():
    options = parse()
    if options.show:
        results = json.loads(options.show.read_text())
    else:
        with tempfile.TemporaryDirectory() as folder:
            results = measure(options, Path(folder))
    print(tables.report(results))
    if options.chart:
        from benchmarks.chart import draw  # only this needs matplotlib

        draw(json.loads(options.save.read_text()) if options.save else results, options.chart)
    if broken := results.get("broken"):
        sys.exit(f"could not be measured: {', '.join(broken)}")


if __name__ == "__main__":
    main()
