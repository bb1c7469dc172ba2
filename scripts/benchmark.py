"""Tune each workload from an empty database, and time it beside its peers. Prints Markdown.

python scripts/benchmark.py --seconds 10 matmul pool
"""

import argparse
import os
import random
import tempfile

# These hold OpenBLAS to an older CPU's kernels, and are read when NumPy is first imported.
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(setting, None)

from benchmarks.cases import TOGGLES, all_cases  # noqa: E402
from benchmarks.contestants import race  # noqa: E402
from benchmarks.peak import multiply_adds_per_second  # noqa: E402

import autotune as at  # noqa: E402


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def microseconds(seconds):
    return f"{seconds * 1e6:.{1 if seconds < 1e-4 else 0}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--seconds", type=float, default=20, help="of tuning for each case")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of drawn shapes")
    parser.add_argument("--without", action="append", default=[], help="a peer to leave out")
    options = parser.parse_args()
    target = at.Target()
    for library in ("OPENBLAS", "OMP", "MKL", "NUMBA", "TVM"):
        os.environ[f"{library}_NUM_THREADS"] = str(target.threads)
    peak = multiply_adds_per_second(target)
    print(f"{target}; peak {2 * peak / 1e9:.0f} GFLOPS; seed {options.seed}; microseconds a call")

    heading("Workload", "Default", "Tuned", "Peers (times slower)", "Of peak", "Trials a second")
    configs = {}
    for name, case in all_cases(options.seed).items():
        if options.words and not any(word in name for word in options.words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.environ["AUTOTUNE_DB"] = os.path.join(folder, "autotune.db")
            result = at.tune(case.kernel.workload(*case.arguments()), seconds=options.seconds)
            peers = [peer for peer in case.peers if peer not in options.without]
            entrants = {"default": {}, "tuned": None, **dict.fromkeys(peers)}
            times = race(options.seed, name, entrants, options.rounds)
        assert not result.failures, result.failures
        configs[name], tuned = result.config, times["tuned"]
        against = [
            f"{peer} {microseconds(times[peer])} ({times[peer] / tuned:.2f}x)"
            if peer in times
            else f"{peer} absent"
            for peer in peers
        ]
        share = f"{case.multiply_adds / peak / tuned:.0%}" if case.multiply_adds else ""
        rate = f"{result.trials / result.seconds:.1f}"
        row(
            name,
            microseconds(times["default"]),
            microseconds(tuned),
            ", ".join(against),
            share,
            rate,
        )

    heading("Toggle", "Workload", "On", "Off", "Worth")
    for toggle, name, settings in TOGGLES:
        if name in configs:
            off = {k: v for end, v in settings.items() for k in configs[name] if k.endswith(end)}
            on = {knob: True for knob, value in off.items() if value is False}
            entrants = {"on": configs[name] | on, "off": configs[name] | off}
            times = race(options.seed, name, entrants, options.rounds)
            row(
                toggle,
                name,
                *map(microseconds, times.values()),
                f"{times['off'] / times['on']:.2f}x",
            )


if __name__ == "__main__":
    main()
