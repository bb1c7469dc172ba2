"""What runs in a worker process. A candidate that crashes or hangs takes only this with it."""

from __future__ import annotations

import faulthandler
import math
import os
import resource
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from joblib.externals.loky import process_executor
from numpy.typing import NDArray

from autotune.compiler.codegen.machine import object_code
from autotune.compiler.graph.groups import Group
from autotune.compiler.runtime.build import translate
from autotune.compiler.target import Target
from autotune.search_space.knobs import Config
from autotune.search_space.space import instantiate
from autotune.tuner.bench import Bench, Candidate

_bench: Bench | None = None


def start(parent: int) -> None:
    """A worker dies with its parent, and otherwise only of a candidate."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    # A crash is reported by the parent, and leaves no stack dump or core file.
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Where psutil is installed, loky takes a large bench for a leak, and replaces the process.
    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
    threading.Thread(target=watch, daemon=True).start()


def build(group: Group, target: Target, config: Config) -> Candidate:
    schedule, knobs = instantiate(group, target, config)
    emitted = translate(schedule, target).emitted
    return Candidate(knobs.used, replace(emitted, llvm=""), object_code(emitted.llvm, target))


def prepare(group: Group, target: Target, real: Sequence[NDArray[Any]] | None) -> None:
    global _bench
    _bench = None  # the last group's arrays go before the next one's come
    _bench = Bench(group, target, real)


def measure(candidate: Candidate, best: float) -> float:
    assert _bench is not None
    return _bench.measure(candidate, best)


def race(candidates: Sequence[Candidate], seconds: float) -> list[float]:
    assert _bench is not None
    return _bench.race(candidates, seconds)
