"""`np.einsum`, as a series of products of two operands."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from autotune.compiler.frontend.extents import Extent, bounds
from autotune.compiler.frontend.library.broadcasting import broadcast, equated
from autotune.compiler.frontend.library.elementwise import as_array, astype, element
from autotune.compiler.frontend.library.formulas import operation, reducer_for
from autotune.compiler.frontend.library.numbers import (
    accumulator,
    as_scalar,
    operand_type,
    promoted,
)
from autotune.compiler.frontend.trace import Trace
from autotune.compiler.frontend.values import AXES, Array
from autotune.compiler.ir.build import const
from autotune.compiler.ir.expr import ZERO, Expr
from autotune.compiler.ir.types import BOOL, DType, dtype_of

# Letters are numbered by their code. The axes of an ellipsis count back from -1.
Labels = tuple[int, ...]
# With more operands than this, each step takes the cheapest pair without looking ahead.
_MOST_SEARCHED = 5


class Term(NamedTuple):
    array: Array
    labels: Labels


def einsum(
    trace: Trace,
    *operands: Any,
    dtype: Any = None,
    optimize: Any = False,
    order: Any = None,
    casting: Any = "safe",
) -> Any:
    """The order of the products is always optimized."""
    arrays, inputs, output = _parse(trace, operands)
    labelled = [_spelled_out(given, array.ndim) for given, array in zip(inputs, arrays)]
    counts = Counter(label for labels in labelled for label in labels)
    batch = sorted(label for label in counts if label < 0)
    if output is None:
        output = [..., *sorted(label for label, n in counts.items() if n == 1 and label >= 0)]
    result = _spelled_out(output, len(batch) + len(output) - output.count(...))
    if len(set(result)) < len(result) or not counts.keys() >= set(result):
        raise ValueError("einsum: each subscript of the output must be an input's, and not repeat")
    kind = dtype_of(dtype) if dtype else promoted(*map(operand_type, arrays))
    if not all(np.can_cast(array.dtype.numpy, kind.numpy, casting) for array in arrays):
        raise TypeError(f"einsum cannot cast its operands to {kind} by the rule {casting!r}")

    terms = [_diagonal(trace, *each) for each in zip(arrays, labelled)]
    if len(terms) == 1 and len(result) == len(counts) and result:
        return _arranged(terms[0], result)
    extents, aligned = broadcast(trace, [_arranged(term, tuple(counts)) for term in terms])
    sizes = dict(zip(counts, extents))
    for n, (array, (_, labels)) in enumerate(zip(aligned, terms)):
        own = _arranged(Term(array, tuple(counts)), labels)
        terms[n] = Term(astype(trace, own, kind.numpy, copy=False), labels)
    array = astype(trace, _contracted(trace, terms, result, sizes, kind), kind.numpy, copy=False)
    return array if result else as_scalar(trace, array)


def _parse(trace: Trace, operands: tuple[Any, ...]) -> tuple[list[Array], list[list[Any]], Any]:
    """The arrays, their subscripts, and the output's if they are given."""
    if not operands or not isinstance(operands[0], str):
        given = trace.static(operands[1::2] + operands[-1:] * (len(operands) % 2), "a subscript")
        arrays, lists = operands[:-1:2], [list(each) for each in given]
        inputs, output = lists[: len(arrays)], lists[-1] if len(operands) % 2 else None
    else:
        text, arrays = operands[0].replace(" ", ""), operands[1:]
        if not re.fullmatch(r"([a-zA-Z,]|\.\.\.)*(->([a-zA-Z]|\.\.\.)*)?", text):
            raise ValueError(f"einsum: {operands[0]!r} is not a valid list of subscripts")
        left, arrow, right = text.replace("...", ".").partition("->")
        *inputs, output = (
            [... if letter == "." else ord(letter) for letter in word]
            for word in (*left.split(","), right)
        )
        output = output if arrow else None
    if len(inputs) != len(arrays) or not arrays:
        raise ValueError(f"einsum has subscripts for {len(inputs)} operands, not {len(arrays)}")
    return [as_array(trace, each) for each in arrays], inputs, output


