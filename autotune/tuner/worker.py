"""What runs in a worker process. A candidate that crashes or hangs takes only this with it."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
    """Ctrl-C is the parent's to handle; and if the parent dies, so does the worker."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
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
