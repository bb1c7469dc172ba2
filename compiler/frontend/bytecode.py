"""Tracing a function for which Python keeps no source, by interpreting its bytecode.

Values go through the same operations as those of a syntax tree do. But control flow is followed
and not compiled: each condition must be known when compiling, and each loop is unrolled.
"""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from autotune.compiler.frontend.frame import Frame
from autotune.compiler.frontend.library import operators
from autotune.compiler.frontend.library.attributes import attribute, imported
from autotune.compiler.frontend.library.indexing import get_item, set_item
from autotune.compiler.frontend.library.iterables import deferred, items, unpacked
from autotune.compiler.frontend.library.numbers import truth
from autotune.compiler.frontend.syntax import NO_SYNTAX
from autotune.compiler.frontend.trace import MAX_UNROLLED, Trace, symbols
from autotune.compiler.frontend.values import Staged, scalar
from autotune.compiler.ir.build import negation
from autotune.errors import UnsupportedError

# What stands beside a function on the stack, where a method would have its `self`.
_NULL = object()
# Variables are found by name, so cells need no setting up.
_IDLE = """RESUME NOP PRECALL EXTENDED_ARG MAKE_CELL COPY_FREE_VARS TO_BOOL NOT_TAKEN GET_ITER
    DELETE_FAST"""
_UNARY = {"UNARY_NEGATIVE": ast.USub(), "UNARY_POSITIVE": ast.UAdd(), "UNARY_INVERT": ast.Invert()}
_CONVERSIONS = [lambda value: value, str, repr, ascii]
_ADVICE = "define it in a file or a notebook"


def interpret(frame: Frame, code: CodeType) -> Any:
    """Run `code`, whose arguments are the frame's variables."""
    listing = _listing(code)
    machine, position, trips = _Machine(frame, code), 0, Counter[int]()
    places = {instruction.offset: at for at, instruction in enumerate(listing)}
    while True:
        instruction, position = listing[position], position + 1
        if instruction.positions and instruction.positions.lineno:
            frame.at_line(instruction.positions.lineno)
        if instruction.opname == "RETURN_CONST":
            machine.stack.append(instruction.argval)
        if instruction.opname in ("RETURN_VALUE", "RETURN_CONST"):
            is_generator = code.co_flags & inspect.CO_GENERATOR
            return frame.trace.iterator(machine.yielded) if is_generator else machine.stack.pop()
        if instruction.opcode not in dis.hasjrel:
            machine.step(instruction)
        elif machine.jumps(instruction):
            position = places[instruction.argval]
        # A loop that is entered anew starts its count again.
        if instruction.opname == "GET_ITER":
            trips[position] = 0
        if instruction.opcode in dis.hasjrel and position <= places[instruction.offset]:
            trips[position] += 1
            if trips[position] > MAX_UNROLLED:
                raise _no_source(code, f"a loop of over {MAX_UNROLLED} trips")


def _no_source(code: CodeType, what: str) -> UnsupportedError:
    return UnsupportedError(
        f"{what} cannot be compiled, since Python keeps no source for {code.co_name}; {_ADVICE}"
    )


@lru_cache(maxsize=1024)
def _listing(code: CodeType) -> list[dis.Instruction]:
    listing = list(dis.get_instructions(code))
    for first, second in pairwise(listing):
        if first.opname == "PUSH_EXC_INFO" and second.opname != "WITH_EXCEPT_START":
            raise UnsupportedError("`try` cannot be compiled")
    is_lazy = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    if code.co_flags & is_lazy and code.co_name != "<genexpr>":
        raise UnsupportedError("a generator cannot be run lazily; make it a list, with [...]")
    return listing


@lru_cache
def _operator(symbol: str) -> Callable[[Trace, Any, Any], Any]:
    match ast.parse(f"a {symbol} b").body:
        case [ast.AugAssign(_, op)]:
            return lambda trace, a, b: operators.in_place(trace, op, a, b)
        case [ast.Expr(ast.BinOp(_, op))]:
            return lambda trace, a, b: operators.binary(trace, op, a, b)
        case [ast.Expr(ast.Compare(_, [test]))]:
            return lambda trace, a, b: operators.compare(trace, test, a, b)
        case _:
            return get_item


def _call_nested(
    outer: Frame, function: FunctionType, trace: Trace, /, *args: Any, **kwargs: Any
) -> Any:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    frame = outer.nested(NO_SYNTAX)
    for name, value in bound.arguments.items():
        # A comprehension's one parameter has a name that is no identifier.
        frame.assign(name if name in function.__code__.co_varnames else ".0", value)
    return interpret(frame, function.__code__)


