"""The expression language, shared by stages and loops.

Expressions are interned: building the same one twice gives the same object. So they form a DAG,
compare and hash by identity, and carry their free variables. Sums of indices have one normal form,
`Affine`, which `+`, `-` and `*` build. All other nodes are built by the functions in `build`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

from autotune.compiler.ir.types import BOOL, INDEX, Buffer, DType

if TYPE_CHECKING:
    from autotune.compiler.ir.intrinsic import Intrinsic

Number = bool | int | float
Terms = tuple[tuple["Expr", int], ...]

_nodes: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()


class _Interned(type):
    def __call__(cls, *parts: Any) -> Any:
        if cls is Var:
            return super().__call__(*parts)
        # Equality is too weak for constants: 0.0 == -0.0, and NaN differs from itself.
        key = (repr(parts[0]), parts[1]) if cls is Const else (cls, *parts)
        if (node := _nodes.get(key)) is None:
            node = _nodes[key] = super().__call__(*parts)
        return node


class Expr(metaclass=_Interned):
    """A scalar value. Evaluating it changes nothing, though it may raise a `Fault`."""

    dtype: DType
    operands: tuple[Expr, ...]
    vars: frozenset[Var]
    buffers: frozenset[Buffer]
    depth: int
    choices: int  # how deeply conditionals nest in it
    is_pure: bool  # reads no memory and cannot fail, so it may be evaluated anywhere

    def _summarize(self, dtype: DType, operands: tuple[Expr, ...], *reads: Buffer) -> None:
        variables: frozenset[Var] = frozenset()
        buffers, depth = frozenset(reads), 0
        choices = max((operand.choices for operand in operands), default=0) + isinstance(
            self, IfExpr
        )
        is_pure = not isinstance(self, Load | Subscript | Checked)
        for operand in operands:
            variables |= operand.vars
            buffers |= operand.buffers
            depth = max(depth, operand.depth + 1)
            is_pure &= operand.is_pure
        self.__dict__.update(dtype=dtype, operands=operands, vars=variables, buffers=buffers)
        self.__dict__.update(depth=depth, choices=choices, is_pure=is_pure)

    def __add__(self, other: Expr | int) -> Expr:
        if isinstance(other, int):
            return linear([(self, 1)], other)
        return linear([(self, 1), (other, 1)])

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -other

    def __rsub__(self, other: int) -> Expr:
        return linear([(self, -1)], other)

    def __mul__(self, factor: int) -> Expr:
        return linear([(self, factor)])

    def __neg__(self) -> Expr:
        return self * -1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Var(Expr):
    """An index variable. Two variables differ even if their names agree."""

    name: str

    def __post_init__(self) -> None:
        self._summarize(INDEX, ())
        self.__dict__["vars"] = frozenset([self])


@dataclass(frozen=True, eq=False)
class Const(Expr):
    value: Number
    dtype: DType

    def __post_init__(self) -> None:
        self._summarize(self.dtype, ())


@dataclass(frozen=True, eq=False)
class Affine(Expr):
    """`offset` plus a sum of atoms times coefficients. No atom is an `Affine` or a `Const`."""

    terms: Terms
    offset: int

    def __post_init__(self) -> None:
        self._summarize(INDEX, tuple(atom for atom, _ in self.terms))


@dataclass(frozen=True, eq=False)
class Op(Expr):
    """An operation from the table in `operations`. Evaluates all its arguments; never traps."""

    name: str
    args: tuple[Expr, ...]
    dtype: DType

    def __post_init__(self) -> None:
        self._summarize(self.dtype, self.args)


@dataclass(frozen=True, eq=False)
class IfExpr(Expr):
    """Evaluates only the chosen arm, so the other arm's loads may be out of bounds."""

    condition: Expr
    then: Expr
    otherwise: Expr

    def __post_init__(self) -> None:
        self._summarize(self.then.dtype, (self.condition, self.then, self.otherwise))


@dataclass(frozen=True, eq=False)
class Load(Expr):
    """An element of a buffer. The indices are in bounds wherever this is evaluated."""

    buffer: Buffer
    indices: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._summarize(self.buffer.dtype, self.indices, self.buffer)


class Fault(NamedTuple):
    """An exception that a kernel may raise at run time."""

    error: type[BaseException]
    message: str


@dataclass(frozen=True, eq=False)
class Checked(Expr):
    """`value`; but raises unless `condition` holds."""

    condition: Expr
    value: Expr
    fault: Fault

    def __post_init__(self) -> None:
        self._summarize(self.value.dtype, (self.condition, self.value))


@dataclass(frozen=True, eq=False)
class Subscript(Expr):
    """An index as Python takes it: it counts from the end if negative, and raises if outside."""

    index: Expr
    extent: int
    fault: Fault

    def __post_init__(self) -> None:
        self._summarize(INDEX, (self.index,))


@dataclass(frozen=True, eq=False)
class Invoke(Expr):
    """A use of an intrinsic. The elements of its parameters follow each other in `args`."""

    intrinsic: Intrinsic
    args: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._summarize(self.intrinsic.definition.dtype, self.args)


TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)
ZERO = Const(0, INDEX)


def as_index(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Const(value, INDEX)


def affine_parts(index: Expr) -> tuple[Terms, int]:
    """Any index as its terms and its offset."""
    if isinstance(index, Affine):
        return index.terms, index.offset
    if isinstance(index, Const):
        return (), int(index.value)
    return ((index, 1),), 0


def linear(terms: Iterable[tuple[Expr, int]], offset: int = 0) -> Expr:
    """The normal form of a sum of indices times constants."""
    total: dict[Expr, int] = {}
    for index, factor in terms:
        parts, constant = affine_parts(index)
        offset += constant * factor
        for atom, coefficient in parts:
            total[atom] = total.get(atom, 0) + coefficient * factor
    kept = [term for term in total.items() if term[1]]
    if not kept:
        return Const(offset, INDEX)
    if len(kept) > 1:
        kept.sort(key=lambda term: (-abs(term[1]), _spelling(term[0]), id(term[0])))
    elif kept[0][1] == 1 and offset == 0:
        return kept[0][0]
    return Affine(tuple(kept), offset)


def _spelling(expr: Expr) -> str:
    """An order on terms that is the same in every process, so that cached code is found again."""
    match expr:
        case Var(name):
            return name
        case Const(value):
            return str(value)
        case Op(name, args):
            return f"{name}({','.join(map(_spelling, args))})"
        case Affine(terms, offset):
            return "+".join(f"{_spelling(atom)}*{factor}" for atom, factor in terms) + f"+{offset}"
        case _:
            return ",".join(map(_spelling, expr.operands))
