"""The front end's entrance: one call of a function, as a graph and the signature it assumes."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from autotune.compiler.frontend.aliasing import guard_writes
from autotune.compiler.frontend.calls import call, enter
from autotune.compiler.frontend.extents import Length, Varies
from autotune.compiler.frontend.inputs import Decisions, Restart
from autotune.compiler.frontend.results import Results
from autotune.compiler.frontend.signature import Argument, ArrayInput, Constant, Same, Signature
from autotune.compiler.frontend.trace import Trace, symbols
from autotune.compiler.graph.nodes import Graph, stages
from autotune.compiler.ir.types import Buffer
from autotune.errors import UnsupportedError

_KEEP_WHOLE = "; reduce it, assign it to part of a whole array, or use np.where"


@dataclass(frozen=True)
class Traced:
    graph: Graph
    signature: Signature
    samples: dict[Buffer, NDArray[Any]]  # the caller's own arrays, for each parameter that has one


def trace_call(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Traced:
    decisions = Decisions()
    while True:
        trace = Trace(decisions, call)
        try:
            with _settling_extents(trace):
                return _attempt(trace, function, args, kwargs)
        except Restart:
            continue
        except RecursionError:
            raise UnsupportedError(
                f"the function nests too deeply to compile ({trace.line})"
            ) from None
        except Exception as error:
            raise _located(error, trace.line) from None


@contextmanager
def _settling_extents(trace: Trace) -> Iterator[None]:
    """Where an extent that varies will not do, start again with a plainer one."""
    try:
        yield
    except Varies as varies:
        extent = varies.extent
        if not isinstance(extent, Length):
            trace.decisions.packed.add(extent.line)
        elif extent.line and not trace.can_meet(symbols(extent.expr)):
            trace.decisions.whole.add(extent.line)
        else:
            trace.demand(symbols(extent.expr), "the shape of this array", _KEEP_WHOLE)
        raise Restart from None


def _attempt(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Traced:
    inputs, body = trace.inputs, trace.cursor.region
    # In the order of the parameters, so that how a call is spelled makes no difference.
    names = list(inspect.signature(function, follow_wrapped=False).parameters)
    given = [*(names + ["arg"] * len(args))[: len(args)], *kwargs]
    values = [*args, *kwargs.values()]
    for at in sorted(range(len(values)), key=lambda at: [*names, given[at]].index(given[at])):
        values[at] = inputs.admit(values[at], Argument(at), given[at])
    positional, keywords = tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :]))
    if isinstance(function, FunctionType) and not (function.__module__ or "").startswith("numpy"):
        outcome = enter(trace, function, positional, keywords)
    else:
        callee = inputs.admit(function, Constant(function), "function")
        outcome = call(trace, callee, positional, keywords)
    results = Results(trace, outcome)

    written = frozenset(stage.buffer for stage in stages(body))
    guards, disjoint = guard_writes(inputs, written)
    samples = {}
    for guard in guards:
        if not isinstance(guard, Same):
            samples[guard.buffer] = _whole(inputs.samples[guard.source], guard)
        if isinstance(guard, ArrayInput) and guard.is_written and guard.source in inputs.originals:
            results.write_back(guard.source, inputs.originals[guard.source])
    read_only = tuple(buffer for buffer in samples if buffer not in written)
    outputs = (*(buffer for buffer in samples if buffer in written), *results.buffers)
    graph = Graph(read_only, outputs, body, frozenset(trace.named))
    signature = Signature(
        positional=len(args),
        keywords=tuple(kwargs),
        guards=tuple(guards),
        disjoint=tuple(disjoint),
        params=graph.params,
        results=tuple(results.buffers),
        viewed=tuple(results.viewed),
        finish=results.finish(),
    )
    for message in trace.warnings:
        warnings.warn(message, RuntimeWarning, stacklevel=5)
    return Traced(graph, signature, samples)


def _whole(array: NDArray[Any], guard: Any) -> NDArray[Any]:
    """All of the buffer that an argument lies in."""
    if not isinstance(guard, ArrayInput) or guard.buffer is guard.layout:
        return array
    start = as_strided(array, (2,), (-guard.offset * array.itemsize,))[1:]
    return as_strided(start, guard.buffer.shape, [n * array.itemsize for n in guard.buffer.strides])


def _located(error: Exception, line: str) -> Exception:
    """The same error, naming the user's line."""
    if isinstance(error, np.exceptions.AxisError):
        return np.exceptions.AxisError(f"{error} ({line})" if line else str(error))
    if isinstance(error, TypeError) and type(error).__module__.startswith("numpy"):
        error = TypeError(str(error))
    if line and len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{error.args[0]} ({line})",)
    return error
