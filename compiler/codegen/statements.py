"""A lowered program as an LLVM function with a plain C interface:

    int32_t kernel(void **buffers, char *scratch, pool *threads);

`buffers` points at the origin of each parameter, and `scratch` is aligned to 64 bytes. The result
is 0, or the number of a fault, counted from 1.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from autotune.compiler.codegen.arithmetic import operate, reduce_lanes, select
from autotune.compiler.codegen.builder import Function, Module
from autotune.compiler.codegen.expressions import Expressions
from autotune.compiler.codegen.indices import Index, combine, index_of, materialize
from autotune.compiler.codegen.memory import Mask, Memory
from autotune.compiler.codegen.storage import ALIGNMENT, footprint, lay_out
from autotune.compiler.codegen.tasks import is_interrupted, run_on_threads
from autotune.compiler.codegen.values import NO, YES, Value, any_lane, constant, constants, spread
from autotune.compiler.ir.expr import FALSE, TRUE, Fault, Op, Var
from autotune.compiler.ir.operations import identity
from autotune.compiler.ir.rewrite import free_vars, reads, writes
from autotune.compiler.ir.stmt import (
    NOTHING,
    Allocate,
    Block,
    Call,
    For,
    If,
    Kind,
    Poll,
    Program,
    Raise,
    Stmt,
    Store,
    block,
)
from autotune.compiler.ir.types import BOOL, INDEX, Buffer
from autotune.compiler.schedule.navigate import unwrap
from autotune.compiler.target import Target

# A buffer goes on the stack, whence LLVM may lift it into registers, if it is about the size of
# the register file, and if the frame stays far below the smallest stack that a thread may have.
_STACK_BUFFER_BYTES = 4 << 10
_STACK_FRAME_BYTES = 64 << 10

INTERRUPTED = Fault(KeyboardInterrupt, "")


@dataclass(frozen=True)
class Emitted:
    symbol: str
    llvm: str
    scratch: int  # bytes
    faults: tuple[Fault, ...]


def emit_program(
    program: Program,
    symbol: str,
    target: Target,
    module: Module | None = None,
    callees: Mapping[Program, Emitted] = {},
) -> Emitted:
    module = module or Module()
    entry = module.function(f"i32 @{symbol}(ptr %buffers, ptr %scratch, ptr %pool)")
    pointers = [f"ptr {entry.field('ptr', '%buffers', 8 * n)}" for n in range(len(program.params))]
    body = _Emitter(module, f"{symbol}.body", target, program.params, set(program.inputs), 0)
    body.callees = callees
    body.emit(program.body)
    entry.do(f"ret i32 {body.finish(entry, ['ptr %scratch', 'ptr %pool', *pointers])}")
    return Emitted(symbol, str(module), body.scratch_needed, tuple(module.faults))


class _Emitter:
    """Emits one function: the kernel's body, or a parallel loop's. Its buffers are parameters,
    because only a parameter can be declared not to alias."""

    def __init__(
        self,
        module: Module,
        name: str,
        target: Target,
        buffers: tuple[Buffer, ...],
        constant_buffers: set[Buffer],
        integers: int,
    ) -> None:
        params = ["ptr noalias %scratch", "ptr %pool"]
        params += [f"ptr noalias %buffer{n}" for n in range(len(buffers))]
        params += [f"i64 %index{n}" for n in range(integers)]
        self.name, self.target = name, target
        self.fn = module.function(f"internal i32 @{name}({', '.join(params)}) noinline")
        self.memory = {
            buffer: Memory(self.fn, target, f"%buffer{n}", buffer.dtype, buffer in constant_buffers)
            for n, buffer in enumerate(buffers)
        }
        self.indices: dict[Var, Index] = {}
        self.callees: Mapping[Program, Emitted] = {}
        self.lanes, self.mask = 1, YES
        self.stack_used = self.scratch_used = self.scratch_needed = 0

    def finish(self, caller: Function, args: list[str]) -> str:
        """End this function, call it from another, and return the status."""
        self.fn.do("ret i32 0")
        return caller.value(f"call i32 @{self.name}({', '.join(args)})")

    def expressions(self) -> Expressions:
        return Expressions(self.fn, self.indices, self.memory, Mask(self.mask))

    def emit(self, stmt: Stmt) -> None:
        match stmt:
            case Store():
                self.store(stmt)
            case Block(stmts):
                for inner in stmts:
                    self.emit(inner)
            case If():
                self.branch(stmt)
            case Allocate():
                self.allocate(*unwrap(stmt))
            case Raise(fault):
                self.fn.fail_unless("false", fault)
            case Poll():
                flag = is_interrupted(self.fn)
                self.fn.fail_unless(self.fn.value(f"icmp eq i64 {flag}, 0"), INTERRUPTED)
            case Call():
                self.call(stmt)
            case For(var, start, _, body, Kind.UNROLLED):
                first = self.expressions().index(start)
                for step in range(stmt.extent or 0):
                    self.indices[var] = combine([(first, 1)], step)
                    self.emit(body)
            case For(kind=Kind.VECTOR):
                self.vector_loop(stmt)
            case For(_, start, stop, _, kind):
                exprs = self.expressions()
                is_parallel = kind is Kind.PARALLEL and self.target.threads > 1
                emit_loop = self.parallel_loop if is_parallel else self.serial_loop
                emit_loop(stmt, exprs.value(start), exprs.value(stop))

    def serial_loop(self, loop: For, start: Value, stop: Value) -> None:
        fn, outer = self.fn, self.mask
        # Lanes with bounds of their own count together from their starts, until the last is done.
        diverges = max(start.lanes, stop.lanes) > 1
        with fn.loop(*(("0", str(2**62)) if diverges else (start.text, stop.text))) as (step, end):
            position = Value(step, INDEX)
            if diverges:
                position = operate(fn, "add", start, position)
                self.mask = operate(fn, "and", outer, operate(fn, "lt", position, stop))
            self.indices[loop.var] = index_of(position)
            if diverges or loop.proceed is not TRUE:
                exprs = Expressions(fn, self.indices, self.memory, Mask(self.mask, YES, False))
                proceed = exprs.value(loop.proceed)
                if proceed.lanes > 1:
                    self.mask, proceed = operate(fn, "and", self.mask, proceed), YES
                fn.leave_unless(operate(fn, "and", proceed, any_lane(fn, self.mask)).text, end)
            self.emit(loop.body)
        self.mask = outer

    def vector_loop(self, loop: For) -> None:
        self.lanes = loop.lanes
        extent = loop.extent or 0
        self.mask = constants([lane < extent for lane in range(self.lanes)], BOOL)
        lanes = Index(pattern=tuple(range(self.lanes)))
        self.indices[loop.var] = combine([(self.expressions().index(loop.start), 1), (lanes, 1)], 0)
        self.emit(loop.body)
        self.lanes, self.mask = 1, YES

    def parallel_loop(self, loop: For, start: Value, stop: Value) -> None:
        fn, module, written = self.fn, self.fn.module, writes(loop)
        used = written | reads(loop)
        buffers = tuple(buffer for buffer in self.memory if buffer in used)
        free = free_vars(loop)
        varying = [var for var, index in self.indices.items() if index.terms and var in free]
        name = f"{self.name}.{len(module.functions)}"
        inner = _Emitter(module, name, self.target, buffers, used - written, len(varying) + 2)
        *outer, begin, end = (Value(f"%index{n}", INDEX) for n in range(len(varying) + 2))
        inner.indices = self.indices | dict(zip(varying, map(index_of, outer)))
        inner.callees = self.callees
        inner.serial_loop(loop, begin, end)

        captured = [f"ptr {fn.offset('%scratch', self.scratch_used)}", start.typed, "ptr %pool"]
        captured += [f"ptr {self.memory[buffer].pointer}" for buffer in buffers]
        captured += [materialize(fn, self.indices[var]).typed for var in varying]

        def perform(task: Function, operands: list[str], thread: str, *steps: str) -> str:
            scratch, first, *rest = operands
            own = task.offset(scratch, task.value(f"mul i64 {thread}, {inner.scratch_needed}"))
            args = [f"{given.split()[0]} {loaded}" for given, loaded in zip(captured[2:], rest)]
            bounds = [f"i64 {task.value(f'add i64 {first}, {step}')}" for step in steps]
            return inner.finish(task, [f"ptr {own}", *args, *bounds])

        threads, count = self.target.threads, operate(fn, "sub", stop, start).text
        self.reserve(threads * inner.scratch_needed)
        run_on_threads(fn, f"{name}.task", loop, count, threads, captured, perform)

    def call(self, call: Call) -> None:
        fn, kernel, pointers = self.fn, self.callees[call.callee], []
        for arg in call.args:
            offset = materialize(fn, self.expressions().address(arg))
            nbytes = operate(fn, "mul", offset, constant(arg.dtype.size, INDEX))
            pointers.append(f"ptr {fn.offset(self.memory[arg.buffer].pointer, nbytes.text)}")
        buffers = fn.array(pointers)
        scratch = f"ptr {fn.offset('%scratch', self.scratch_used)}"
        self.reserve(kernel.scratch)
        status = fn.call("i32", f"@{kernel.symbol}", f"ptr {buffers}", scratch, "ptr %pool")
        if kernel.faults:
            renumbered = fn.value(f"add i32 {status}, {fn.module.status(kernel.faults) - 1}")
            fn.return_unless(fn.value(f"icmp eq i32 {status}, 0"), renumbered)

    def reserve(self, nbytes: int) -> None:
        self.scratch_needed = max(self.scratch_needed, self.scratch_used + nbytes)

    def allocate(self, buffers: list[Buffer], stmts: list[Stmt]) -> None:
        fn, on_stack, in_scratch = self.fn, [], []
        for buffer in buffers:
            nbytes = footprint(buffer)
            if nbytes > min(_STACK_BUFFER_BYTES, _STACK_FRAME_BYTES - self.stack_used):
                in_scratch.append(buffer)
                continue
            self.stack_used += nbytes
            on_stack.append(pointer := fn.alloca(nbytes, ALIGNMENT))
            length = nbytes // buffer.dtype.size
            self.memory[buffer] = Memory(fn, self.target, pointer, buffer.dtype, False, length)
            fn.call("void", "@llvm.lifetime.start.p0", f"ptr {pointer}")
        places = lay_out(in_scratch, stmts)
        for buffer, place in places.items():
            pointer = fn.offset("%scratch", self.scratch_used + place.start)
            self.memory[buffer] = Memory(fn, self.target, pointer, buffer.dtype)
        self.scratch_used += (nbytes := max((place.stop for place in places.values()), default=0))
        self.reserve(0)
        self.emit(block(stmts))
        self.scratch_used -= nbytes
        for pointer in on_stack:
            fn.call("void", "@llvm.lifetime.end.p0", f"ptr {pointer}")
        for buffer in buffers:
            del self.memory[buffer]

    def branch(self, stmt: If) -> None:
        condition = self.expressions().value(stmt.condition)
        if condition.lanes > 1:
            self.masked(condition, stmt.then)
            if stmt.otherwise is not NOTHING:
                self.masked(operate(self.fn, "not", condition), stmt.otherwise)
        elif condition.known:
            self.emit(stmt.then if condition == YES else stmt.otherwise)
        else:
            otherwise = None if stmt.otherwise is NOTHING else lambda: self.emit(stmt.otherwise)
            self.fn.branch(condition.text, lambda: self.emit(stmt.then), otherwise)

    def masked(self, condition: Value, body: Stmt) -> None:
        """A statement runs only if some lane is active, so its scalar accesses are safe."""
        outer, self.mask = self.mask, operate(self.fn, "and", self.mask, condition)
        if (live := any_lane(self.fn, self.mask)) == YES:
            self.emit(body)
        elif live != NO:
            self.fn.branch(live.text, lambda: self.emit(body), None)
        self.mask = outer

    def store(self, store: Store) -> None:
        assert store.first is FALSE, "the program has not been lowered"
        fn, exprs, reducer = self.fn, self.expressions(), store.reducer
        memory, index = self.memory[store.target.buffer], exprs.address(store.target)
        shared_by_lanes = index.is_uniform and self.lanes > 1
        match reducer, store.value:
            case None, _:
                value = exprs.value(store.value)
            case "add", Op("mul", (a, b), dtype) if dtype.is_float and not shared_by_lanes:
                value = operate(fn, "muladd", *map(exprs.value, (a, b, store.target)))
            case str(), _:
                value = exprs.value(store.value)
                value = self.across_lanes(reducer, value) if shared_by_lanes else value
                value = operate(fn, reducer, exprs.value(store.target), value)
        memory.store(index, value, self.mask)

    def across_lanes(self, reducer: str, value: Value) -> Value:
        if value.lanes == 1 and self.mask.lanes > 1 and sum(self.mask.known or ()) == 1:
            return value
        neutral = constant(identity(reducer, value.dtype), value.dtype)
        active = select(self.fn, self.mask, value, neutral)
        return reduce_lanes(self.fn, reducer, spread(self.fn, active, self.lanes))
