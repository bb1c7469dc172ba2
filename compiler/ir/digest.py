"""A structural hash: equal for programs that compute the same, whatever their names and lines."""

import hashlib
from itertools import count

from autotune.compiler.ir.expr import Affine, Checked, Const, Expr, Invoke, Load, Op, Subscript, Var
from autotune.compiler.ir.rewrite import children, evaluated, loads, walk
from autotune.compiler.ir.stmt import Allocate, Call, For, Program, Raise, Stmt, Store
from autotune.compiler.ir.types import Buffer


def digest_text(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def digest(program: Program, loosely: bool = False, sizeless: bool = False) -> str:
    """Programs that are equal `loosely` may differ in what no schedule depends on: the exact
    strides, and the length of an array that only data indexes, such as a sparse matrix's.
    With `sizeless` too, they may differ in all sizes and in the constants that follow from them."""
    # Variables and buffers stand for the order in which they are bound.
    names: dict[Expr | Buffer, object] = {}
    numbers = count()
    open_ended = _indexed_by_data(program) if loosely else set()

    def bind(item: Var | Buffer) -> object:
        names[item] = next(numbers)
        if isinstance(item, Var):
            return None
        shape = item.shape[1:] if item in open_ended else item.shape
        return (
            len(shape) if sizeless else shape,
            item.dtype,
            _stride_class(item) if loosely else item.strides,
        )

    def of_expr(expr: Expr) -> object:
        if expr not in names:
            operands = [of_expr(operand) for operand in expr.operands]
            match expr:
                case _ if sizeless and expr.is_pure:
                    names[expr] = digest_text(expr.dtype, sorted(repr(names[v]) for v in expr.vars))
                case Affine() if sizeless:
                    names[expr] = digest_text(sorted(map(repr, operands)))
                case Affine(terms, offset):
                    spelled = sorted(map(repr, zip(operands, (factor for _, factor in terms))))
                    names[expr] = digest_text(spelled, offset)
                case _:
                    names[expr] = digest_text(
                        type(expr).__name__, detail(expr), expr.dtype, operands
                    )
        return names[expr]

    def detail(node: Expr | Stmt) -> object:
        match node:
            case Const(value) | Op(value):
                return value
            case Load(buffer):
                return names[buffer]
            case Subscript(_, extent):
                return loosely or extent
            case Checked(fault=fault) | Raise(fault):
                return fault.error.__name__
            case Invoke(intrinsic):
                meanings = [intrinsic.definition, *(each.form for each in intrinsic.expansions)]
                params = [bind(param) for param in intrinsic.params]
                forms = [of_expr(form) if isinstance(form, Expr) else form for form in meanings]
                return params, forms, [sorted(each.features) for each in intrinsic.expansions]
            case For(var, kind=kind):
                return bind(var), kind.name
            case Allocate(buffers):
                return [bind(buffer) for buffer in buffers]
            case Store(target, _, reducer):
                return names[target.buffer], reducer
            case Call(callee):
                return digest(callee, loosely, sizeless), [names[arg.buffer] for arg in node.args]
            case _:
                return None

    def of_stmt(stmt: Stmt) -> object:
        own = type(stmt).__name__, detail(stmt)
        return own, [*map(of_expr, evaluated(stmt)), *map(of_stmt, children(stmt))]

    params = [[bind(buffer) for buffer in side] for side in (program.inputs, program.outputs)]
    return digest_text(params, of_stmt(program.body))


def _stride_class(buffer: Buffer) -> object:
    """The order of the axes in memory, and which are contiguous, reversed or broadcast."""
    strides = [stride for stride, extent in zip(buffer.strides, buffer.shape) if extent > 1]
    ranks = sorted(map(abs, strides))
    return [(ranks.index(abs(stride)), max(-2, min(stride, 2))) for stride in strides]


def _indexed_by_data(program: Program) -> set[Buffer]:
    """The inputs whose first index is always a checked one."""
    accesses = loads(*(expr for stmt in walk(program.body) for expr in evaluated(stmt)))
    plain = {
        load.buffer
        for load in accesses
        if not (load.indices and isinstance(load.indices[0], Subscript))
    }
    return {load.buffer for load in accesses if load.buffer in program.inputs} - plain
