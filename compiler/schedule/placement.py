"""Where a stage is computed: inside its readers, inside their loops, or inside its producer's."""

from dataclasses import replace

from autotune.compiler.ir.build import all_of, conjuncts, in_range
from autotune.compiler.ir.expr import FALSE, TRUE, ZERO, Expr, Load, Var
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import (
    loads,
    map_exprs,
    reads,
    redirection,
    substitution,
    swap,
    writes,
)
from autotune.compiler.ir.stage import Stage
from autotune.compiler.ir.stmt import NOTHING, Kind, Program, Stmt, block
from autotune.compiler.ir.types import Buffer, dense, staggered
from autotune.compiler.schedule.legality import check_nesting
from autotune.compiler.schedule.navigate import (
    Names,
    edited,
    find_loop,
    loops_in,
    ranges_along,
    refusal,
    unwrap,
    wrap,
)
from autotune.compiler.schedule.regions import region_read
from autotune.compiler.schedule.site import Site, mirror

# Rows of a tile are whole vectors or whole cache lines, so that no vector straddles two.
_LINE_BYTES = 64


def inline(program: Program, name: str) -> Program:
    """Compute a stage wherever it is read, and drop its buffer."""
    action = f"inline {name}"
    stage, loops = untouched(program, name, action)
    if stage.reducer:
        raise refusal(action, loops, "it is a reduction; use compute_at")
    rest = _without(program, stage, loops, action)
    return replace(rest, body=map_exprs(rest.body, redirection(stage.buffer, stage.at)))


def compute_at(program: Program, name: str, at: str) -> Program:
    """Compute, in each iteration of a reader's loop, just the part of a stage that it needs.

    for j in range(33): t[j] = f(j)                 for i0 in range(4):
    for i0 in range(4):                     =>          t: float32[9]
        for i1 in range(8):                             for j in range(9): t[j] = f(i0 * 8 + j)
            ... t[i0 * 8 + i1 + 1] ...                  for i1 in range(8): ... t[i1 + 1] ...

    Each iteration has a buffer of its own, so overlapping tiles may run in parallel.
    """
    action = f"compute {name} at {at}"
    stage, loops = untouched(program, name, action)
    rest = _without(program, stage, loops, action)
    if find_loop(program, at)[1] in Site.of(program, name, None, action).loops:
        raise refusal(action, loops, f"{at} is one of its own loops")
    around, loop = find_loop(rest, at)
    if stage.buffer in reads(swap(rest.body, loop.body, NOTHING)):
        raise refusal(action, loops, "it is also read outside that loop")
    if stage.buffer not in reads(loop.body):
        raise refusal(action, loops, "nothing reads it")
    facts = ranges_along([*around, loop])
    box = region_read(loop.body, stage.buffer, facts)
    starts, shape = [start for start, _ in box], [extent for _, extent in box]
    tile = _tile_buffer(stage.buffer, shape)

    indices = [start + axis for start, axis in zip(starts, stage.vars)]
    for axis, extent in zip(stage.vars, shape):
        facts = facts.inside(axis, ZERO, ZERO + extent)
    bounds = conjuncts(all_of(map(in_range, indices, stage.buffer.shape)))
    guard = all_of(bound for bound in bounds if not facts.proves(bound))
    cell, axes = Load(tile, stage.vars), tuple(zip(stage.vars, shape))
    producer = replace(stage, target=cell, axes=axes, body=stage.at(indices), guard=guard).loops()

    local = redirection(stage.buffer, lambda at: Load(tile, tuple(map(Expr.__sub__, at, starts))))
    buffers, stmts = unwrap(map_exprs(loop.body, local))
    program = edited(rest, loop.body, wrap([tile, *buffers], [producer, *stmts]))
    check_nesting(program.body, action)
    return program


