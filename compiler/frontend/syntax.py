"""A function's syntax tree, and which of its variables outlive each loop and branch."""

from __future__ import annotations

import ast
import linecache
import os
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType

from autotune.errors import UnsupportedError

Function = ast.FunctionDef | ast.Lambda

_IMPORTED_AT = time.time()


# For a frame that runs no syntax of its own.
NO_SYNTAX = ast.Lambda(ast.arguments([], [], None, [], [], None, []), ast.Constant(None))


@lru_cache(maxsize=1024)
def syntax_of(code: CodeType, file: str) -> Function | None:
    """None if Python keeps no source. A name such as <string> may stand for several texts."""
    linecache.checkcache(file)
    text, is_file = "".join(linecache.getlines(file)), os.path.isfile(file)
    candidates = [node for node in _functions(text) if _defines(node, code)]
    is_doubtful = os.path.getmtime(file) > _IMPORTED_AT if is_file else file == "<string>"
    if not candidates or (
        is_doubtful and code not in _compiled(compile(text, file, "exec", dont_inherit=True))
    ):
        if is_file:
            raise UnsupportedError(
                f"{file} has changed since {code.co_name} was defined; reload it"
            )
        return None
    # Of nested lambdas on one line, the innermost that holds all the code.
    return max(candidates, key=lambda node: node.col_offset)


@lru_cache(maxsize=16)
def _functions(text: str) -> list[Function]:
    try:
        return [node for node in ast.walk(ast.parse(text)) if isinstance(node, Function)]
    except SyntaxError:
        return []


def _defines(node: Function, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first = (
            min(each.lineno for each in node.decorator_list) if node.decorator_list else node.lineno
        )
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line or 0, column or 0), (last or 0, end_column))
        for line, last, column, end_column in code.co_positions()
        if end_column
    ]
    # Some instructions, such as the return, are placed at the whole lambda.
    inside = [span for span in spans if span[0] != (node.lineno, node.col_offset)]
    names = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args)]
    is_within = all(start <= first and last <= end for first, last in inside)
    return is_within and names == list(code.co_varnames[: code.co_argcount])


def _compiled(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _compiled(inner)


def last_item(name: str) -> str:
    """The variable that stands for `name[-1]`, while a loop appends to that list."""
    return f"{name}__last"


def asks_for_last(node: ast.AST) -> str | None:
    """The name, if this reads `name[-1]`."""
    match node:
        case ast.Subscript(ast.Name(name), ast.UnaryOp(ast.USub(), ast.Constant(1)), ast.Load()):
            return name
    return None


def assigned(*nodes: ast.AST) -> set[str]:
    """The variables that these statements or targets bind in their own scope."""
    names: set[str] = set()
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
                names.add(name)
            case ast.alias(name, asname):
                names.add(asname or name.split(".")[0])
            case ast.Call(ast.Attribute(ast.Name(name), "append")):
                names |= {last_item(name)} | assigned(*node.args)
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                names |= assigned(*ast.iter_child_nodes(node))
    return names


@lru_cache(maxsize=1024)
def locals_of(function: Function) -> frozenset[str]:
    return frozenset(assigned(*function.body) if isinstance(function.body, list) else ())


def used(node: ast.AST) -> set[str]:
    """The variables of the enclosing scope that a piece of syntax may read."""
    names = set().union(*map(used, ast.iter_child_nodes(node)))
    match node:
        case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
            return names | {name}
        case ast.Subscript() if owner := asks_for_last(node):
            return names | {last_item(owner)}
        case ast.Lambda(args) | ast.FunctionDef(_, args):
            own = {arg.arg for arg in ast.walk(args) if isinstance(arg, ast.arg)}
            return names - own | used(args)
        case ast.ListComp(_, clauses) | ast.GeneratorExp(_, clauses) | ast.DictComp(_, _, clauses):
            return names - assigned(*(clause.target for clause in clauses)) | used(clauses[0].iter)
        case _:
            return names


class Liveness:
    """For each loop and `if`, the variables that may be read later without being set first. For a
    loop, later includes its next iteration."""

    def __init__(self, function: Function) -> None:
        self.live: dict[ast.AST, set[str]] = {}
        body = function.body if isinstance(function.body, list) else []
        # A function that is kept may be called at any time, and reads its variables then.
        nodes = [node for stmt in body for node in ast.walk(stmt)]
        passed = {arg for node in nodes if isinstance(node, ast.Call) for arg in node.args}
        kept = [node for node in nodes if isinstance(node, Function) and node not in passed]
        self._always: set[str] = set().union(*map(used, kept))
        self._before(body, set(), set())

    def _before(self, stmts: Sequence[ast.stmt], live: set[str], at_head: set[str]) -> set[str]:
        for stmt in reversed(stmts):
            match stmt:
                case ast.If(test, body, orelse):
                    self.live[stmt] = live | self._always
                    arms = (self._before(arm, live, at_head) for arm in (body, orelse))
                    live = used(test).union(*arms)
                case ast.For() | ast.While():
                    live = self._loop(stmt, live | self._before(stmt.orelse, live, at_head))
                case ast.With(_, body):
                    live = self._before(body, live, at_head).union(*map(used, stmt.items))
                case ast.Break() | ast.Continue():
                    live = at_head
                case ast.Return() | ast.Raise():
                    live = used(stmt)
                case ast.Assign(targets):
                    live = live - assigned(*targets) | used(stmt)
                case _:
                    live = live | used(stmt)
        return live

    def _loop(self, loop: ast.For | ast.While, after: set[str]) -> set[str]:
        bound, test = (
            (assigned(loop.target), set())
            if isinstance(loop, ast.For)
            else (set(), used(loop.test))
        )
        at_head = after | test
        if loop in self.live:
            at_head |= self.live[loop]
        else:
            at_head |= self._before(loop.body, set(), set()) - bound
        self._before(loop.body, at_head, at_head)
        self.live[loop] = at_head | self._always
        return at_head | used(loop.iter) if isinstance(loop, ast.For) else at_head


@lru_cache(maxsize=1024)
def liveness(function: Function) -> dict[ast.AST, set[str]]:
    return Liveness(function).live
