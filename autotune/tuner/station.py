"""What runs on a Dask worker: the same worker processes as here, as children of it. So a candidate
that crashes is seen as it is here, where Dask would run it again on other machines."""

from __future__ import annotations

import multiprocessing
import pickle
import socket
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from tempfile import gettempdir
from typing import Any, NamedTuple

from autotune.compiler.target import Target, usable_cpus
from autotune.tuner.workers import Lost, Workers

# A run that has been silent for this long has died, and its processes are ended.
_IDLE_SECONDS = 300

_stations: dict[str, tuple[Workers, threading.Timer]] = {}


class Host(NamedTuple):
    place: tuple[str, str]  # the same for Dask workers that take turns with the same cores
    target: Target
    cpus: int
    version: str


def describe(threads: int | None) -> Host:
    place = socket.gethostname(), gettempdir()
    return Host(place, Target(threads=threads), usable_cpus(), version("autotune"))


def serve(key: str, processes: int, seconds: float, request: bytes) -> bytes:
    """Call a function of the station's workers, within `seconds` and in its turn. `processes` is
    given to open the station. Gives the result or the error, and whether the timer has survived.
    Both ways it is pickled, since Dask would look inside, and would log an error."""
    deadline = time.monotonic() + seconds
    if processes:
        # Dask's own are daemons, which may have no children. Ours end with their parent anyway.
        multiprocessing.current_process().daemon = False
        workers = Workers(processes, deadline)
    elif found := _stations.get(key):
        workers = found[0]
        found[1].cancel()
    else:
        return pickle.dumps((Lost(), False))
    _stations[key] = workers, (idle := threading.Timer(_IDLE_SECONDS, close, [key]))
    function, args = pickle.loads(request)
    workers.end_by(deadline)
    workers.timers[0].prepared_for = key
    try:
        with workers.turn(deadline):
            outcome = function(workers, *args)
    except Exception as error:
        outcome = error
    idle.daemon = True
    idle.start()
    return pickle.dumps((outcome, workers.timers[0].prepared_for == key))


def call(workers: Workers, timeout: float | None, function: Callable[..., Any], *args: Any) -> Any:
    return workers.timers[0].call(timeout, function, *args)


def map_(
    workers: Workers,
    timeout: float | None,
    function: Callable[..., Any],
    calls: list[tuple[Any, ...]],
    seconds: float,
) -> list[Any]:
    return workers.map(timeout, function, calls, time.monotonic() + seconds)


def close(key: str) -> None:
    if found := _stations.pop(key, None):
        found[1].cancel()
        found[0].close()
