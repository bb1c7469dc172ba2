"""What runs in a worker process. A candidate that crashes or hangs takes only this with it."""

from __future__ import annotations

import faulthandler
import math
import os
import resource
import threading
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path

from joblib.externals.loky import process_executor

from autotune.compiler.graph.groups import Group
from autotune.compiler.runtime.build import translate
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.tuner.bench import Bench
from autotune.tuner.races import Readings
from autotune.tuner.ranges import Array
from autotune.tuner.rig import Binary

_benches: list[Bench] = []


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
    # If memory runs out, Linux is to end a worker rather than the user's own process.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=watch, daemon=True).start()


def build(schedule: Schedule, target: Target, known: Container[str] = ()) -> Binary | None:
    """None if its LLVM IR has one of the `known` symbols."""
    emitted = translate(schedule, target).emitted
    return None if emitted.symbol in known else Binary.of(emitted, target)


def prepare(group: Group, target: Target, real: Sequence[Array] | None) -> None:
    _benches.clear()  # the last group's arrays go before the next one's come
    _benches.append(Bench(group, target, real))


def glance(binary: Binary) -> float:
    return _benches[0].glance(binary)


def find_example() -> None:
    _benches[0].example  # noqa: B018


def measure(binary: Binary, best: float) -> float:
    return _benches[0].measure(binary, best)


def race(binaries: Sequence[Binary], seconds: float) -> list[Readings]:
    return _benches[0].race(binaries, seconds)
