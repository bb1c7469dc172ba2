"""Each contestant runs in a process of its own, since idle thread pools spin."""

import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from statistics import median

import numpy as np

import autotune as at
from benchmarks.cases import all_cases

_call = None


def _load(seed, name, who, config):
    """Returns the result of one call; None if the library is not installed."""
    global _call
    case = all_cases(seed)[name]
    args = case.arguments()
    if who in case.peers:
        try:
            _call = case.peers[who](*args) if case.peers[who] else partial(case.in_numpy, *args)
        except ImportError:
            return None
    else:
        kernel = (
            case.kernel
            if config is None
            else at.compile(case.kernel.workload(*args), config=config)
        )
        _call = partial(kernel, *args)
    result = _call()
    return result if isinstance(result, np.ndarray | np.generic) else result.numpy()


def _time(seconds):
    """The median call, after a third of the time has warmed everything up."""
    readings, end = [], time.perf_counter() + seconds
    while len(readings) < 6 or time.perf_counter() < end:
        start = time.perf_counter()
        _call()
        readings.append(time.perf_counter() - start)
    return median(readings[len(readings) // 3 :])


def race(seed, name, entrants, rounds):
    """The median seconds a call of each entrant that is installed. An entrant is a peer's name
    with None; or ours, with a config, or with None for whatever the kernel itself applies."""
    case = all_cases(seed)[name]
    expected = case.in_numpy(*case.arguments())
    tolerance = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    pools = {who: ProcessPoolExecutor(1, get_context("spawn")) for who in entrants}
    try:
        readings = {}
        for who, config in entrants.items():
            if (result := pools[who].submit(_load, seed, name, who, config).result()) is not None:
                np.testing.assert_allclose(
                    result, expected, 0, tolerance, err_msg=f"{who} on {name}"
                )
                readings[who] = []
        for _ in range(rounds):
            for who, own in readings.items():
                time.sleep(0.2)  # until the last one's threads have gone to sleep
                own.append(pools[who].submit(_time, 0.1).result())
    finally:
        for pool in pools.values():
            pool.shutdown()
    return {who: median(own) for who, own in readings.items()}
