"""The template for explicit loops that are no stages: recurrences, sparse rows, early exits.

It tries each step, and keeps those that the dependence analysis allows.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from autotune.compiler.graph.axes import access_cost, count, lanes_for, step_of
from autotune.compiler.graph.inlining import cost
from autotune.compiler.ir.expr import TRUE
from autotune.compiler.ir.rewrite import allocated, children, evaluated, loads, walk
from autotune.compiler.ir.size import code_size, likely_trips, likely_work
from autotune.compiler.ir.stmt import For, If, Kind, Stmt, Store
from autotune.compiler.schedule.legality import conflicts
from autotune.compiler.schedule.navigate import find_loop, loops_in
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import FEW_LANES
from autotune.errors import ScheduleError
from autotune.search_space.context import WORTH_THREADS, Context

# Lanes that wait for each other at data-dependent loops and branches waste about this much.
_DIVERGENCE = 2
# How many times more a gather costs where the CPU does it slowly.
_SLOW_GATHER = 4
# Parts into which a reduction is cut for threads. Fixed, so that its bits do not depend on them.
_PARTS = 128
# Instructions for one row of a strip. Neighbouring threads fight over the cache lines at its ends.
_STRIP_WORK = 1000


@dataclass(frozen=True)
class _Plan:
    is_vector: bool
    vectors: int
    sums: int  # partial results, for a reduction that is no vector loop
    is_unrolled: bool
    jam: int  # iterations that go through the loop inside them together


def nests(context: Context) -> None:
    s, knobs = context.schedule, context.knobs
    loops = loops_in(walk(s.program.body))
    candidates = {loop for loop in loops if _can_vectorize(s, loop)}
    cheapest = _cheapest(s.program.body, candidates, context)[1]
    plans = {}
    for number, loop in enumerate(loops):
        label, is_leaf = f"loop{number}.", not loops_in(walk(loop.body))
        most = (
            min(count(likely_trips(loop), context.least_lanes), 8)
            if loop in candidates and is_leaf
            else 1
        )
        is_short = 1 < (loop.extent or 0) <= 16 and likely_trips(loop) * code_size(loop.body) <= 128
        is_sum = (
            is_leaf and loop in candidates and not is_short and bool(_reductions(s, loop.var.name))
        )
        is_cheap = loop in cheapest or (is_sum and _gathers_slowly(loop, context))
        is_jammable = _jammable(s, loop)
        plans[loop.var.name] = _Plan(
            jam=knobs.choice(f"{label}jam", [1, 2, 4, 8] if is_jammable else [1], 4),
            is_vector=loop in candidates and knobs.flag(f"{label}vector", is_cheap),
            vectors=knobs.size(
                f"{label}vectors", most, 4 if loop.extent else 1 + (likely_trips(loop) >= 64)
            ),
            sums=knobs.choice(f"{label}sums", [1, 2, 4, 8] if is_sum else [1], 8),
            is_unrolled=is_short
            and is_leaf
            and knobs.flag(f"{label}unroll", likely_trips(loop) <= 5),
        )
    # Outermost first: a vector loop leaves the loops inside it as they are.
    for name, plan in plans.items():
        with _if_legal(s):
            if plan.is_vector:
                _vectorize(context, name, plan.vectors)
            elif plan.sums > 1:
                _keep_apart(s, name, plan.sums)
        with _if_legal(s):
            if plan.is_unrolled:
                s.unroll(name)
    for name, plan in plans.items():
        with _if_legal(s):
            if plan.jam > 1 and not plan.is_vector:
                _jam(s, name, plan.jam)
    if context.is_parallel:
        for loop in _outermost(s.program.body):
            _parallelize(context, loop.var.name)


@contextmanager
def _if_legal(s: Schedule) -> Iterator[None]:
    """Take all the steps inside, or none."""
    before = s.checkpoint()
    try:
        yield
    except ScheduleError:
        s.restore(before)


def _outermost(stmt: Stmt) -> list[For]:
    return (
        [stmt]
        if isinstance(stmt, For)
        else [f for child in children(stmt) for f in _outermost(child)]
    )


def _can_vectorize(s: Schedule, loop: For) -> bool:
    before = s.checkpoint()
    with _if_legal(s):
        s.vectorize(s.split(loop.var.name, 2)[1])
    is_legal = s.checkpoint() != before
    s.restore(before)
    return is_legal and likely_trips(loop) > 1


def _cheapest(stmt: Stmt, candidates: set[For], context: Context) -> tuple[float, set[For]]:
    """The instructions that a statement takes with the best vector loops, and those loops."""
    parts = [_cheapest(child, candidates, context) for child in children(stmt)]
    each = _own_cost(stmt) + sum(part for part, _ in parts)
    chosen = set[For]().union(*(loops for _, loops in parts))
    if not isinstance(stmt, For):
        return each, chosen
    options = [(each * likely_trips(stmt), chosen)]
    if stmt in candidates:
        width = lanes_for(likely_trips(stmt), context.most_lanes)
        scattering = 1 if context.target.gathers_well else _SLOW_GATHER
        options.append(
            (_vector_cost(stmt, width, scattering) * count(likely_trips(stmt), width), {stmt})
        )
    return min(options, key=lambda option: option[0])


def _own_cost(stmt: Stmt) -> int:
    return 1 + sum(map(cost, evaluated(stmt)))


def _vector_cost(loop: For, lanes: int, scattering: int) -> float:
    """For one vector's worth of iterations."""
    private = set(allocated(loop))
    diverging = {
        inner.var
        for inner in loops_in(walk(loop.body))
        if not inner.start.is_pure or loop.var in inner.start.vars
    }

    def visit(stmt: Stmt) -> float:
        own: float = _own_cost(stmt)
        targets = [stmt.target] if isinstance(stmt, Store) else []
        for load in loads(*evaluated(stmt), *targets):
            is_scattered = load.vars & diverging or any(
                index.buffers & private for index in load.indices
            )
            own += scattering * access_cost(
                None if is_scattered else step_of(load, loop.var), lanes, load in targets
            )
        inside = sum(map(visit, children(stmt)))
        if isinstance(stmt, For):
            inside *= likely_trips(stmt)
        decides = evaluated(stmt) if isinstance(stmt, For | If) else ()
        diverges = any(loop.var in expr.vars or expr.buffers & private for expr in decides)
        return own + inside * (_DIVERGENCE if diverges and isinstance(stmt, For) else 1)

    return visit(loop.body)


