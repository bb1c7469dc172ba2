"""Computing one triangle of a symmetric result, and copying it to the other."""

from dataclasses import replace

from autotune.compiler.ir.build import all_of, const, floordiv, if_expr, less, nonneg
from autotune.compiler.ir.expr import ZERO, Expr, IfExpr, Load, Var
from autotune.compiler.ir.rewrite import substitution
from autotune.compiler.ir.stage import Stage, nest
from autotune.compiler.ir.stmt import Allocate, For, Kind, Program, Stmt, Store, block, when
from autotune.compiler.ir.types import dense
from autotune.compiler.schedule.navigate import Names, edited, refusal
from autotune.compiler.schedule.placement import untouched
from autotune.compiler.schedule.site import mirror


def by_symmetry(
    program: Program, name: str, tile: dict[str, int], side: int
) -> tuple[Program, str]:
    """Skip the tiles above the diagonal, then fill that triangle in squares of `side`. `tile`
    gives the size along the loop over rows, then along that over columns.

    for i, j, k in ...:                       for i, j, k in ...:
        c[i, j] += a[i, k] * a[j, k]    =>        if i // 6 * 6 + 5 >= j // 8 * 8: c[i, j] += ...
                                              for i, j in ...:
                                                  if j > i: c[i, j] = c[j, i]
    """
    action = f"compute a triangle of {name}"
    stage, loops = untouched(program, name, action)
    axes = {var.name: var for var in stage.vars}
    if len(tile) != 2 or not tile.keys() <= axes.keys() or min(*tile.values(), side) < 1:
        raise refusal(action, loops, f"it takes positive sizes for two of: {', '.join(axes)}")
    (row, rows), (column, columns) = ((axes[loop], size) for loop, size in tile.items())
    if not program.is_staged or not is_symmetric(stage, row, column):
        raise refusal(action, loops, f"it is not symmetric in {row.name} and {column.name}")
    last_row, first_column = floordiv(row, rows) * rows + rows - 1, floordiv(column, columns)
    triangle = replace(stage, guard=nonneg(last_row - first_column * columns)).loops()
    names = Names(program)
    copy = _reflection(stage, row, column, side, names, label := names.fresh(f"{name}_mirror"))
    return edited(program, loops, block([triangle, copy])), label


def is_symmetric(stage: Stage, i: Var, j: Var) -> bool:
    """Whether it defines a product that is the same with `i` and `j` exchanged, as `a @ a.T` is."""
    extents, exchange = dict(stage.axes), substitution({i: j, j: i})
    if not stage.defines or extents[i] != extents[j] or not stage.factors:
        return False
    body, (left, right) = stage.body, stage.factors
    rest = (body.condition, body.otherwise) if isinstance(body, IfExpr) else ()
    return exchange(left) is right and all(exchange(each) is each for each in rest)


def _reflection(stage: Stage, row: Var, column: Var, side: int, names: Names, label: str) -> Stmt:
    """Each square is loaded along one axis and stored along the other, so it turns in registers."""
    extent, along = dict(stage.axes)[row], stage.vars.index(row) > stage.vars.index(column)
    strip, step, a, b = (Var(names.fresh(f"{label}_{word}")) for word in ("i", "j", "a", "b"))

    def square(i0: Expr, j0: Expr, label: str) -> Stmt:
        i, j = i0 * side + a, j0 * side + b
        source, target = (
            Load(stage.buffer, tuple(map(substitution({row: x, column: y}), stage.vars)))
            for x, y in ((i, j), (j, i))
        )
        # The source is contiguous along `near`, and the target along `far`.
        far, near = (b, a) if along else (a, b)
        turned = dense(names.fresh(f"{label}_square"), (side, side), stage.buffer.dtype)
        cell, is_below = Load(turned, (far, near)), all_of([less(j, i), less(i, extent)])
        value = if_expr(is_below, source, const(0, source.dtype))
        read = Store(cell, value, stage=turned.name, source=stage.source)
        write = when(is_below, Store(target, cell, stage=label, source=stage.source))
        halves = [
            mirror([loop(outer, Kind.UNROLLED), loop(inner, Kind.VECTOR)], store, names, role)
            for outer, inner, store, role in ((far, near, read, "in"), (near, far, write, "out"))
        ]
        return Allocate((turned,), block(halves))

    def loop(var: Var, kind: Kind) -> For:
        return For(var, ZERO, ZERO + side, block([]), kind)

    beside = For(step, ZERO, strip, square(strip, step, names.fresh(f"{label}_off")))
    strips = nest([(strip, -(-extent // side))], block([beside, square(strip, strip, label)]))
    batch = [For(var, ZERO, ZERO + n, strips) for var, n in stage.axes if var not in (row, column)]
    return mirror(batch, strips, names, "mirror")
