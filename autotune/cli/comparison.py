"""Timing a workload's kernel beside its default schedule and beside NumPy, as a user calls them."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.compiled import Compiled, compile
from autotune.compiler.frontend.signature import ArrayInput
from autotune.compiler.frontend.values import leaves
from autotune.compiler.target import Target
from autotune.db.location import Location
from autotune.errors import CompilerBug
from autotune.ops import in_numpy
from autotune.search_space.knobs import Config
from autotune.tuner.races import Runner, interleaved
from autotune.tuner.ranges import Array
from autotune.workload import Workload

_SECONDS = 0.5


@dataclass(frozen=True)
class Comparison:
    workload: str
    target: str
    origin: str
    time: float
    default_time: float
    numpy_time: float
    config: Config


def compare(workload: Workload, db: Location | None, target: Target) -> Comparison:
    applied: Compiled = compile(workload, db=db, target=target)
    plain = workload.function
    if (plain.__module__ or "").startswith("autotune.ops"):
        plain = getattr(in_numpy, plain.__name__)
    _check(workload, applied, plain)
    untuned = compile(workload, config={}, target=target)
    ours = [_runner(workload, applied), _runner(workload, untuned)]
    # Apart, since each library's idle threads spin for a while and slow the other's.
    tuned, default = interleaved(ours, _SECONDS)
    (numpy_time,) = interleaved([_runner(workload, plain)], _SECONDS)
    return Comparison(
        str(workload), str(target), applied.origin, tuned, default, numpy_time, applied.config
    )


def _runner(workload: Workload, function: Callable[..., Any]) -> Runner:
    guards = workload.traced.signature.guards
    writes = any(isinstance(guard, ArrayInput) and guard.is_written for guard in guards)

    def run(times: int) -> float:
        call = workload.args, workload.kwargs
        args, kwargs = deepcopy(call) if writes else call
        times, start = 1 if writes else times, time.perf_counter()
        for _ in range(times):
            function(*args, **kwargs)
        return (time.perf_counter() - start) / times

    return run


def _check(workload: Workload, kernel: Compiled, plain: Callable[..., Any]) -> None:
    def outcome(function: Callable[..., Any]) -> list[Any]:
        args, kwargs = deepcopy((workload.args, workload.kwargs))
        return [np.asarray(leaf) for leaf in leaves((function(*args, **kwargs), args, kwargs))]

    with np.errstate(all="ignore"):
        for ours, theirs in zip(outcome(kernel), outcome(plain), strict=True):
            if ours.shape != theirs.shape or not _is_close(ours, theirs):
                raise CompilerBug(f"the kernel for {workload} does not give what NumPy gives")


def _is_close(ours: Array, theirs: Array) -> bool:
    if theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    error = np.sqrt(np.finfo(theirs.dtype).eps)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, error, error * size, equal_nan=True)
