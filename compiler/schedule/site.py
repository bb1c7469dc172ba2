"""A stage as seen from one of its loops: what the primitives that add a buffer there share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from autotune.compiler.ir.build import all_of, conjuncts, in_range, negation
from autotune.compiler.ir.expr import Expr, Load, Var
from autotune.compiler.ir.rewrite import substitute, writes
from autotune.compiler.ir.stmt import Allocate, For, If, Program, Stmt, Store, when
from autotune.compiler.ir.types import Buffer, DType, dense
from autotune.compiler.schedule.legality import check_nesting
from autotune.compiler.schedule.navigate import (
    Names,
    edited,
    find_loop,
    find_stage,
    loops_in,
    ranges_along,
    refusal,
    unwrap,
    wrap,
)


@dataclass(frozen=True)
class Site:
    program: Program
    action: str  # for errors
    outer: list[Stmt]  # from the root down to the chosen loop; empty at the root itself
    inner: list[Stmt]  # from the statement of that loop's body that holds the store, down to it
    store: Store

    @staticmethod
    def of(program: Program, stage: str, loop: str | None, action: str) -> "Site":
        around, store = find_stage(program, stage)
        path, depth = [*around, store], 0
        if loop is not None:
            chosen = find_loop(program, loop)[1]
            if chosen not in path:
                own = ", ".join(loop.var.name for loop in loops_in(path))
                raise refusal(action, store, f"the loops around {stage} are: {own}")
            depth = path.index(chosen) + 1
        siblings = unwrap(path[depth])[1]
        top = next(at for at in range(depth, len(path)) if path[at] in siblings)
        return Site(program, action, path[:depth], path[top:], store)

    @property
    def nest(self) -> Stmt:
        return self.inner[0]

    @property
    def loops(self) -> list[For]:
        return loops_in(self.inner)

    def require_visible(self, buffers: Collection[Buffer]) -> None:
        for stmt in self.inner:
            for buffer in set(buffers).intersection(
                stmt.buffers if isinstance(stmt, Allocate) else ()
            ):
                raise refusal(self.action, self.store, f"{buffer.name} exists only further in")

    def cell(self, name: str, dtype: DType, loops: Sequence[For]) -> Load:
        """The current element of a new buffer that has an axis for each of `loops`. Such a buffer
        is walked in the order of its addresses, which is all that packing is."""
        shape = []
        for loop in loops:
            if loop.extent is None:
                raise refusal(self.action, loop, f"{loop.var.name} has no constant extent")
            if loop.start.vars & {other.var for other in self.loops}:
                raise refusal(self.action, loop, f"the start of {loop.var.name} varies")
            shape.append(loop.extent)
        return Load(dense(name, shape, dtype), tuple(loop.var - loop.start for loop in loops))

    def guarded(self, body: Stmt, without: Collection[Var]) -> Stmt:
        """`body`, to run after the nest, under those of the store's guards that can be evaluated
        there and use no variable in `without`."""
        changing = writes(self.nest)
        kept, dropped = list[Expr](), list[Expr]()
        for stmt, child in pairwise(self.inner):
            if isinstance(stmt, If):
                holds = stmt.condition if child is stmt.then else negation(stmt.condition)
                for part in conjuncts(holds):
                    is_stable = part.vars.isdisjoint(without) and part.buffers.isdisjoint(changing)
                    # A later guard that reads memory may owe its safety to a dropped one.
                    (kept if is_stable and (part.is_pure or not dropped) else dropped).append(part)
        if not self.program.is_staged:
            self._require_unconditional(kept, dropped, changing)
        for guard in reversed(kept):
            body = when(guard, body)
        return body

    def _require_unconditional(
        self, kept: list[Expr], dropped: list[Expr], changing: set[Buffer]
    ) -> None:
        """Writing out touches the element even where the store itself did not run. That is
        harmless only for a reduction, and only if the element exists."""
        target = self.store.target
        may_skip = dropped or any(not loop.extent for loop in self.loops)
        facts = ranges_along(self.outer + self.inner).assuming(all_of(kept))
        exists = all(index.is_pure for index in target.indices) and facts.proves(
            all_of(map(in_range, target.indices, target.buffer.shape))
        )
        moves = any(index.buffers & changing for index in target.indices)
        if moves or (may_skip and not (self.store.reducer and exists)):
            reason = f"which elements of {target.buffer.name} it writes is only decided further in"
            raise refusal(self.action, self.store, reason)

    def replaced(self, buffers: Sequence[Buffer], stmts: Sequence[Stmt]) -> Program:
        """The program with `stmts` in place of the nest, and `buffers` allocated around them."""
        body = loops_in(self.outer)[-1].body if self.outer else self.program.body
        allocated, siblings = unwrap(body)
        at = siblings.index(self.nest)
        siblings[at : at + 1] = stmts
        program = edited(self.program, body, wrap([*allocated, *buffers], siblings))
        check_nesting(program.body, self.action)
        return program


def mirror(loops: Sequence[For], body: Stmt, names: Names, role: str) -> Stmt:
    """`body` inside copies of `loops` that bind new variables."""
    fresh = {loop.var: Var(names.fresh(f"{loop.var.name}_{role}")) for loop in loops}
    for loop in reversed(loops):
        body = replace(loop, var=fresh[loop.var], body=body)
    return substitute(body, fresh)
