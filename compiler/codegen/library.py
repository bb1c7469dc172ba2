"""Calls to the C library's math functions, for what the vector code leaves to it."""

from collections.abc import Sequence

from autotune.compiler.codegen.builder import Function
from autotune.compiler.codegen.values import Value, llvm_type, spread
from autotune.compiler.ir.types import FLOAT32


def library_call(fn: Function, name: str, args: Sequence[Value]) -> Value:
    dtype, lanes = args[0].dtype, max(arg.lanes for arg in args)
    scalar, callee = llvm_type(dtype), f"@{name}{'f' * (dtype is FLOAT32)}"
    signature = f"{scalar} {callee}({', '.join([scalar] * len(args))})"
    fn.module.declarations[callee] = f"declare {signature} memory(none) nounwind willreturn"
    vectors = [spread(fn, arg, lanes) for arg in args]
    if lanes > 1:
        callee = _lane_by_lane(fn, callee, vectors)
    text = fn.call(vectors[0].type, callee, *(each.typed for each in vectors), pure=True)
    return Value(text, dtype, lanes)


def _lane_by_lane(caller: Function, callee: str, vectors: Sequence[Value]) -> str:
    """The name of a function that loops over the lanes: one call keeps the caller small."""
    module, like = caller.module, vectors[0]
    name, scalar = f"{callee}.{like.suffix}", llvm_type(like.dtype)
    if name not in module.declarations:
        params = [f"{like.type} %x{n}" for n in range(len(vectors))]
        fn = Function(module, f"internal {like.type} {name}({', '.join(params)}) noinline")
        result = fn.alloca(like.lanes * like.dtype.size)
        with fn.loop("0", str(like.lanes)) as (lane, _):
            parts = [fn.value(f"extractelement {param}, i64 {lane}") for param in params]
            one = fn.call(scalar, callee, *(f"{scalar} {part}" for part in parts))
            fn.do(f"store {scalar} {one}, ptr {fn.offset(result, lane, scalar)}")
        fn.do(f"ret {like.type} {fn.value(f'load {like.type}, ptr {result}, align 8')}")
        module.declarations[name] = str(fn)
    return name
