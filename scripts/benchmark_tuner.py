"""Measure the tuner itself, each run from an empty database. Prints Markdown.

python scripts/benchmark_tuner.py strategies search transfer cost trust
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import optuna
import psutil
from benchmarks import processes
from benchmarks.cases import all_cases
from benchmarks.contestants import Ours, race
from benchmarks.peers import Peer, settings

import autotune as at
from autotune.tuner.races import interleaved
from autotune.tuner.sampler import Guided

OPERATORS = ["matmul 512", "conv 3x3 bias relu", "uint8 pool", "softmax 1024x1024"]
# Where the default is furthest from the best, so that searches can differ.
ROUGH = ["uint8 pool", "max pool", "block-masked matmul"]
STRATEGIES = {
    "random": lambda space, seed: optuna.samplers.RandomSampler(seed),
    "TPE": lambda space, seed: optuna.samplers.TPESampler(seed=seed),
    "neighbours": partial(Guided, ranks=False, descends=False),
    "+ model": partial(Guided, descends=False),
    "+ descent": Guided,
}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def us(seconds):
    return f"{seconds * 1e6:.{1 if seconds < 1e-4 else 0}f}"


def workload_of(name):
    case = all_cases(0)[name]
    return case.kernel.workload(*case.arguments())


def tuned(workload, **budget):
    Path(os.environ["AUTOTUNE_DB"]).unlink(missing_ok=True)
    result = at.tune(workload, **budget)
    assert not result.failures, result.failures
    return result


def timed(workload, configs):
    """Seconds a call from Python under each config, timed in turns."""

    def run(kernel, times):
        start = time.perf_counter()
        for _ in range(times):
            kernel(*workload.args, **workload.kwargs)
        return (time.perf_counter() - start) / times

    kernels = [at.compile(workload, config=config) for config in configs]
    return interleaved([partial(run, kernel) for kernel in kernels], 0.25 * len(kernels))


def raced(name, **peers):
    """What the database now holds, applied in a new process."""
    processes.end(Ours.process)
    return race(all_cases(0)[name], {"tuned": Ours(os.environ["AUTOTUNE_DB"]), **peers})


def strategies(options):
    """The winners' times over the fastest of them all: the geometric mean, and the worst seed."""
    heading("Workload", "Default", *STRATEGIES)
    means = []
    for name in options.cases or ROUGH:
        workload, seeds = workload_of(name), range(options.seeds)
        runs = [(strategy, seed) for seed in seeds for strategy in STRATEGIES.values()]
        results = [
            tuned(workload, seconds=options.seconds / 2, strategy=s, seed=n) for s, n in runs
        ]
        default, *times = timed(workload, [{}, *(result.config for result in results)])
        ratios = np.reshape(times, (len(seeds), -1)).T / min(times)
        means.append([default / min(times), *map(geometric_mean, ratios)])
        cells = [f"{geometric_mean(own):.2f} ({max(own):.2f})" for own in ratios]
        row(name, f"{means[-1][0]:.2f}", *cells)
    row("All", *(f"{geometric_mean(column):.3f}" for column in zip(*means)))


def search(options):
    """A short search beside a long one, and the memory of the tuner and its workers in that."""
    heading("Workload", "Default", "Long (trials)", "Short, each seed", "Trials a second", "MB")
    for name in options.cases or OPERATORS:
        workload, memory = workload_of(name), {}

        def watch(result):
            if result.trials % (options.trials // 4) == 0:
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                memory[result.trials] = sum(each.memory_info().rss for each in family) >> 20

        long = tuned(workload, trials=options.trials, seed=99, progress=watch)
        shorts = [tuned(workload, seconds=options.seconds, seed=n) for n in range(options.seeds)]
        default, best, *times = timed(workload, [{}, *(r.config for r in [long, *shorts])])
        row(
            name,
            us(default),
            f"{us(best)} ({long.trials})",
            ", ".join(f"{each / best:.2f}x" for each in times),
            f"{sum(r.trials for r in shorts) / sum(r.seconds for r in shorts):.1f}",
            ", ".join(map(str, memory.values())),
        )


def transfer(options):
    """Shapes drawn within a factor of two of a tuned one, along each axis that may change."""
    draw = np.random.default_rng(options.seed)
    heading("Tuned", "Untuned", "Default", "Transferred", "Tuned itself", "Of default", "Of tuned")
    for name in options.cases or [*OPERATORS, "max pool"]:
        source = workload_of(name)
        tuned(source, seconds=options.seconds)
        sizes = {n for arg in source.args for n in np.shape(arg) if n > 8}
        others = []
        for _ in range(2):
            scaled = {size: round(size * 2 ** draw.uniform(-1, 1)) for size in sizes}
            args = [
                np.resize(arg, [scaled.get(n, n) for n in arg.shape])
                if hasattr(arg, "shape")
                else arg
                for arg in source.args
            ]
            others.append(workload := all_cases(0)[name].kernel.workload(*args))
        for workload, near in [(each, at.compile(each)) for each in others]:
            own = tuned(workload, seconds=options.seconds)
            default, moved, best = timed(workload, [{}, near.config, own.config])
            times = us(default), f"{us(moved)} ({near.origin})", us(best)
            row(name, workload, *times, f"{moved / default:.2f}x", f"{moved / best:.2f}x")


def trust(options):
    """How long a search takes, and its stored time beside that of a call in a fresh process."""
    heading("Workload", "Budget, s", "Took, s", "Stored", "In a new process")
    for name in options.cases or OPERATORS:
        for seconds in (1, options.seconds / 2):
            start, result = time.monotonic(), tuned(workload_of(name), seconds=seconds)
            took, (fresh,) = time.monotonic() - start, raced(name).values()
            row(name, seconds, f"{took:.2f}", us(result.time), us(fresh.seconds))


def cost(options):
    """Ours is given a twentieth of the time that TVM takes over 64 trials, its start-up aside."""
    heading("Workload", "TVM's tuning, s", "Ours, s", "TVM", "Ours", "Ratio")
    os.environ.update(settings(at.Target()))
    race(all_cases(0)["matmul 512"], {"warming": Peer("TVM", trials=2)}, rounds=1)
    for name in options.cases or OPERATORS:
        with tempfile.TemporaryDirectory() as folder:
            tvm = Peer("TVM", kept=folder)
            theirs = race(all_cases(0)[name], {"TVM": tvm}, rounds=1)["TVM"].preparation
            start = time.monotonic()
            tuned(workload_of(name), seconds=theirs / 20 - 0.2)
            took, (ours, peer) = time.monotonic() - start, raced(name, TVM=tvm).values()
        times = us(peer.seconds), us(ours.seconds), f"{peer.seconds / ours.seconds:.2f}x"
        row(name, f"{theirs:.0f}", f"{took:.1f}", *times)


SECTIONS = {each.__name__: each for each in (strategies, search, transfer, trust, cost)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--case", dest="cases", action="append", help="in place of the usual ones")
    parser.add_argument("--seconds", type=float, default=10, help="of a short search")
    parser.add_argument("--trials", type=int, default=2000, help="of a long search")
    parser.add_argument("--seeds", type=int, default=3, help="short searches of each kind")
    parser.add_argument(
        "--seed", type=int, default=np.random.randint(10**6), help="of drawn shapes"
    )
    options = parser.parse_args()
    print(f"{at.Target()}; seed {options.seed}; microseconds a call")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AUTOTUNE_DB"] = os.path.join(folder, "autotune.db")
        for section in options.sections:
            SECTIONS[section](options)