def _gathers_slowly(loop: For, context: Context) -> bool:
    accesses = loads(*(expr for stmt in walk(loop.body) for expr in evaluated(stmt)))
    sources = (source for load in accesses for source in loads(*load.indices))
    return not context.target.gathers_well and any(loop.var in each.vars for each in sources)


def _reductions(s: Schedule, name: str) -> list[str]:
    """The stages whose updates meet across the iterations of a loop."""
    found = conflicts(s.program, *find_loop(s.program, name))
    return sorted({each.earlier.store.stage for each in found if each.earlier.store})


def _parent(s: Schedule, name: str) -> For | None:
    return next(reversed(loops_in(find_loop(s.program, name)[0])), None)


def _jammable(s: Schedule, loop: For) -> bool:
    """Whether its iterations are independent, and each waits on one serial loop of equal length."""
    inner = loops_in(walk(loop.body))
    if (
        len(inner) != 1
        or likely_trips(loop) < 4
        or likely_trips(inner[0]) < 16
        or code_size(loop) > 100
    ):
        return False
    is_even = loop.var not in (inner[0].stop - inner[0].start).vars and inner[0].proceed is TRUE
    is_plain = not any(isinstance(stmt, If) for stmt in walk(loop.body))
    waits = conflicts(s.program, *find_loop(s.program, inner[0].var.name))
    is_free = not conflicts(s.program, *find_loop(s.program, loop.var.name))
    return is_even and is_plain and is_free and bool(waits)


