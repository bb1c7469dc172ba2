"""Exact dependence analysis: which iterations of a loop nest touch the same element.

Affine indices, bounds and guards are decided exactly, by isl. Anything else, such as an index that
comes from data, may have any value. Most accesses are told apart by their form alone, and each
distinct question is put to isl only once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from autotune.compiler.ir.build import conjuncts, negation
from autotune.compiler.ir.expr import (
    Affine,
    Const,
    Expr,
    Load,
    Op,
    Subscript,
    Var,
    affine_parts,
    linear,
)
from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import allocated, children, evaluated, loads, writes
from autotune.compiler.ir.stmt import For, If, Stmt, Store
from autotune.compiler.ir.types import Buffer

# Steps that isl may take on one question: some tens of milliseconds, where most take under one.
_MOST_OPERATIONS = 100_000


@dataclass(frozen=True)
class Access:
    element: Load
    store: Store | None  # None for a read
    loops: tuple[For, ...]
    guards: tuple[Expr, ...]

    @property
    def reducer(self) -> str | None:
        return self.store.reducer if self.store else None

    @property
    def verb(self) -> str:
        return "updates" if self.reducer else "writes" if self.store else "reads"


@dataclass(frozen=True)
class Conflict:
    """Two accesses to one element, at least one a write, `distance` iterations of `loop` apart."""

    loop: For
    earlier: Access
    later: Access
    distance: int

    @property
    def buffer(self) -> Buffer:
        return self.earlier.element.buffer

    @property
    def is_reduction(self) -> bool:
        """Whether the two may happen in either order, though not at once."""
        return self.earlier.reducer is not None and self.earlier.reducer == self.later.reducer

    def __str__(self) -> str:
        name, first, second = self.loop.var.name, self.earlier, self.later
        certain = all(index.is_pure for index in first.element.indices + second.element.indices)
        verb = second.verb if certain else f"may {second.verb.removesuffix('s')}"
        alias = "" if second.element is first.element else f" as {show(second.element)}"
        return (
            f"iteration {name} {first.verb} {show(first.element)}, "
            f"and iteration {name} + {self.distance} {verb} it{alias}"
        )


def carried(loop: For, around: Sequence[For] = ()) -> list[Conflict]:
    """The conflicts between different iterations of `loop`, in one iteration of those `around`."""
    return list(_conflicts([loop], around, lambda a, b: f"{a[0]} < {b[0]}"))


def reversed_by(
    band: Sequence[For], order: Sequence[int], around: Sequence[For]
) -> Conflict | None:
    """A conflict whose two accesses would swap if the perfect nest `band` were put in `order`."""

    def swaps(a: list[str], b: list[str]) -> str:
        now, then = _precedes(a, b), _precedes([b[at] for at in order], [a[at] for at in order])
        return f"({now}) and ({then})"

    return next(
        (found for found in _conflicts(band, around, swaps) if not found.is_reduction), None
    )


def _precedes(a: list[str], b: list[str]) -> str:
    return f"{a[0]} < {b[0]}" + (
        f" or ({a[0]} = {b[0]} and ({_precedes(a[1:], b[1:])}))" if a[1:] else ""
    )


def _conflicts(
    band: Sequence[For], around: Sequence[For], relation: Callable[[list[str], list[str]], str]
) -> Iterator[Conflict]:
    root = band[0]
    written = writes(root)
    private = set(allocated(band[-1]))
    accesses = list(_accesses(root, written - private, (), ()))
    for first in accesses:
        for second in accesses:
            if first.element.buffer is not second.element.buffer or not (
                first.store or second.store
            ):
                continue
            if all(_separates(loop, first, second, band) for loop in band):
                continue
            system = _System({loop.var for loop in first.loops + second.loops}, written)
            for loop in around:
                system.bound(loop, "")
            for side, access in zip("ab", (first, second)):
                for loop in access.loops:
                    system.bound(loop, side)
                system.constraints += [system.holds(guard, side) for guard in access.guards]
            for mine, theirs in zip(first.element.indices, second.element.indices):
                system.constraints.append(f"{system.term(mine, 'a')} = {system.term(theirs, 'b')}")
            a, b = ([system.term(loop.var, side) for loop in band] for side in "ab")
            system.constraints += [f"({relation(a, b)})", f"distance = {b[0]} - {a[0]}"]
            if (distance := _least_distance(str(system))) is not None:
                yield Conflict(root, first, second, distance)


def _accesses(
    stmt: Stmt, buffers: set[Buffer], loops: tuple[For, ...], guards: tuple[Expr, ...]
) -> Iterator[Access]:
    if isinstance(stmt, Store) and stmt.target.buffer in buffers:
        yield Access(stmt.target, stmt, loops, guards)
    own = [(expr, loops) for expr in evaluated(stmt)]
    if isinstance(stmt, For):
        loops = (*loops, stmt)
        own = [(stmt.proceed, loops), *(own[:2] if len(loops) > 1 else [])]
    for expr, inside in own:
        if not expr.buffers.isdisjoint(buffers):
            yield from (Access(e, None, inside, guards) for e in loads(expr) if e.buffer in buffers)
    conditions = (stmt.condition, negation(stmt.condition)) if isinstance(stmt, If) else None
    for at, child in enumerate(children(stmt)):
        yield from _accesses(
            child, buffers, loops, (*guards, conditions[at]) if conditions else guards
        )


def _separates(loop: For, first: Access, second: Access, band: Sequence[For]) -> bool:
    """Whether an index that both accesses share tells apart the iterations of `loop`."""
    inner = [other for other in first.loops if other is not loop]
    facts = Facts()
    for other in inner:
        facts = facts.inside(other.var, other.start, other.stop)
    varying = {other.var for other in (*inner, *band)}
    for mine, theirs in zip(first.element.indices, second.element.indices):
        step = dict(affine_parts(mine)[0]).get(loop.var, 0)
        if step and mine is theirs and mine.is_pure:
            rest = affine_parts(mine - loop.var * step)[0]
            lo, hi = facts.bounds(linear(term for term in rest if term[0].vars & varying))
            if hi - lo < abs(step):
                return True
    return False


class _System:
    """Constraints on two iterations, side "a" and side "b", in isl's notation."""

    def __init__(self, inner: set[Var], written: set[Buffer]) -> None:
        self.inner, self.written = inner, written
        self.unknowns: dict[tuple[Expr, str], str] = {}
        self.constraints: list[str] = []

    def __str__(self) -> str:
        names = ", ".join(["distance", *self.unknowns.values()])
        return f"{{ [{names}] : {' and '.join(self.constraints)} }}"

    def bound(self, loop: For, side: str) -> None:
        start, var, stop = (self.term(part, side) for part in (loop.start, loop.var, loop.stop))
        self.constraints.append(f"{start} <= {var} and {var} < {stop}")

    def holds(self, condition: Expr, side: str) -> str:
        match condition:
            case Op("nonneg", (index,)):
                return f"{self.term(index, side)} >= 0"
            case Op("or", (a, b)):
                return f"({self.holds(a, side)} or {self.holds(b, side)})"
            case Op("and"):
                return f"({' and '.join(self.holds(part, side) for part in conjuncts(condition))})"
            case Op("not", (Op("and" | "or" as name, (a, b)),)):
                joint = "and" if name == "or" else "or"
                return f"({self.holds(negation(a), side)} {joint} {self.holds(negation(b), side)})"
            case _:
                return "0 = 0"

    def term(self, index: Expr, side: str) -> str:
        match index:
            case Const(value):
                return str(value)
            case Affine(terms, offset):
                return " + ".join(
                    [*(f"{k}*{self.name(atom, side)}" for atom, k in terms), str(offset)]
                )
            case _:
                return self.name(index, side)

    def name(self, atom: Expr, side: str) -> str:
        """An unknown for an atom, tied to its operands where isl can say how."""
        is_shared = atom.vars.isdisjoint(self.inner) and atom.buffers.isdisjoint(self.written)
        key = (atom, "" if is_shared else side)
        if key in self.unknowns and atom.buffers.isdisjoint(self.written):
            return self.unknowns[key]
        # What the loop itself writes may have changed between any two reads.
        key = (atom, f"{side}{len(self.unknowns)}") if key in self.unknowns else key
        name = self.unknowns[key] = f"x{len(self.unknowns)}"
        match atom:
            case Op("floordiv", (a, Const(int(divisor)))) if divisor > 0:
                self.constraints.append(f"{name} = floor(({self.term(a, side)})/{divisor})")
            case Op("mod", (a, Const(int(divisor)))) | Subscript(a, divisor) if divisor > 0:
                self.constraints.append(f"{name} = ({self.term(a, side)}) mod {divisor}")
            case Op("min" | "max" as function, (a, b)):
                self.constraints.append(
                    f"{name} = {function}({self.term(a, side)}, {self.term(b, side)})"
                )
        return name


@lru_cache(maxsize=4096)
def _least_distance(system: str) -> int | None:
    import islpy  # takes longer to import than most kernels take to compile

    context = islpy.Context()
    context.set_max_operations(_MOST_OPERATIONS)
    try:
        points = islpy.Set(system, context)
        if points.is_empty():
            return None
        distances = points.project_out(islpy.dim_type.set, 1, points.dim(islpy.dim_type.set) - 1)
        least = distances.lexmin().sample_point().get_coordinate_val(islpy.dim_type.set, 0)
    except islpy.Error:
        # Too hard to decide in good time, so the accesses are taken to meet.
        return 1
    return int(least.to_python())