def reverse_compute_at(program: Program, name: str, at: str) -> Program:
    """Compute an elementwise stage in its producer's loop, on each tile as that is finished.

    for i0 in range(4):                             for i0 in range(4):
        for k, i1 in ...:                   =>          t: float32[8]
            t[i0 * 8 + i1] += ...                       for k, i1 in ...: t[i1] += ...
    for j in range(32): u[j] = f(t[j])                  for i1 in ...: u[i0 * 8 + i1] = f(t[i1])
    """
    action = f"compute {name} at {at}"
    stage, loops = untouched(program, name, action)
    if not program.is_staged:
        raise refusal(action, loops, "the program has explicit loops or writes; use compute_at")
    if find_loop(program, at)[1] in Site.of(program, name, None, action).loops:
        raise refusal(action, loops, f"{at} is one of its own loops")
    produced = writes(find_loop(program, at)[1])
    sources = [load for load in loads(stage.body) if load.buffer in produced]
    if stage.reducer or len(sources) != 1 or not reads_pointwise(stage, sources[0]):
        found = ", ".join(map(show, sources)) or "nothing"
        reason = f"it must map each element made in that loop to one of its own, but reads {found}"
        raise refusal(action, loops, reason)
    source = sources[0].buffer
    site = Site.of(_adjoin(program, loops, at, action), source.name, at, action)
    made, names = site.store.target, Names(program)
    for loop in loops_in(site.outer):
        if loop.var not in made.vars and loop.extent != 1:
            raise refusal(action, loops, f"{show(made)} is not finished until {loop.var.name} ends")

    indices: dict[Var, Expr] = dict.fromkeys(stage.vars, ZERO)
    for axis, index in zip(sources[0].indices, made.indices):
        if isinstance(axis, Var):
            indices[axis] = index
    spatial = [loop for loop in site.loops if loop.var in made.vars]
    reduced = {loop.var for loop in site.loops} - made.vars
    read_elsewhere = source in program.outputs or source in reads(site.program.body)
    cell = made if read_elsewhere else site.cell(source.name, source.dtype, spatial)
    consumer = map_exprs(stage.store(), substitution(indices))
    consumer = map_exprs(consumer, redirection(source, lambda _: cell))
    steps = [
        swap(site.nest, site.store, replace(site.store, target=cell)),
        mirror(spatial, site.guarded(consumer, reduced), names, name),
    ]
    if read_elsewhere:
        return site.replaced([], steps)
    buffers, stmts = unwrap(site.replaced([cell.buffer], steps).body)
    return replace(program, body=wrap([each for each in buffers if each is not source], stmts))


def reads_pointwise(stage: Stage, load: Load) -> bool:
    """Whether the load pairs its buffer's elements one to one with the stage's."""
    own = {(axis, extent) for axis, extent in stage.axes if extent != 1}
    read = [pair for pair in zip(load.indices, load.buffer.shape) if pair[1] != 1]
    return len(read) == len(own) and own == set(read)


def untouched(program: Program, name: str, action: str) -> tuple[Stage, Stmt]:
    """The definition of a stage whose nest is still the plain one, and that nest."""
    site = Site.of(program, name, None, action)
    store = site.store
    extents = [
        (loop.var, loop.extent)
        for loop in site.loops
        if loop.kind is Kind.SERIAL and loop.start is ZERO and loop.extent is not None
    ]
    is_map = store.reducer is None
    axes = tuple((var, n) for var, n in extents if var in store.target.vars or (is_map and n == 1))
    over = tuple(pair for pair in extents if pair not in axes)
    accumulates = store.reducer is not None and store.first is FALSE
    stage = Stage(
        store.target, axes, store.value, store.reducer, over, accumulates, TRUE, store.source
    )
    if len(extents) < len(site.inner) - 1 or (over and is_map):
        reason = "it is not a plain nest; place a stage before its own loops are scheduled"
        raise refusal(action, store, reason)
    return stage, site.nest


def _without(program: Program, stage: Stage, loops: Stmt, action: str) -> Program:
    """The program without a stage that is to be computed later, where it is read."""
    buffers, stmts = unwrap(program.body)
    if stage.buffer not in buffers:
        raise refusal(action, loops, "it is a result, so all of it must be stored")
    at = stmts.index(loops)
    del stmts[at]
    if not stage.defines or any(stage.buffer in writes(stmt) for stmt in stmts):
        raise refusal(action, loops, f"it is not the one plain definition of {stage.name}")
    last = max((n for n, stmt in enumerate(stmts) if stage.buffer in reads(stmt)), default=0)
    for changed in stage.reads & writes(block(stmts[at : last + 1])):
        raise refusal(action, loops, f"it reads {changed.name}, which changes before it is used")
    buffers.remove(stage.buffer)
    return replace(program, body=wrap(buffers, stmts))


def _adjoin(program: Program, consumer: Stmt, at: str, action: str) -> Program:
    """Drop `consumer`, leaving the nest that holds the loop `at` where it could do both jobs."""
    buffers, stmts = unwrap(program.body)
    around, loop = find_loop(program, at)
    producer: Stmt = next(stmt for stmt in (*around, loop) if stmt in stmts)
    first, last = stmts.index(producer), stmts.index(consumer)
    before: list[Stmt] = []
    after, late = [producer], writes(producer)
    for stmt in stmts[first + 1 : last]:
        if needed := reads(stmt) & late:
            if writes(stmt) & reads(consumer):
                raise refusal(action, consumer, f"it needs all of {needed.pop().name} first")
            late |= writes(stmt)
        (after if needed else before).append(stmt)
    return replace(program, body=wrap(buffers, stmts[:first] + before + after + stmts[last + 1 :]))


def _tile_buffer(buffer: Buffer, shape: list[int]) -> Buffer:
    line = _LINE_BYTES // buffer.dtype.size
    padded, order = list(shape), buffer.order
    for axis in order[-1:]:
        length = shape[axis]
        padded[axis] = 1 << (length - 1).bit_length() if length < line else length + -length % line
    return replace(staggered(dense(buffer.name, padded, buffer.dtype, order)), shape=tuple(shape))
