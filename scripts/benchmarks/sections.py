"""What the benchmark measures. A section takes a run and the name of a row, and returns that row as
plain data."""

import ctypes
import inspect
import os
import secrets
import subprocess
import sys
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import median

import numpy as np

import autotune as at
from benchmarks import cases, processes
from benchmarks.case import results_of
from benchmarks.contestants import Ours, race
from benchmarks.limits import limit
from benchmarks.peers import Peer
from benchmarks.programs import PROGRAMS


@dataclass
class Run:
    target: at.Target
    seed: int
    seconds: float  # of tuning for each workload; 0 for the default alone
    rounds: int
    patience: float
    peers: dict[str, Peer]
    folder: Path  # for this run's databases
    _searches: dict = field(default_factory=dict)

    def case(self, name):
        return cases.all_cases(self.seed)[name]

    def empty_database(self):
        return str(self.folder / f"{secrets.token_hex(8)}.db")

    def tune(self, case, target=None):
        """Our entrant once the case is tuned from an empty database, and the search's result."""
        ours = Ours(self.empty_database(), target=target or self.target, function=case.function)
        if not self.seconds:
            return ours, None
        try:
            workload = case.kernel.workload(*case.arguments())
        except at.UnsupportedError:
            return ours, None  # the race reports it
        if (key := (workload.digest, ours.target)) not in self._searches:
            result = at.tune(workload, seconds=self.seconds, db=ours.db, target=ours.target)
            self._searches[key] = ours.db, result
        db, result = self._searches[key]
        return replace(ours, db=db), result

    def race(self, case, entrants, peers=()):
        entrants = entrants | {name: self.peers[name] for name in peers if name in self.peers}
        timings = race(case, entrants, self.rounds, self.patience)
        return {label: asdict(timing) for label, timing in timings.items()}


def programs(run, name):
    case = run.case(name)
    tuned, result = run.tune(case)
    row, entrants = {}, {"default": Ours(run.empty_database(), target=run.target)}
    if result:
        entrants["tuned"] = tuned
        row["search"] = {
            "config": result.config,
            "trials": result.trials,
            "seconds": result.seconds,
            "failures": [f"{trial.status}: {trial.error}" for trial in result.failures],
        }
    return row | {"timings": run.race(case, entrants, case.peers)}


def operators(run, name):
    seconds, bound = limit(run.case(name), run.target)
    return programs(run, name) | {"limit": seconds, "bound": bound}


def ways(run, name):
    case, (as_numpy, as_loops) = run.case(name), cases.WAYS[name]
    entrants = {
        "at.ops": run.tune(case)[0],
        "plain NumPy": run.tune(replace(case, function=as_numpy))[0],
        "loops": run.tune(replace(case, function=as_loops))[0],
    }
    if run.seconds:
        entrants["command line"] = _tuned_by_command(run, case)
    return {"timings": run.race(case, entrants)}


def _tuned_by_command(run, case):
    words, db = [f"{case.function.__module__}:{case.function.__name__}"], run.empty_database()
    for name, value in zip(inspect.signature(case.function).parameters, case.arguments()):
        is_array = isinstance(value, np.ndarray)
        shape = is_array and f"{'x'.join(map(str, value.shape))}:{value.dtype}"
        words.append(shape or f"{name}={value}")
    options = {"db": db, "seconds": run.seconds, "target": run.target.cpu}
    _python("-m", "autotune", "tune", *words, *(f"--{k}={v}" for k, v in options.items()))
    applied = at.compile(case.kernel.workload(*case.arguments()), db=db, target=run.target)
    assert applied.origin == "tuned", applied
    return Ours(db, target=run.target)


