"""Letting Ctrl-C stop a long kernel."""

from dataclasses import replace

from autotune.compiler.ir.facts import Facts
from autotune.compiler.ir.rewrite import map_children
from autotune.compiler.ir.size import trips, work
from autotune.compiler.ir.stmt import For, Poll, Stmt, block

# A loop of this many instructions takes some milliseconds.
LONG = 1 << 24
# A poll is a load and a branch, which a body this large does not notice.
_LARGE_BODY = 256
# With this many iterations even the smallest body takes a second.
_ENDLESS = 1 << 31


def insert_polls(stmt: Stmt, facts: Facts | None = None) -> Stmt:
    facts = facts or Facts()
    if not isinstance(stmt, For):
        return map_children(stmt, lambda child: insert_polls(child, facts))
    inside = facts.inside(stmt.var, stmt.start, stmt.stop)
    count, each = trips(stmt, facts), max(work(stmt.body, inside), 1)
    if count * each < LONG:
        return stmt
    polls = [Poll()] if count > 1 and (each >= _LARGE_BODY or count >= _ENDLESS) else []
    return replace(stmt, body=block([*polls, insert_polls(stmt.body, inside)]))
