"""Expressions as LLVM values. Whatever does not vary across lanes is computed once, as a scalar."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache, partial

import numpy as np

from autotune.compiler.codegen.arithmetic import cast, convert, operate, select
from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.gathers import lane_by_lane, lanes_to_fill
from autotune.compiler.codegen.indices import Index, combine, index_of, materialize, nonneg
from autotune.compiler.codegen.memory import Mask, Memory
from autotune.compiler.codegen.values import (
    NO,
    YES,
    Value,
    any_lane,
    constant,
    constants,
    llvm_type,
    shuffle,
    spread,
)
from autotune.compiler.ir import build
from autotune.compiler.ir.expr import (
    Affine,
    Checked,
    Const,
    Expr,
    Fault,
    IfExpr,
    Invoke,
    Load,
    Op,
    Subscript,
    Var,
)
from autotune.compiler.ir.intrinsic import Instruction
from autotune.compiler.ir.operations import evaluate
from autotune.compiler.ir.rewrite import always_evaluated, loads, may_raise, nodes, redirection
from autotune.compiler.ir.types import BOOL, INDEX, Buffer, dtype_of

# Unrolling asks for the same address once for each copy.
_address = lru_cache(maxsize=256)(build.address)


class Expressions:
    """Emits the expressions of one statement, under one mask."""

    def __init__(
        self,
        fn: Function,
        indices: Mapping[Var, Index],
        memory: Mapping[Buffer, Memory],
        mask: Mask,
    ) -> None:
        self.fn, self.indices, self.memory, self.mask = fn, indices, memory, mask
        self._values: dict[Expr, Value] = {}

    def index(self, expr: Expr) -> Index:
        match expr:
            case Var():
                return self.indices[expr]
            case Affine(terms, offset):
                return combine([(self.index(atom), factor) for atom, factor in terms], offset)
            case _:
                return index_of(self.value(expr))

    def address(self, load: Load) -> Index:
        return self.index(_address(load))

    def value(self, expr: Expr) -> Value:
        if expr not in self._values:
            self._values[expr] = self._emit(expr)
        return self._values[expr]

    def _emit(self, expr: Expr) -> Value:
        match expr:
            case Load() if lanes := lanes_to_fill(expr, self.indices, self.memory, self.mask):
                return lane_by_lane(self.fn, expr, lanes, self.mask, partial(self._in_lane, expr))
            case Load(buffer):
                return self.memory[buffer].load(self.address(expr), self.mask)
            case Op("nonneg", (index,)):
                return nonneg(self.fn, self.index(index))
            case Op(name, args, dtype):
                values = [self.value(arg) for arg in args]
                known = [value.known for value in values if value.known]
                if args[-1].dtype is INDEX and len(known) == len(values) and not dtype.is_float:
                    return constants(evaluate(name, known, dtype).tolist(), dtype)
                if name == "cast":
                    return cast(self.fn, values[0], dtype)
                if name == "bitcast":
                    return convert(self.fn, name, values[0], dtype)
                return operate(self.fn, name, *values)
            case Const(number, dtype):
                return constant(number, dtype)
            case IfExpr(Op("unlikely", (condition,)), rare, usual):
                return self._rarely(self.value(condition), rare, self.value(usual))
            case IfExpr(condition, then, otherwise):
                holds = self.value(condition)
                # What both arms need is emitted once, and with no mask of theirs.
                shared = always_evaluated(then) & always_evaluated(otherwise)
                for node in nodes(then) if shared else ():
                    if node in shared and not node.is_pure:
                        self.value(node)
                chosen = self._under(holds, then)
                other = self._under(operate(self.fn, "not", holds), otherwise)
                if chosen and other:
                    return select(self.fn, holds, chosen, other)
                return chosen or other or constant(0, expr.dtype)
            case Checked(condition, value, fault):
                self._require(self.value(condition), fault)
                return self.value(value)
            case Subscript(index, extent, fault):
                return self._subscript(index, extent, fault)
            case Invoke(intrinsic):
                return self._instruction(expr) if intrinsic.expansions else self._inlined(expr)
            case _:
                return materialize(self.fn, self.index(expr))

    def _in_lane(self, load: Load, lane: int) -> Value:
        own = {var: self.indices[var].in_lane(lane) for var in load.vars}
        return Expressions(self.fn, own, self.memory, Mask(YES, self.mask.whole)).value(load)

    def _under(self, condition: Value, expr: Expr) -> Value | None:
        """The value in the lanes where `condition` holds; None if it holds in none."""
        if expr.is_pure:
            return self.value(expr)
        mask = self.mask.narrowed(self.fn, condition)
        if NO in (mask.whole, mask.lanes):
            return None
        return self._apart(expr, mask)

    def _apart(self, expr: Expr, mask: Mask) -> Value:
        """Emit an expression, and remember nothing of it."""
        inner = Expressions(self.fn, self.indices, self.memory, mask)
        inner._values = dict(self._values)
        return inner.value(expr)

    def _rarely(self, holds: Value, rare: Expr, usual: Value) -> Value:
        """`rare` is behind a branch that is taken only if some active lane needs it."""
        fn, needed = self.fn, self.mask.narrowed(self.fn, holds)
        is_needed = operate(fn, "and", needed.whole, any_lane(fn, needed.lanes))
        usual = spread(fn, usual, max(usual.lanes, holds.lanes))

        def mend() -> str:
            return select(fn, holds, self._apart(rare, self.mask), usual).text

        text = fn.usually(operate(fn, "not", is_needed).text, usual.typed, mend)
        return Value(text, usual.dtype, usual.lanes)

    def _require(self, condition: Value, fault: Fault) -> None:
        fn = self.fn
        failing = self.mask.narrowed(fn, operate(fn, "not", condition))
        failed = operate(fn, "and", failing.whole, any_lane(fn, failing.lanes))
        if failed != NO:
            fn.fail_unless(operate(fn, "not", failed).text, fault)

    def _subscript(self, expr: Expr, extent: int, fault: Fault) -> Value:
        """An index that is stored narrow stays so, for half the vectors and a faster gather."""
        fn, narrow = self.fn, dtype_of("int32")
        if self.mask.is_live and self.mask.whole == YES and self.index(expr).is_uniform:
            return self._scalar_subscript(self.value(expr), extent, fault)
        match expr:
            case Op("cast", (stored,)) if (
                np.can_cast(stored.dtype.numpy, "int32") and extent < 2**31
            ):
                index = cast(fn, self.value(stored), narrow)
            case _:
                index = self.value(expr)
        length, unsigned = constant(extent, index.dtype), dtype_of(f"uint{index.dtype.bits}")
        is_negative = operate(fn, "lt", index, constant(0, index.dtype))
        wrapped = select(fn, is_negative, operate(fn, "add", index, length), index)
        self._require(operate(fn, "lt", *(cast(fn, v, unsigned) for v in (wrapped, length))), fault)
        return cast(fn, wrapped, INDEX)

    def _scalar_subscript(self, index: Value, extent: int, fault: Fault) -> Value:
        """One comparison, with both a negative index and a bad one off the main path."""
        fn = self.fn

        def wrap() -> str:
            wrapped = fn.pure(f"add i64 {index.text}, {extent}")
            fn.fail_unless(fn.pure(f"icmp ult i64 {wrapped}, {extent}"), fault)
            return wrapped

        is_plain = fn.pure(f"icmp ult i64 {index.text}, {extent}")
        return Value(fn.usually(is_plain, index.typed, wrap), INDEX)

    def _inlined(self, call: Invoke) -> Value:
        inner = Expressions(self.fn, {}, {}, self.mask)
        for param, arg in zip(call.intrinsic.params, call.args):
            inner._values[Load(param, ())] = self.value(arg)
        return inner.value(call.intrinsic.definition)

    def _instruction(self, call: Invoke) -> Value:
        instruction = call.intrinsic.expansions[0].form
        assert isinstance(instruction, Instruction)
        lanes = instruction.lanes
        operands = [
            self._interleaved(part, lanes) for part in call.intrinsic.by_parameter(call.args)
        ]
        kind, callee = llvm_type(call.dtype, lanes), f"@{instruction.name}"
        text = self.fn.call(kind, callee, *(operand.typed for operand in operands), pure=True)
        return Value(text, call.dtype, lanes)

    def _interleaved(self, elements: tuple[Expr, ...], lanes: int) -> Value:
        """One vector with all the elements for the first lane, then for the second, and so on."""
        fn, count = self.fn, len(elements)
        if count > 1 and (adjacent := self._adjacent(elements, lanes)):
            return adjacent
        result: Value | None = None
        for at, element in enumerate(elements):
            part = spread(fn, self.value(element), lanes)
            if count == 1:
                return part
            wide = shuffle(fn, [n // count for n in range(lanes * count)], part)
            is_mine = constants([n % count == at for n in range(lanes * count)], BOOL)
            result = select(fn, is_mine, wide, result) if result else wide
        assert result is not None
        return result

    def _adjacent(self, elements: tuple[Expr, ...], lanes: int) -> Value | None:
        """The same by one load, if the elements are one function of neighbours in memory."""
        sources = tuple(load for element in elements for load in loads(element))
        if sources != elements and len(sources) == len(elements) and not may_raise(elements[0]):
            return self._mapped(elements, sources, lanes)
        first, count, active = elements[0], len(elements), self.mask.lanes
        if not isinstance(first, Load) or active.known is None:
            return None
        for step, element in enumerate(elements):
            is_alike = isinstance(element, Load) and element.buffer is first.buffer
            if not is_alike or _address(element) is not _address(first) + step:
                return None
        index, memory = self.address(first), self.memory[first.buffer]
        if index.is_uniform:
            once = memory.load(
                index._replace(pattern=tuple(range(count))), Mask(YES, self.mask.whole)
            )
            return shuffle(self.fn, [*range(count)] * lanes, once)
        if not index.is_regular:
            return None
        pattern = tuple(start + step for start in index.pattern for step in range(count))
        mask = constants([lane for lane in active.known for _ in range(count)], BOOL)
        return memory.load(index._replace(pattern=pattern), Mask(mask, self.mask.whole))

    def _mapped(
        self, elements: tuple[Expr, ...], sources: tuple[Load, ...], lanes: int
    ) -> Value | None:
        cell = Load(sources[0].buffer, ())
        shapes = set(map(redirection(cell.buffer, lambda _: cell), elements))
        function = shapes.pop()
        if shapes or function.vars or not (wide := self._adjacent(sources, lanes)):
            return None
        inner = Expressions(self.fn, {}, {}, Mask())
        inner._values[cell] = wide
        return inner.value(function)