def _jam(s: Schedule, name: str, count: int) -> None:
    """Interleave several iterations' recurrences, so that each fills the others' waits."""
    body = find_loop(s.program, name)[1].body
    serial = [loop.var.name for loop in _outermost(body) if loop.kind is Kind.SERIAL]
    _, copies = s.split(name, count)
    s.reorder(*serial, copies)
    s.unroll(copies)


def _keep_apart(s: Schedule, name: str, sums: int) -> None:
    """Several running results in registers, so that each addition need not wait for the last."""
    stages, parent = _reductions(s, name), _parent(s, name)
    _, copies = s.split(name, sums)
    s.unroll(copies)
    for stage in stages:
        s.rfactor(stage, copies, parent.var.name if parent else None)


def _vectorize(context: Context, name: str, vectors: int) -> None:
    s = context.schedule
    loop, parent, reductions = find_loop(s.program, name)[1], _parent(s, name), _reductions(s, name)
    width = lanes_for(likely_trips(loop), context.lanes)
    width = min(width, FEW_LANES) if _gathers_slowly(loop, context) else width
    steps, copies, lanes = s.split(name, min(vectors, count(likely_trips(loop), width)), width)
    s.vectorize(lanes)
    s.unroll(copies)
    for stage in reductions:
        with _if_legal(s):
            s.rfactor(stage, [copies, lanes], parent.var.name if parent else None)
    # A loop that sums into this one's elements moves inside it, so that the sums stay in registers.
    match parent, loop.body:
        case For(var, body=body, kind=Kind.SERIAL), Store(target, _, str(), stage=stage):
            if body is loop and loop.extent and not reductions and var not in target.vars:
                with _if_legal(s):
                    s.reorder(steps, var.name)
                    s.cache_write(stage, steps)


def _parallelize(context: Context, name: str) -> None:
    """Run the loop on threads in the first way that is legal; failing that, the loops inside it."""
    s = context.schedule
    around, loop = find_loop(s.program, name)
    if loop.kind is not Kind.SERIAL or likely_work(loop) < WORTH_THREADS // 8:
        return
    ways = (_with_inner_loop, _alone, _in_parts, _in_strips) if loop.extent != 1 else ()
    for way in ways:
        with _if_legal(s):
            if shared := way(context, around, loop):
                s.parallel(shared)
                return
    for inner in _outermost(loop.body):
        _parallelize(context, inner.var.name)


def _with_inner_loop(context: Context, around: list[Stmt], loop: For) -> str | None:
    if isinstance(loop.body, For) and likely_trips(loop) < 8 * context.threads:
        return context.schedule.fuse(loop.var.name, loop.body.var.name)
    return None


def _alone(context: Context, around: list[Stmt], loop: For) -> str | None:
    return loop.var.name


def _in_parts(context: Context, around: list[Stmt], loop: For) -> str | None:
    """A reduction: each part of the loop has results of its own, which are then combined."""
    s, outer = context.schedule, loops_in(around)
    if not loop.extent or not all(each.is_reduction for each in conflicts(s.program, around, loop)):
        return None
    stages = _reductions(s, loop.var.name)
    parts, _ = s.split(loop.var.name, count(likely_trips(loop), _PARTS))
    for stage in stages:
        s.rfactor(stage, parts, outer[-1].var.name if outer else None)
    return parts


def _in_strips(context: Context, around: list[Stmt], loop: For) -> str | None:
    """A recurrence down the columns: each thread takes a strip of them all the way."""
    if not isinstance(inner := loop.body, For) or (inner.extent or 0) < context.threads:
        return None
    if likely_work(inner) < _STRIP_WORK * context.threads:
        return None
    strips, _ = context.schedule.split(inner.var.name, count(likely_trips(inner), context.threads))
    context.schedule.reorder(strips, loop.var.name)
    return strips
