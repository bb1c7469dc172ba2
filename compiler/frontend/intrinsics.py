"""Defining an intrinsic in Python: its meaning, and how each target may compute it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from autotune.compiler.frontend.library.elementwise import as_array, combine, element, operand
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.tracing import trace_call
from autotune.compiler.frontend.values import Primitive, scalar
from autotune.compiler.graph.optimize import optimize
from autotune.compiler.ir.build import apply
from autotune.compiler.ir.expr import Expr, Invoke, Load, as_index
from autotune.compiler.ir.intrinsic import Expansion, Instruction, Intrinsic, Pattern
from autotune.compiler.ir.rewrite import redirection, renaming, substitution
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.types import Buffer, dense, dtype_of
from autotune.errors import UnsupportedError

MAX_TERMS = 64


class IntrinsicFunction(Primitive):
    """What `@intrinsic` makes. It can be called in a kernel, or given to `Schedule.tensorize`."""

    def __init__(
        self, definition: Callable[..., Any], types: dict[str, str], is_portable: bool
    ) -> None:
        if list(types) != list(inspect.signature(definition).parameters):
            raise TypeError(f"give the type of each parameter of {definition.__name__}, in order")
        self._definition, self._is_portable = definition, is_portable
        self._params = tuple(_parameter(name, spelling) for name, spelling in types.items())
        self._expansions: list[tuple[frozenset[str], Callable[..., Any] | Instruction]] = []

    def __call__(self, *args: Any) -> Any:
        return self._definition(*args)

    def instruction(self, name: str, *, lanes: int, features: str = "") -> None:
        """Expand to the LLVM intrinsic `name`, in vector loops of `lanes`, where the target has
        all the space-separated `features`."""
        if not re.fullmatch(r"llvm\.[\w.]+", name):
            raise ValueError(f"{name!r} is not the name of an LLVM intrinsic")
        self._add(features, Instruction(name, lanes))

    def expansion(self, features: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
        """Decorates another function of the same parameters, to expand to on such targets."""
        return lambda function: self._add(features, function) or function

    def _add(self, features: str, form: Callable[..., Any] | Instruction) -> Any:
        self._expansions.append((frozenset(features.split()), form))
        self.__dict__.pop("intrinsic", None)

    @cached_property
    def intrinsic(self) -> Intrinsic:
        definition, pattern = _meaning(self._definition, self._params)
        expansions = [
            Expansion(
                features, form if isinstance(form, Instruction) else _meaning(form, self._params)[0]
            )
            for features, form in self._expansions
        ]
        name = self._definition.__name__
        return Intrinsic(
            name, self._params, definition, tuple(expansions), self._is_portable, pattern
        )

    def stage(self, trace: Trace, *args: Any) -> Any:
        if len(args) != len(self._params):
            raise TypeError(f"{self.intrinsic.name}() takes {len(self._params)} arguments")
        if not any(param.shape for param in self._params):
            dtypes = [param.dtype for param in self._params]
            operands = [operand(trace, arg) for arg in args]
            return combine(
                trace,
                self.intrinsic.name,
                lambda *each: Invoke(self.intrinsic, each),
                operands,
                dtypes,
            )
        elements: list[Expr] = []
        for param, arg in zip(self._params, args):
            if (array := as_array(trace, arg)).shape != param.shape:
                raise ValueError(f"{param.name} must have shape {param.shape}, not {array.shape}")
            elements += [
                element(trace, array, [as_index(n)], param.dtype) for n in range(param.size)
            ]
        return scalar(trace.snapshot(Invoke(self.intrinsic, tuple(elements))))


def intrinsic(
    *, portable: bool = True, **types: str
) -> Callable[[Callable[..., Any]], IntrinsicFunction]:
    """Make a function an intrinsic. Each keyword gives a parameter's type, as "int32" or as
    "uint8[4]". Unless `portable`, a target that no expansion fits is an error.

    To replace a reduction, take the running value first: `return acc + at.sum(4, ...)`.
    """
    return lambda definition: IntrinsicFunction(definition, types, portable)


def _parameter(name: str, spelling: str) -> Buffer:
    found = re.fullmatch(r"(\w+)(?:\[(\d+)\])?", spelling)
    if not found or int(found[2] or 1) not in [2**n for n in range(7)]:
        raise ValueError(f'{name} must be like "int32" or "uint8[4]", with a power of two up to 64')
    return dense(name, [int(found[2])] if found[2] else [], dtype_of(found[1]))


def _meaning(function: Callable[..., Any], params: Sequence[Buffer]) -> tuple[Expr, Pattern | None]:
    """The function as one expression; and its loop, if it reduces onto its first parameter."""
    samples = tuple(np.zeros(param.shape, param.dtype.numpy) for param in params)
    graph = optimize(trace_call(function, samples, {}).graph)
    stages = [node.rewritten(renaming(dict(zip(graph.inputs, params)))) for node in graph.body]
    simple = [
        s
        for s in stages
        if isinstance(s, Stage) and not s.axes and len(s.over) < 2 and s.points <= MAX_TERMS
    ]
    if (
        not simple
        or len(simple) < len(stages)
        or len(graph.inputs) != len(params)
        or len(graph.outputs) != 1
    ):
        raise UnsupportedError(
            f"the intrinsic {function.__name__} must compute one number from its parameters alone, "
            f"with reductions of at most {MAX_TERMS} terms"
        )
    *earlier, last = simple
    value = _spelled_out(last)
    for stage in reversed(earlier):
        value = redirection(stage.buffer, lambda _: _spelled_out(stage))(value)
    match earlier:
        case [Stage(target, _, term, str(reducer), ((var, extent),))]:
            start = Load(params[0], ())
            if not params[0].shape and last.body is apply(reducer, start, target):
                return value, Pattern(reducer, var, extent, term)
    return value, None


def _spelled_out(stage: Stage) -> Expr:
    if not stage.reducer:
        return stage.body
    [(var, extent)] = stage.over
    terms = [substitution({var: as_index(n)})(stage.body) for n in range(extent)]
    return reduce(lambda a, b: apply(stage.reducer or "", a, b), terms)
