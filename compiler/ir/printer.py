"""The IR as Python-like text, for people."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from autotune.compiler.ir.build import negation
from autotune.compiler.ir.expr import (
    FALSE,
    TRUE,
    Affine,
    Checked,
    Const,
    Expr,
    IfExpr,
    Invoke,
    Load,
    Op,
    Subscript,
    Var,
    affine_parts,
    linear,
)
from autotune.compiler.ir.operations import OPERATIONS, identity
from autotune.compiler.ir.rewrite import nodes
from autotune.compiler.ir.stmt import (
    FOREVER,
    NOTHING,
    Allocate,
    Block,
    Call,
    For,
    If,
    Poll,
    Program,
    Raise,
    Stmt,
    Store,
)
from autotune.compiler.ir.types import BOOL, INDEX

# Python's operators, from the loosest binding to the tightest.
_LEVELS = ["if", "or", "and", "not", "< <= == !=", "|", "^", "&", "<< >>", "+ -", "* / // %", "~"]
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_ATOM = len(_LEVELS)

Notes = Mapping[Any, str]


def show_program(program: Program, name: str = "kernel", notes: Mapping[Any, str] = {}) -> str:
    """`notes` has comments for loops, by their variables, and names for the programs called."""
    header = f"def {name}({', '.join(map(repr, program.params))}):"
    return "\n".join([header, *_indented(program.body, notes)])


def show(node: Stmt | Expr) -> str:
    return _Printer().text(node) if isinstance(node, Expr) else "\n".join(_lines(node, {}))


def _indented(stmt: Stmt, notes: Notes) -> Iterator[str]:
    return ("    " + line for line in _lines(stmt, notes))


def _lines(stmt: Stmt, notes: Notes) -> Iterator[str]:
    match stmt:
        case For(_, _, stop, body, _, proceed) if stop is FOREVER:
            yield f"while {show(proceed)}:"
            yield from _indented(body, notes)
        case For(var, start, stop, body, kind, proceed):
            bounds = f"{show(start)}, {show(stop)}".removeprefix("0, ")
            note = f"  # {notes[var]}" if var in notes else ""
            yield f"for {var.name} in {kind.value}({bounds}):{note}"
            if proceed is not TRUE:
                yield f"    if {show(negation(proceed))}: break"
            yield from _indented(body, notes)
        case Raise((error, message)):
            yield f"raise {error.__name__}({message!r})"
        case Poll():
            yield "stop_if_interrupted()"
        case Call(callee, windows):
            buffers = ", ".join(
                f"from {show(windows[b])}" if b in windows else b.name for b in callee.params
            )
            yield f"{notes.get(callee, 'group')}({buffers})"
        case If(condition, then, otherwise):
            yield f"if {show(condition)}:"
            yield from _indented(then, notes)
            if isinstance(otherwise, If):
                first, *rest = _lines(otherwise, notes)
                yield from ("el" + first, *rest)
            elif otherwise is not NOTHING:
                yield from ("else:", *_indented(otherwise, notes))
        case Allocate(buffers, body):
            yield from map(repr, buffers)
            yield from _lines(body, notes)
        case Block(()):
            yield "pass"
        case Block(stmts):
            for inner in stmts:
                yield from _lines(inner, notes)
        case Store():
            yield from _store_lines(stmt)


def _store_lines(store: Store) -> Iterator[str]:
    printer, target = _Printer(), show(store.target)
    reducer = None if store.first is TRUE else store.reducer
    if reducer and store.first is not FALSE:
        yield f"if {show(store.first)}: {target} = {identity(reducer, store.value.dtype)}"
    yield from printer.name_shared(store.value)
    value = printer.text(store.value)
    if reducer is None:
        yield f"{target} = {value}"
    elif symbol := OPERATIONS[reducer].symbol:
        yield f"{target} {symbol}= {value}"
    else:
        yield f"{target} = {reducer}({target}, {value})"


class _Printer:
    def __init__(self) -> None:
        self.names: dict[Expr, str] = {}

    def name_shared(self, root: Expr) -> Iterator[str]:
        """Assign each value that is used twice to a name: as a tree, a DAG can be huge."""
        order = nodes(root)
        uses = Counter(operand for node in order for operand in node.operands)
        for node in order:
            is_data = node.buffers and node.dtype is not INDEX and not isinstance(node, Load)
            if uses[node] > 1 and is_data:
                yield f"_{len(self.names)} = {self.text(node)}"
                self.names[node] = f"_{len(self.names)}"

    def text(self, expr: Expr, context: int = 0) -> str:
        text, precedence = self._spell(expr)
        return text if precedence >= context else f"({text})"

    def _spell(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case _ if expr in self.names:
                return self.names[expr], _ATOM
            case Var(name):
                return name, _ATOM
            case Const(value, dtype):
                return str(dtype.numpy.type(value)), _ATOM
            case Load(buffer, indices):
                subscript = f"[{', '.join(map(self.text, indices))}]" if indices else ""
                return buffer.name + subscript, _ATOM
            case Affine():
                return self._sum(expr), _PRECEDENCE["+"]
            case IfExpr(a, b, Const(False)) if expr.dtype is BOOL:
                return self._operation(Op("and", (a, b), BOOL))
            case IfExpr(a, Const(True), b) if expr.dtype is BOOL:
                return self._operation(Op("or", (a, b), BOOL))
            case IfExpr(condition, then, otherwise):
                return "{} if {} else {}".format(
                    *(self.text(part, 1) for part in (then, condition, otherwise))
                ), 0
            case Subscript(index):
                return f"checked({self.text(index)})", _ATOM
            case Checked(_, value):
                return f"checked({self.text(value)})", _ATOM
            case Invoke(intrinsic, args):
                texts = [", ".join(map(self.text, part)) for part in intrinsic.by_parameter(args)]
                parts = [
                    f"[{text}]" if p.shape else text for p, text in zip(intrinsic.params, texts)
                ]
                return f"{intrinsic.name}({', '.join(parts)})", _ATOM
            case Op("nonneg", (index,)):
                return self._inequality(index), _PRECEDENCE["<"]
            case _:
                assert isinstance(expr, Op)
                return self._operation(expr)

    def _operation(self, op: Op) -> tuple[str, int]:
        symbol = op.name if op.dtype is BOOL and op.name in _PRECEDENCE else None
        symbol = symbol or OPERATIONS[op.name].symbol
        if symbol is None:
            name = {"cast": f"{op.dtype}", "bitcast": f"as_{op.dtype}"}.get(op.name, op.name)
            return f"{name}({', '.join(map(self.text, op.args))})", _ATOM
        if len(op.args) == 1:
            level = _PRECEDENCE["not" if symbol == "not" else "~"]
            return symbol.replace("not", "not ") + self.text(op.args[0], level), level
        level = _PRECEDENCE[symbol]
        left = self.text(op.args[0], level + OPERATIONS[op.name].is_predicate)
        return f"{left} {symbol} {self.text(op.args[1], level + 1)}", level

    def _sum(self, index: Affine) -> str:
        product = _PRECEDENCE["*"]
        parts = [
            (factor, self.text(atom, product) + f" * {abs(factor)}" * (abs(factor) != 1))
            for atom, factor in index.terms
        ] + [(index.offset, str(abs(index.offset)))]
        added = " + ".join(text for sign, text in parts if sign > 0) or "0"
        return " - ".join([added, *(text for sign, text in parts if sign < 0)])

    def _inequality(self, index: Expr) -> str:
        terms, offset = affine_parts(index)
        greater = linear(term for term in terms if term[1] > 0)
        lesser = linear((atom, -factor) for atom, factor in terms if factor < 0)
        if isinstance(lesser, Const):
            return f"{self.text(greater)} >= {-offset}"
        return f"{self.text(lesser)} < {self.text(greater + offset + 1)}"
