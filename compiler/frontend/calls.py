"""Calls: the library's functions are looked up by identity, and the user's are entered."""

from __future__ import annotations

import ast
import inspect
from functools import lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from autotune.compiler.frontend.bytecode import interpret
from autotune.compiler.frontend.expressions import evaluate
from autotune.compiler.frontend.frame import Construct, Frame
from autotune.compiler.frontend.library.attributes import attribute, is_foreign
from autotune.compiler.frontend.library.elementwise import delivered
from autotune.compiler.frontend.library.table import call_static, implementation, vectorize
from autotune.compiler.frontend.merging import join_results
from autotune.compiler.frontend.statements import run_block
from autotune.compiler.frontend.syntax import NO_SYNTAX, syntax_of
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import (
    Captured,
    Closure,
    Partial,
    Primitive,
    Staged,
    Traceable,
)
from autotune.errors import UnsupportedError

MAX_CALL_DEPTH = 24
_signature = lru_cache(maxsize=1024)(inspect.signature)


def call(trace: Trace, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    match function:
        case Partial(inner, leading, keywords):
            return call(trace, inner, (*leading, *args), keywords | kwargs)
        case Captured(value) if _is_numbas(type(value)) and hasattr(value, "py_func"):
            return call(trace, attribute(trace, function, "py_func"), args, kwargs)
        case Captured(np.vectorize(signature=None, excluded=excluded)) if not excluded:
            parts = [attribute(trace, function, name) for name in ("pyfunc", "otypes")]
            return call(trace, vectorize(trace, *parts), args, kwargs)
        case Captured():
            return call(trace, attribute(trace, function, "__call__"), args, kwargs)
        case Staged(inner):
            _check_arguments("a method", inner, args, kwargs)
            return inner(trace, *args, **kwargs)
        case Primitive():
            return function.stage(trace, *args, **kwargs)
        case Traceable():
            return call(trace, function.function, args, kwargs)
        case type() if _is_numbas(function) and function.__name__ == "prange":
            return call(trace, range, args, kwargs)
        case _ if staged := implementation(function, args, kwargs):
            return _call_library(trace, function.__name__, staged, args, kwargs)
        case FunctionType() if is_foreign(function):
            return call_static(trace, function, args, kwargs)
        case type() if _is_named_tuple(function):
            return function(*args, **kwargs)
        case Closure() | FunctionType():
            line = trace.line
            result = enter(trace, function, args, kwargs)
            trace.line = line
            return result
        case _:
            return call_static(trace, function, args, kwargs)


def _call_library(
    trace: Trace, name: str, staged: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Any function that gives an array takes `out=`, whether or not it knows."""
    out = None
    if "out" in kwargs and "out" not in _signature(staged).parameters:
        kwargs = dict(kwargs)
        out = kwargs.pop("out")
    _check_arguments(name, staged, args, kwargs)
    result = staged(trace, *args, **kwargs)
    return result if out is None else delivered(trace, result, out)


def _is_numbas(kind: type) -> bool:
    """Code written for Numba means what it does undecorated, where `prange` is `range`."""
    return kind.__module__.split(".")[0] == "numba"


def _is_named_tuple(kind: type) -> bool:
    """A subclass of one is not: its constructor may do anything."""
    return issubclass(kind, tuple) and "_fields" in vars(kind)


def _check_arguments(name: str, staged: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    try:
        _signature(staged).bind(None, *args, **kwargs)
    except TypeError as error:
        raise UnsupportedError(f"this call of {name} is not supported: {error}") from None


def enter(
    trace: Trace, function: Closure | FunctionType, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Trace a function's body. Gives what it returns, which may be an `Either`."""
    if isinstance(function, Closure):
        frame, signature = function.frame.nested(function.node), _parameters(function)
    else:
        code = function.__code__
        frame = Frame(trace, function, syntax_of(code, code.co_filename) or NO_SYNTAX)
        # Of the code itself: a decorator may have given its wrapper another's signature.
        bare = FunctionType(code, {}, None, function.__defaults__, function.__closure__)
        bare.__kwdefaults__ = function.__kwdefaults__
        signature = inspect.signature(bare)
    bound = signature.bind(*args, **kwargs)
    given = set(bound.arguments)
    bound.apply_defaults()
    frame.declare_doubtful()
    for name, value in bound.arguments.items():
        is_default = name not in given and signature.parameters[name].default is value
        if is_default and isinstance(function, FunctionType) and not frame.is_numpys:
            # Taken in like an argument, so that leaving one out is the same workload as giving it.
            value = trace.inputs.default(function, name)
        frame.assign(name, value)
    trace.depth += 1
    if trace.depth > MAX_CALL_DEPTH:
        raise UnsupportedError(f"calls nest over {MAX_CALL_DEPTH} deep; write recursion as a loop")
    construct = Construct(trace)
    try:
        if frame.node is NO_SYNTAX:
            value = interpret(frame, frame.function.__code__)
            results = [(trace.cursor, value)]
        elif isinstance(frame.node, ast.Lambda):
            frame.note_line(frame.node.body)
            value = evaluate(frame, frame.node.body)
            results = [(trace.cursor, value)]
        else:
            states = run_block(frame, frame.node.body)
            results = [(s.cursor, s.variables["return"] if s.jump else None) for s in states]
    finally:
        trace.depth -= 1
    return join_results(construct, results)


def _parameters(function: Closure) -> inspect.Signature:
    spec, kinds = function.node.args, inspect.Parameter
    groups = (
        (kinds.POSITIONAL_ONLY, spec.posonlyargs),
        (kinds.POSITIONAL_OR_KEYWORD, spec.args),
        (kinds.VAR_POSITIONAL, [spec.vararg] if spec.vararg else []),
        (kinds.KEYWORD_ONLY, spec.kwonlyargs),
        (kinds.VAR_KEYWORD, [spec.kwarg] if spec.kwarg else []),
    )
    return inspect.Signature(
        [
            kinds(arg.arg, kind, default=function.defaults.get(arg.arg, kinds.empty))
            for kind, args in groups
            for arg in args
        ]
    )
