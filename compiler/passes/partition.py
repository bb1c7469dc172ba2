"""Loop partitioning: borders and tails apart from a branch-free interior."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from autotune.compiler.ir.build import apply, floordiv, less
from autotune.compiler.ir.expr import TRUE, Expr, Op, Subscript, Var, affine_parts, linear
from autotune.compiler.ir.facts import Facts, Interval, primitive
from autotune.compiler.ir.rewrite import (
    always_evaluated,
    children,
    evaluated,
    map_children,
    nodes,
    with_fresh_vars,
)
from autotune.compiler.ir.size import GROWTH_LIMIT, code_size
from autotune.compiler.ir.stmt import NOTHING, For, If, Kind, Stmt, block, when
from autotune.compiler.ir.types import INDEX
from autotune.compiler.passes.simplify import simplify

Piece = tuple[Interval, Stmt]


def partition_loops(stmt: Stmt, facts: Facts | None = None) -> Stmt:
    """Give each range of a loop in which the conditions on its index are decided its own body.

    for i0 in range(3):                           for i0 in range(2):
        for i1 in vector(4):              =>          for i1 in vector(4): A(i0, i1)
            if i0 * 4 + i1 < 10: A(i0, i1)        for i1 in vector(4):
                                                      if i1 < 2: A(2, i1)

    A condition belongs to the innermost real loop that it depends on. In a border of one
    iteration it is left with only vector and unrolled indices, so it becomes a constant mask.
    """
    facts = facts or Facts()
    match stmt:
        case For(kind=Kind.VECTOR):
            return stmt
        case For(var, start, stop, body, kind):
            inside = facts.inside(var, start, stop)
            loop = replace(stmt, body=partition_loops(body, inside))
            is_whole = kind is Kind.UNROLLED or loop.proceed is not TRUE
            return loop if is_whole else _partition(loop, facts, inside)
        case If(condition, then, otherwise):
            then = partition_loops(then, facts.assuming(condition))
            return when(condition, then, partition_loops(otherwise, facts.denying(condition)))
        case _:
            return map_children(stmt, lambda child: partition_loops(child, facts))


def _partition(loop: For, outside: Facts, inside: Facts) -> Stmt:
    """Cut along each form that the conditions compare. A form is a sum of the loop's variable and
    outer ones, such as the number of a register tile within the whole matrix."""
    borders: dict[Expr, list[Interval]] = {}
    read_on_entry = always_evaluated(loop.start, loop.stop)
    for form, border in _borders(loop.body, loop.var, inside, frozenset(), frozenset()):
        # What the bounds read does not change in the loop, so it is as good as an outer variable.
        if all(atom.is_pure or atom in read_on_entry for atom, _ in affine_parts(form)[0]):
            borders.setdefault(form, []).append(border)
    if loop.kind is Kind.SERIAL and len(borders) == 1:
        [(form, undecided)] = borders.items()
        factor = dict(affine_parts(form)[0]).get(loop.var, 0)
        rest = form - loop.var * factor
        is_modest = max(map(abs, outside.bounds(rest))) < 2**62
        if factor > 0 and loop.var not in rest.vars and is_modest:
            pieces = _pieces(loop.body, form, undecided, inside)
            # Each cut is the first iteration in which the form has passed a piece's end.
            cuts = [floordiv(hi - rest, factor) + 1 for (_, hi), _ in pieces[:-1]]
            starts = [loop.start, *(apply("max", loop.start, cut) for cut in cuts)]
            stops = [*(apply("min", loop.stop, cut) for cut in cuts), loop.stop]
            return block(
                _subloop(replace(loop, start=start, stop=stop, body=body), outside)
                for start, stop, (_, body) in zip(starts, stops, pieces)
            )
    return replace(loop, body=_branches(loop.body, list(borders.items()), inside))


def _borders(
    stmt: Stmt, var: Var, facts: Facts, static: frozenset[Var], dynamic: frozenset[Var]
) -> Iterator[tuple[Expr, Interval]]:
    """For each condition on `var`, a form and the values of it that leave the condition undecided.

    The variables bound further in are `static` (vector or unrolled) or `dynamic`.
    """
    exprs = () if isinstance(stmt, For) else evaluated(stmt)
    for index in _compared(exprs, var):
        if index.vars & dynamic:
            continue
        outer = linear(term for term in affine_parts(index)[0] if not term[0].vars & static)
        if var in outer.vars and (index - outer).is_pure:
            form, scale, _ = primitive(outer)
            lo, hi = facts.bounds(index - outer)
            if scale > 0:
                yield form, Interval(-(hi // scale), -(lo // scale) - 1)
            else:
                yield form, Interval(lo // -scale + 1, hi // -scale)
    if isinstance(stmt, For):
        facts = facts.inside(stmt.var, stmt.start, stmt.stop)
        if stmt.kind in (Kind.VECTOR, Kind.UNROLLED):
            static |= {stmt.var}
        else:
            dynamic |= {stmt.var}
    for child in children(stmt):
        yield from _borders(child, var, facts, static, dynamic)


def _compared(exprs: tuple[Expr, ...], var: Var) -> Iterator[Expr]:
    """The indices whose signs decide something."""
    for node in nodes(*(expr for expr in exprs if var in expr.vars)):
        match node:
            case Op("nonneg", (index,)):
                yield index
            case Subscript(index, extent) if index.is_pure:
                yield from (index, extent - 1 - index)
            case Op("min" | "max" as name, (a, b)) if node.dtype is INDEX:
                # A tie counts as choosing the operand that varies, as the interior does.
                varying, fixed = (a, b) if var in a.vars else (b, a)
                yield fixed - varying if name == "min" else varying - fixed


def _pieces(body: Stmt, form: Expr, borders: list[Interval], facts: Facts) -> list[Piece]:
    """The body specialized to each range of `form`, cut as finely as the code's size allows."""
    whole = facts.bounds(form)

    def ranges(cuts: set[int]) -> list[Interval]:
        inner = sorted(cut for cut in cuts if whole.lo < cut <= whole.hi)
        return [Interval(lo, end - 1) for lo, end in pairwise([whole.lo, *inner, whole.hi + 1])]

    ends = {cut for lo, hi in borders for cut in (lo, hi + 1)}
    exact, fine = ranges(ends), ranges(ends | {hi for lo, hi in borders if hi == lo + 1})
    interior = max(exact, key=lambda part: part.hi - part.lo)
    coarse = ranges({interior.lo, interior.hi + 1})
    size = code_size(body)
    for parts in (fine if len(fine) <= 5 else exact, exact, coarse):
        if len(parts) > 1 and size * len(parts) <= GROWTH_LIMIT:
            return [
                (part, with_fresh_vars(simplify(body, facts.restricted(form, part))))
                for part in parts
            ]
    return [(whole, body)]


def _subloop(loop: For, facts: Facts) -> Stmt:
    if loop.body is NOTHING:
        return NOTHING
    loop = replace(loop, start=facts.simplify(loop.start), stop=facts.simplify(loop.stop))
    return simplify(loop, facts) if loop.extent == 1 else with_fresh_vars(loop)


def _branches(body: Stmt, borders: list[tuple[Expr, list[Interval]]], facts: Facts) -> Stmt:
    """Choose the body inside the loop: a parallel loop cannot be cut without a barrier."""
    for form, undecided in borders:
        *earlier, (_, chosen) = _pieces(body, form, undecided, facts)
        for (_, hi), specialized in reversed(earlier):
            chosen = when(less(form, hi + 1), specialized, chosen)
        body = chosen
    return body
