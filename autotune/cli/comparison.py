"""Timing a workload's kernel beside its default schedule and beside NumPy, as a user calls them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.compiled import Compiled, compile
from autotune.compiler.frontend.signature import ArrayInput
from autotune.compiler.frontend.values import leaves
from autotune.compiler.ir.demand import demand_of
from autotune.compiler.runtime.build import require_host
from autotune.compiler.target import Target
from autotune.db.location import Location
from autotune.errors import CompilerBug
from autotune.ops import in_numpy
from autotune.search_space.knobs import Config, key_of
from autotune.tuner.profiles import profile_of
from autotune.tuner.races import Runner, interleaved
from autotune.tuner.ranges import Array
from autotune.workload import Workload

_SECONDS = 0.5


@dataclass(frozen=True)
class Comparison:
    """Where no config is given, `origin` and `time` are those of the applied one."""

    workload: str
    target: str
    origin: str
    time: float
    applied_origin: str
    applied_time: float
    default_time: float
    numpy_time: float
    limit_time: float  # the longer of the arithmetic at the peak, and a pass over the bytes
    operations: int  # 0 if data decides
    bytes: int
    gflops: float | None
    gb_per_second: float
    config: Config


def compare(
    workload: Workload, config: Config | None, db: Location | None, target: Target
) -> Comparison:
    require_host(target)
    plain = workload.function
    if (plain.__module__ or "").startswith("autotune.ops"):
        plain = getattr(in_numpy, plain.__name__)
    applied = compile(workload, db=db, target=target)
    given = applied if config is None else compile(workload, config=config, target=target)
    kernels = given, applied, compile(workload, config={}, target=target)
    # One config has one time, under whatever name it appears.
    distinct = {key_of(kernel.config): kernel for kernel in kernels}
    _check(workload, distinct.values(), plain)
    ours = interleaved([_runner(workload, kernel) for kernel in distinct.values()], _SECONDS)
    seconds, applied_time, default_time = (
        ours[[*distinct].index(key_of(k.config))] for k in kernels
    )
    demand = demand_of(workload.partition.driver)
    nbytes, limit = demand.read + demand.written, profile_of(demand, "", target).limit
    # Apart and last, since each library's idle threads spin for a while and slow the other's.
    (numpy_time,) = interleaved([_runner(workload, plain)], _SECONDS)
    return Comparison(
        workload=str(workload),
        target=str(target),
        origin=given.origin,
        time=seconds,
        applied_origin=applied.origin,
        applied_time=applied_time,
        default_time=default_time,
        numpy_time=numpy_time,
        limit_time=limit,
        operations=demand.operations,
        bytes=nbytes,
        gflops=demand.operations / seconds / 1e9 or None,
        gb_per_second=nbytes / seconds / 1e9,
        config=given.config,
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


def _check(workload: Workload, kernels: Iterable[Compiled], plain: Callable[..., Any]) -> None:
    def outcome(function: Callable[..., Any]) -> list[Any]:
        args, kwargs = deepcopy((workload.args, workload.kwargs))
        return [np.asarray(leaf) for leaf in leaves((function(*args, **kwargs), args, kwargs))]

    with np.errstate(all="ignore"):
        expected = outcome(plain)
        for ours, theirs in (p for k in kernels for p in zip(outcome(k), expected, strict=True)):
            if ours.shape != theirs.shape or not _is_close(ours, theirs):
                raise CompilerBug(f"the kernel for {workload} does not give what NumPy gives")


def _is_close(ours: Array, theirs: Array) -> bool:
    if theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    error = np.sqrt(np.finfo(theirs.dtype).eps)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    return np.allclose(ours, theirs, error, error * size, equal_nan=True)
