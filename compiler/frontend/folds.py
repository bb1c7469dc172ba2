"""`sum(... for ...)` and its kin as loops, which are neither unrolled nor run past their answer."""

import ast
import math
from functools import lru_cache
from typing import Any

Comprehension = ast.GeneratorExp | ast.ListComp

_EXTREME = (
    "_total = None",
    "_total = _term if _total is None else _fold(_total, _term)",
    "if _total is None: raise ValueError('there are no items to choose from')\n return _total",
)
# What comes before the loops, inside them, and after them.
_FOLDS: dict[Any, tuple[str, str, str]] = {
    sum: ("_total = 0 if _start is None else _start", "_total = _total + _term", "return _total"),
    math.prod: ("_total = 1", "_total = _total * _term", "return _total"),
    any: ("pass", "if _term: return True", "return False"),
    all: ("pass", "if not _term: return False", "return True"),
    min: _EXTREME,
    max: _EXTREME,
}


def folded_terms(function: Any, call: ast.Call) -> Comprehension | None:
    """The comprehension that `call` folds to one value, if that is what it does."""
    if call.keywords or not any(function is fold for fold in _FOLDS):
        return None
    match call.args:
        case [ast.GeneratorExp() as terms]:
            return terms
        # A list is computed in full, even where its first item decides the answer.
        case [ast.ListComp() as terms] if function not in (any, all):
            return terms
        case [ast.GeneratorExp() | ast.ListComp() as terms, _] if function is sum:
            return terms
        case _:
            return None


@lru_cache(maxsize=1024)
def as_function(fold: Any, terms: Comprehension) -> ast.FunctionDef:
    """A function of the fold and the first iterable, which belongs to the enclosing scope."""
    before, step, after = _FOLDS[fold]
    headers: list[str] = []
    for clause in terms.generators:
        iterable = ast.unparse(clause.iter) if headers else "_items"
        headers.append(f"for {ast.unparse(clause.target)} in ({iterable}):")
        headers += [f"if ({ast.unparse(condition)}):" for condition in clause.ifs]
    lines = [" " * depth + header for depth, header in enumerate(headers)]
    lines += [" " * len(headers) + line for line in (f"_term = ({ast.unparse(terms.elt)})", step)]
    text = "\n ".join(["def _(_fold, _items, _start=None):", before, *lines, after])
    [function] = ast.parse(text).body
    for inner in ast.walk(function):
        ast.copy_location(inner, terms)
    assert isinstance(function, ast.FunctionDef)
    return function