def toggles(run, name):
    [(case, settings)] = [(c, s) for toggle, c, s in cases.TOGGLES if name == f"{toggle}: {c}"]
    case = run.case(case)
    workload = case.kernel.workload(*case.arguments())
    config = at.compile(workload, db=run.tune(case)[0].db, target=run.target).config
    off = {
        knob: value
        for end, value in settings.items()
        for knob in config
        if f".{knob}".endswith(f".{end}")
    }
    if not off:
        return {"timings": {"on": {"seconds": None, "note": "no such knob"}}}
    on = {knob: True for knob, value in off.items() if value is False}
    changes = {"on": on, "off": off}
    entrants = {k: Ours(config=config | own, target=run.target) for k, own in changes.items()}
    return {"timings": run.race(case, entrants)}


def scaling(run, name):
    usual, large = run.case(name), run.case(name).times(10)
    alone = at.Target(run.target.cpu, threads=1)
    entrants = {"usual": run.tune(usual)[0], "1 thread": run.tune(usual, alone)[0]}
    timings = run.race(usual, entrants) | run.race(large, {"ten times": run.tune(large)[0]})
    memory = []
    for case in (usual, large):
        memory.append(processes.ask("fresh", _memory, case, run.tune(case)[0]))
        processes.end("fresh")
    return {"timings": timings, "memory": memory}


def _memory(case, ours):
    """The bytes by which a first call raises the process's peak, and those of its results."""

    def status(name):
        text = Path("/proc/self/status").read_text()
        return 1024 * int(text.partition(f"{name}:")[2].split()[0])

    args = case.arguments()
    compiled = at.compile(case.kernel.workload(*args), db=ours.db, target=ours.target)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, results = status("VmRSS"), results_of(compiled(*args))
    return {"peak": status("VmHWM") - before, "results": sum(each.nbytes for each in results)}


def _call(run):
    timings = run.race(cases.add(1), {"ours": Ours(target=run.target)}, ["NumPy"])
    return {label: timing["seconds"] for label, timing in timings.items()}


def _first_call(run):
    """Of a softmax whose shape no cache has seen, in fresh processes that have each compiled one
    other kernel: `torch.compile` takes many times longer over its very first."""
    compilers, ours = ["torch.compile", "Numba"], Ours(target=run.target)
    for entrant in (ours, *map(Peer, compilers)):
        processes.end(entrant.process)
    run.race(cases.add(4096), {"ours": ours}, compilers)
    unseen = cases.softmax(*np.random.default_rng().integers(200, 1500, 2).tolist())
    timings = run.race(unseen, {"ours": ours}, compilers)
    return {label: own["seconds"] and own["preparation"] for label, own in timings.items()}


def _warm_start(run):
    """From before the imports to a result, with a database to consult if the run tunes."""
    case = run.case("softmax 1024x1024")
    ours = (
        "import numpy, autotune as at; "
        f"at.jit(at.ops.softmax, db={run.tune(case)[0].db!r}, target={run.target.cpu!r})"
        f"(numpy.ones({case.sizes}, 'float32'))"
    )
    scripts = {"ours": ours} | ({"import torch": "import torch"} if "PyTorch" in run.peers else {})
    return {label: _script_seconds(script) for label, script in scripts.items()}


def _script_seconds(script):
    timed = f"import time; start = time.time(); {script}; print(time.time() - start)"
    try:
        return median([float(_python("-c", timed)) for _ in range(4)][1:])
    except subprocess.CalledProcessError:
        return None


def _python(*words):
    """Installed packages have their bytecode, so ours may have it too."""
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command, scripts = [sys.executable, *words], Path(__file__).parents[1]
    done = subprocess.run(command, env=settings, cwd=scripts, capture_output=True, check=True)
    return done.stdout


_STARTUP = {"call from Python": _call, "first call": _first_call, "warm start": _warm_start}


def startup(run, name):
    return _STARTUP[name](run)


def rows(seed):
    """The names of each section's rows."""
    return {
        operators: [*cases.operators(seed)],
        programs: [*PROGRAMS],
        ways: [*cases.WAYS],
        startup: [*_STARTUP],
        scaling: [*cases.SCALED],
        toggles: [f"{toggle}: {case}" for toggle, case, _ in cases.TOGGLES],
    }