def _spelled_out(labels: list[Any], rank: int) -> Labels:
    if labels.count(...) == 1 and len(labels) <= rank + 1:
        at = labels.index(...)
        return (*labels[:at], *range(len(labels) - 1 - rank, 0), *labels[at + 1 :])
    if ... in labels or len(labels) != rank:
        raise ValueError(f"einsum: the subscripts do not fit an array with {rank} axes")
    return tuple(labels)


def _diagonal(trace: Trace, array: Array, labels: Labels) -> Term:
    """The view in which no label repeats."""
    extents: dict[int, Extent] = {}
    for label, extent in zip(labels, array.shape):
        problem = "einsum: the axes of one operand that have one subscript differ in length"
        extents[label] = equated(trace, extents.get(label, extent), extent, problem)
    axes = dict(zip(extents, AXES))
    return Term(array.view([*extents.values()], [axes[label] for label in labels]), (*extents,))


def _arranged(term: Term, labels: Labels) -> Array:
    """The view with an axis for each label. Those that it drops or adds have one element."""
    extents, axes = dict(zip(term.labels, term.array.shape)), dict(zip(labels, AXES))
    shape = [extents.get(label, 1) for label in labels]
    return term.array.view(shape, [axes.get(label, ZERO) for label in term.labels])


def _contracted(
    trace: Trace, terms: list[Term], result: Labels, sizes: dict[int, Extent], kind: DType
) -> Array:
    def product(factors: list[Term], kept: Labels) -> Term:
        summed = [*dict.fromkeys(n for term in factors for n in term.labels if n not in kept)]

        def value(indices: Sequence[Expr]) -> Expr:
            at = dict(zip([*kept, *summed], indices))
            first, *rest = (
                element(trace, array, [at[n] for n in labels], accumulator(kind))
                for array, labels in factors
            )
            term = operation("mul", first, *rest) if rest else first
            # Even a lone product is added to zero, which drops the sign of a zero.
            return (
                term
                if summed or kept is not result
                else operation("add", term, const(0, term.dtype))
            )

        shape, over = ([sizes[label] for label in each] for each in (kept, summed))
        return Term(trace.reduce(reducer_for("add", kind is BOOL), shape, over, value), kept)

    most = dict(zip(sizes, bounds([*sizes.values()])))
    for pair in _order([term.labels for term in terms], result, most)[1][:-1]:
        kept = _kept([term.labels for term in terms], pair, result)
        others = [term for n, term in enumerate(terms) if n not in pair]
        terms = [*others, product([terms[n] for n in pair], kept)]
    return product(terms, result).array


def _kept(terms: list[Labels], pair: Sequence[int], result: Labels) -> Labels:
    """The labels of a pair that are still needed once it is multiplied."""
    needed = set(result).union(*(labels for n, labels in enumerate(terms) if n not in pair))
    return tuple(dict.fromkeys(label for n in pair for label in terms[n] if label in needed))


def _order(
    terms: list[Labels], result: Labels, sizes: dict[int, int]
) -> tuple[int, list[tuple[int, int]]]:
    """The least cost, and the pairs that have it. Each product goes to the end of the list."""

    def cost(pair: tuple[int, int]) -> int:
        work, stored = {*terms[pair[0]], *terms[pair[1]]}, _kept(terms, pair, result)
        return math.prod(map(sizes.__getitem__, work)) + math.prod(map(sizes.__getitem__, stored))

    def after(pair: tuple[int, int]) -> tuple[int, list[tuple[int, int]]]:
        others = [labels for n, labels in enumerate(terms) if n not in pair]
        later, pairs = _order([*others, _kept(terms, pair, result)], result, sizes)
        return cost(pair) + later, [pair, *pairs]

    pairs = sorted(combinations(range(len(terms)), 2), key=cost)
    return min(map(after, pairs[:1] if len(terms) > _MOST_SEARCHED else pairs), default=(0, []))
