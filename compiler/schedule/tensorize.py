"""Replacing a loop with an intrinsic that computes the same."""

from dataclasses import replace

from autotune.compiler.ir.build import all_of, conjuncts, const, if_expr, neutral
from autotune.compiler.ir.expr import FALSE, TRUE, Expr, Invoke, Load, Op, Var
from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.operations import REDUCERS
from autotune.compiler.ir.printer import show
from autotune.compiler.ir.rewrite import bottom_up, substitution
from autotune.compiler.ir.stmt import NOTHING, For, If, Kind, Program, Stmt, Store, when
from autotune.compiler.ir.types import Buffer
from autotune.compiler.schedule.kinds import set_kind
from autotune.compiler.schedule.navigate import edited, find_loop, refusal

Bindings = dict[Buffer, Expr]


def tensorize(program: Program, name: str, intrinsic: Intrinsic) -> Program:
    """An intrinsic that is a reduction replaces a loop of its own length. An elementwise one
    replaces the body of a loop of any length, which becomes a vector loop.

    for k in range(4):                            =>    c[j] = dot4(c[j], [a[0], ... a[3]],
        c[j] += int32(a[k]) * int32(b[k, j])                              [b[0, j], ... b[3, j]])
    """
    _, loop = find_loop(program, name)
    action = f"tensorize loop {name} with {intrinsic.name}"
    body, guards = loop.body, list[Expr]()
    while isinstance(body, If) and body.otherwise is NOTHING and body.condition.is_pure:
        guards += conjuncts(body.condition)
        body = body.then
    if not isinstance(body, Store):
        raise refusal(action, loop, "its body must be a single store")
    if intrinsic.pattern:
        return edited(program, loop, _reduction(loop, guards, body, intrinsic, action))
    bindings = match(intrinsic.definition, body.value, {})
    if bindings is None or any(param.shape or param not in bindings for param in intrinsic.params):
        raise refusal(action, loop, f"{show(body.value)} is not {show(intrinsic.definition)}")
    call = Invoke(intrinsic, tuple(bindings[param] for param in intrinsic.params))
    return set_kind(edited(program, body, replace(body, value=call)), name, Kind.VECTOR)


def _reduction(
    loop: For, guards: list[Expr], store: Store, intrinsic: Intrinsic, action: str
) -> Stmt:
    pattern, target = intrinsic.pattern, store.target
    assert pattern is not None
    if loop.extent != pattern.extent:
        raise refusal(action, loop, f"its extent must be {pattern.extent}; split it first")
    if store.reducer != pattern.reducer or loop.var in target.vars:
        raise refusal(action, loop, f"it must reduce into one element, by {pattern.reducer}")
    bindings = match_term(
        intrinsic, substitution({loop.var: loop.var + loop.start})(store.value), loop.var
    )
    if bindings is None:
        raise refusal(action, loop, f"{show(store.value)} is not {show(pattern.term)}")
    # Past a tail's end the operands are zeros, which must then contribute nothing.
    tail = all_of(guard for guard in guards if loop.var in guard.vars)
    nothing = neutral(pattern.reducer, target.dtype)
    if tail is not TRUE and _on_zeros(pattern.term) is not nothing:
        raise refusal(action, loop, "it has a tail, which zeros cannot pad")
    args = [if_expr(substitution({loop.var: loop.start})(store.first), nothing, target)]
    for param in intrinsic.params[1:]:
        for step in range(param.size):
            element = substitution({loop.var: const(step, loop.var.dtype)})(bindings[param])
            inside = substitution({loop.var: loop.start + step})(tail) if param.shape else TRUE
            args.append(if_expr(inside, element, const(0, param.dtype)))
    update = replace(store, value=Invoke(intrinsic, tuple(args)), reducer=None, first=FALSE)
    return when(all_of(map(substitution({loop.var: loop.start}), guards)), update)


def match_term(intrinsic: Intrinsic, term: Expr, var: Var) -> Bindings | None:
    """What each parameter stands for, if `term`, reduced over `var`, is the intrinsic's own."""
    assert intrinsic.pattern is not None
    bindings = match(substitution({intrinsic.pattern.var: var})(intrinsic.pattern.term), term, {})
    if bindings is None or set(bindings) != set(intrinsic.params[1:]):
        return None
    fits = all(param.shape or var not in value.vars for param, value in bindings.items())
    return bindings if fits else None


def match(pattern: Expr, expr: Expr, bindings: Bindings) -> Bindings | None:
    """Extend `bindings` so that `pattern` is `expr`. A load in the pattern stands for anything."""
    if pattern.dtype is not expr.dtype:
        return None
    if isinstance(pattern, Load):
        return (
            {**bindings, pattern.buffer: expr}
            if bindings.get(pattern.buffer, expr) is expr
            else None
        )
    if not pattern.buffers or not isinstance(pattern, Op):
        return bindings if pattern is expr else None
    if not isinstance(expr, Op) or expr.name != pattern.name:
        return None
    for args in [expr.args, expr.args[::-1]] if expr.name in REDUCERS else [expr.args]:
        found: Bindings | None = bindings
        for part, arg in zip(pattern.args, args):
            found = None if found is None else match(part, arg, found)
        if found is not None:
            return found
    return None


def _on_zeros(term: Expr) -> Expr:
    def zero(expr: Expr) -> Expr:
        return const(0, expr.dtype) if isinstance(expr, Load) and expr.indices else expr

    return bottom_up(zero, lambda expr: expr.buffers)(term)