class _Machine:
    """The instructions of Python 3.11 and later, by their names."""

    def __init__(self, frame: Frame, code: CodeType) -> None:
        self.frame, self.trace, self.code = frame, frame.trace, code
        self.stack: list[Any] = []
        self.yielded: list[Any] = []
        self.keywords: tuple[str, ...] = ()  # of the next call

    def take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def jumps(self, instruction: dis.Instruction) -> bool:
        name, stack = instruction.opname, self.stack
        if name == "FOR_ITER":
            if not isinstance(stack[-1], Iterator):
                stack[-1] = iter(deferred(self.trace, stack[-1]))
            fetch = next(stack[-1], None)
            if fetch or sys.version_info >= (3, 12):
                stack.append(fetch and fetch())
            else:
                stack.pop()
            return fetch is None
        if "_IF_" not in name:
            return True
        if name.endswith("NONE"):
            return (stack.pop() is None) != name.endswith("NOT_NONE")
        holds = truth(self.trace, stack[-1])
        if symbols(holds) and not self.trace.can_meet(symbols(holds)):
            raise _no_source(self.code, "a condition that depends on data")
        is_taken = bool(self.trace.static(scalar(holds, True))) == ("TRUE" in name)
        if not (is_taken and name.endswith("OR_POP")):
            stack.pop()
        return is_taken

    def step(self, instruction: dis.Instruction) -> None:
        name = instruction.opname.replace("_BORROW", "").removesuffix("_CHECK")
        number, value = instruction.arg or 0, instruction.argval
        if name in ("BINARY_OP", "CALL_INTRINSIC_1"):
            value = instruction.argrepr
            name = value.removeprefix("INTRINSIC_") if name != "BINARY_OP" else name
        if name not in _IDLE.split():
            kinds = self._variables, self._stack, self._containers, self._operations, self._calls
            for kind in kinds:
                if (results := kind(name, number, value)) is not None:
                    self.stack += results
                    return
            if name in ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF"):
                raise UnsupportedError(f"assigning to `{value}` is a side effect")
            raise _no_source(self.code, f"the instruction {name}")

    # Each of these gives what its instruction pushes; or None, if it is another's.

    def _variables(self, name: str, number: int, value: Any) -> list[Any] | None:
        frame = self.frame
        match name:
            case "LOAD_CONST" | "LOAD_SMALL_INT":
                return [value]
            case "LOAD_FAST" | "LOAD_DEREF":
                if value in self.code.co_cellvars and name == "LOAD_FAST":
                    return [_NULL]
                if value not in frame.variables and value not in self.code.co_freevars:
                    raise UnboundLocalError(f"{value} is read before it is assigned")
                return [frame.read(value)]
            case "LOAD_GLOBAL":
                pushed = [frame.read_global(value), *[_NULL] * (number & 1)]
                return pushed if sys.version_info >= (3, 13) else pushed[::-1]
            case "LOAD_FAST_AND_CLEAR":
                return [frame.variables.get(value, _NULL)]
            case "STORE_FAST" | "STORE_DEREF" if value not in self.code.co_freevars:
                frame.assign(value, self.stack.pop())
                if frame.variables[value] is _NULL:
                    del frame.variables[value]
                return []
            case "LOAD_FAST_LOAD_FAST" | "STORE_FAST_LOAD_FAST" | "STORE_FAST_STORE_FAST":
                for verb, variable in zip(name.split("_")[::2], value):
                    self.stack += self._variables(f"{verb}_FAST", 0, variable) or []
                return []
            case "LOAD_ASSERTION_ERROR":
                return [AssertionError]
            case "IMPORT_NAME":
                return [imported(value, is_package=not self.take(2)[1])]
            case "IMPORT_FROM":
                return [getattr(self.stack[-1], value)]
        return None

    def _stack(self, name: str, number: int, value: Any) -> list[Any] | None:
        match name:
            case "POP_TOP" | "POP_ITER" | "END_FOR":
                self.take(-dis.stack_effect(dis.opmap[name]))
                return []
            case "PUSH_NULL" | "LOAD_CLOSURE" | "RETURN_GENERATOR":
                return [_NULL]
            case "COPY":
                return [self.stack[-number]]
            case "SWAP":
                first, *between, last = self.take(number)
                return [last, *between, first]
            case "YIELD_VALUE":
                self.yielded.append(self.stack.pop())
                return [None]
            case "BEFORE_WITH" if isinstance(self.stack.pop(), np.errstate):
                return [Staged(lambda *_: None), None]
            case "RAISE_VARARGS" if number:
                raise self.take(number)[0]
        return None

    def _containers(self, name: str, number: int, value: Any) -> list[Any] | None:
        trace, stack = self.trace, self.stack
        match name:
            case "BUILD_TUPLE":
                return [tuple(self.take(number))]
            case "BUILD_LIST":
                return [trace.made(self.take(number))]
            case "BUILD_SLICE":
                return [slice(*self.take(number))]
            case "BUILD_STRING":
                return ["".join(self.take(number))]
            case "BUILD_MAP":
                parts = self.take(2 * number)
                return [trace.call(dict, list(zip(parts[::2], parts[1::2])))]
            case "BUILD_CONST_KEY_MAP":
                return [trace.made(dict(zip(stack.pop(), self.take(number))))]
            case "LIST_APPEND" | "LIST_EXTEND":
                added = self.take(1) if name == "LIST_APPEND" else items(trace, stack.pop())
                stack[-number].extend(added)
                return []
            case "MAP_ADD" | "DICT_MERGE" | "DICT_UPDATE":
                pairs = trace.call(dict, [self.take(2)] if name == "MAP_ADD" else stack.pop())
                stack[-number].update(pairs)
                return []
            case "LIST_TO_TUPLE":
                return [tuple(stack.pop())]
            case "UNPACK_SEQUENCE":
                return unpacked(trace, stack.pop(), number, None)[::-1]
            case "UNPACK_EX":
                after, before = divmod(number, 256)
                return unpacked(trace, stack.pop(), before + 1 + after, before)[::-1]
        return None

    def _operations(self, name: str, number: int, value: Any) -> list[Any] | None:
        trace, stack = self.trace, self.stack
        match name:
            case "BINARY_OP" | "COMPARE_OP":
                return [_operator(value)(trace, *self.take(2))]
            case "IS_OP" | "CONTAINS_OP":
                symbol = ("is", "is not") if name == "IS_OP" else ("in", "not in")
                return [_operator(symbol[number])(trace, *self.take(2))]
            case "UNARY_NOT":
                return [scalar(negation(truth(trace, stack.pop())), True)]
            case _ if name in _UNARY:
                return [operators.unary(trace, _UNARY[name], stack.pop())]
            case "BINARY_SUBSCR" | "BINARY_SLICE":
                key = slice(*self.take(2)) if "SLICE" in name else stack.pop()
                return [get_item(trace, stack.pop(), key)]
            case "STORE_SUBSCR" | "STORE_SLICE":
                key = slice(*self.take(2)) if "SLICE" in name else stack.pop()
                set_item(trace, stack.pop(), key, stack.pop())
                return []
            case "LOAD_ATTR" | "LOAD_METHOD":
                pushed = 1 + dis.stack_effect(dis.opmap[name], number)
                return [attribute(trace, stack.pop(), value), _NULL][:pushed]
            case "CONVERT_VALUE":
                return [value(trace.static(stack.pop()))]
            case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
                spec = stack.pop() if number & 4 or name == "FORMAT_WITH_SPEC" else ""
                return [format(_CONVERSIONS[number & 3](trace.static(stack.pop())), spec)]
        return None

    def _calls(self, name: str, number: int, value: Any) -> list[Any] | None:
        stack = self.stack
        match name:
            case "KW_NAMES":
                self.keywords = self.code.co_consts[number]
                return []
            case "CALL" | "CALL_KW":
                names, self.keywords = stack.pop() if name == "CALL_KW" else self.keywords, ()
                named = dict(zip(names, self.take(len(names))))
                return [self._call(self.take(number - len(names)), named)]
            case "CALL_FUNCTION_EX":
                named = stack.pop() if number & 1 else {}
                return [self._call(items(self.trace, stack.pop()), named)]
            case "MAKE_FUNCTION":
                code = stack.pop()
                function = FunctionType(
                    code, {}, closure=(*(CellType() for _ in code.co_freevars),)
                )
                for flag in (8, 4, 2, 1):
                    if number & flag:
                        _set_part(function, flag, stack.pop())
                return [Staged(partial(_call_nested, self.frame, function))]
            case "SET_FUNCTION_ATTRIBUTE":
                part, made = self.take(2)
                _set_part(made.function.args[1], number, part)
                return [made]
        return None

    def _call(self, args: list[Any], named: dict[str, Any]) -> Any:
        function, *leading = (each for each in self.take(2) if each is not _NULL)
        return self.trace.call(function, *leading, *args, **named)


def _set_part(function: FunctionType, flag: int, part: Any) -> None:
    """Of a function's parts, only its defaults matter here."""
    if flag in (1, 2):
        setattr(function, "__defaults__" if flag == 1 else "__kwdefaults__", part)
