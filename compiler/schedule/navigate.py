"""Finding loops and stages by name, and naming new ones."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import count

from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import children, stores, swap, walk
from autotune.compiler.ir.stmt import Allocate, For, Program, Stmt, Store, block, statements
from autotune.compiler.ir.types import Buffer
from autotune.errors import ScheduleError


def path_to(root: Stmt, is_goal: Callable[[Stmt], bool]) -> list[Stmt]:
    """The statements from `root` down to the first goal, both included; empty if there is none."""
    if is_goal(root):
        return [root]
    for child in children(root):
        if path := path_to(child, is_goal):
            return [root, *path]
    return []


def loops_in(stmts: Iterable[Stmt]) -> list[For]:
    return [stmt for stmt in stmts if isinstance(stmt, For)]


def find_loop(program: Program, name: str) -> tuple[list[Stmt], For]:
    """A loop, and the statements around it."""
    path = path_to(program.body, lambda stmt: isinstance(stmt, For) and stmt.var.name == name)
    if not path:
        known = ", ".join(loop.var.name for loop in loops_in(walk(program.body)))
        raise ScheduleError(f"there is no loop {name}\n  the loops are: {known}")
    assert isinstance(path[-1], For)
    return path[:-1], path[-1]


def find_stage(program: Program, name: str) -> tuple[list[Stmt], Store]:
    """A stage's store, and the statements around it."""
    path = path_to(program.body, lambda stmt: isinstance(stmt, Store) and stmt.stage == name)
    if not path:
        known = ", ".join(store.stage for store in stores(program.body))
        raise ScheduleError(f"there is no stage {name}\n  the stages are: {known}")
    assert isinstance(path[-1], Store)
    return path[:-1], path[-1]


def refusal(action: str, about: Stmt, *reasons: str) -> ScheduleError:
    """The error for an illegal step, pointing at the user's line."""
    source = next((f" ({store.source})" for store in stores(about) if store.source), "")
    return ScheduleError("\n  ".join([f"cannot {action}{source}", *reasons]))


def edited(program: Program, old: Stmt, new: Stmt) -> Program:
    return replace(program, body=swap(program.body, old, new))


def ranges_along(path: Iterable[Stmt]) -> Facts:
    """The ranges of the loop variables on a path."""
    facts = Facts()
    for loop in loops_in(path):
        facts = facts.inside(loop.var, loop.start, loop.stop)
    return facts


def unwrap(body: Stmt) -> tuple[list[Buffer], list[Stmt]]:
    """A body as the buffers that it allocates first and the statements that follow."""
    buffers: list[Buffer] = []
    while isinstance(body, Allocate):
        buffers += body.buffers
        body = body.body
    return buffers, list(statements(body))


def wrap(buffers: Sequence[Buffer], stmts: Iterable[Stmt]) -> Stmt:
    """The inverse of `unwrap`."""
    return Allocate(tuple(buffers), block(stmts)) if buffers else block(stmts)


class Names:
    """Hands out names that nothing in a program has."""

    def __init__(self, program: Program | None = None) -> None:
        self.taken: set[str] = set()
        if program:
            self.taken.update(buffer.name for buffer in program.params)
            for stmt in walk(program.body):
                match stmt:
                    case For(var):
                        self.taken.add(var.name)
                    case Allocate(buffers):
                        self.taken.update(buffer.name for buffer in buffers)
                    case Store(stage=stage):
                        self.taken.add(stage)

    def fresh(self, wanted: str) -> str:
        candidates = (f"{wanted}_{n}" if n else wanted for n in count())
        name = next(name for name in candidates if name not in self.taken)
        self.taken.add(name)
        return name
