"""Handing a parallel loop to the thread pool, which is

    struct {
        void (*run)(pool *, task, void *closure, int64_t count, int64_t threads, int64_t chunks);
        volatile int64_t interrupted;
    }

`run` cuts each thread's share of `count` iterations into `chunks`, and for each of those calls
`void task(void *closure, int64_t begin, int64_t end, int64_t thread)`.
"""

from collections.abc import Callable

from autotune.compiler.codegen.builder import Function
from autotune.compiler.ir.expr import TRUE
from autotune.compiler.ir.rewrite import walk
from autotune.compiler.ir.stmt import For, If

# Chunks for each thread. Iterations of unequal cost, such as the rows of a sparse matrix, need
# many to balance; taking a chunk costs some nanoseconds.
_EVEN_CHUNKS, _UNEVEN_CHUNKS = 8, 32

# Emits, in a task, the call that runs some iterations, and returns its status. It is given the
# task, the captured operands as loaded there, and the thread, the first iteration and the end.
Perform = Callable[[Function, list[str], str, str, str], str]


def run_on_threads(
    fn: Function,
    name: str,
    loop: For,
    count: str,
    threads: int,
    captured: list[str],
    perform: Perform,
) -> None:
    """If any task fails, `fn` returns its status."""
    task = fn.module.function(f"internal void @{name}(ptr %in, i64 %begin, i64 %end, i64 %thread)")
    # The closure's first field is the status, and the operands follow it.
    kinds = [operand.split()[0] for operand in captured]
    operands = [task.field(kind, "%in", 8 * n) for n, kind in enumerate(kinds, 1)]
    status = perform(task, operands, "%thread", "%begin", "%end")
    report = f"store atomic i32 {status}, ptr %in monotonic, align 4"
    task.branch(task.value(f"icmp ne i32 {status}, 0"), lambda: task.do(report), None)
    task.do("ret void")

    closure = fn.array(["i64 0", *captured])
    job = f"ptr @{name}", f"ptr {closure}", f"i64 {count}", f"i64 {threads}", f"i64 {_chunks(loop)}"
    fn.call("void", fn.field("ptr", "%pool", 0), "ptr %pool", *job)
    status = fn.field("i32", closure, 0)
    fn.return_unless(fn.value(f"icmp eq i32 {status}, 0"), status)


def is_interrupted(fn: Function) -> str:
    return fn.value(f"load volatile i64, ptr {fn.offset('%pool', 8)}")


def _chunks(loop: For) -> int:
    for stmt in walk(loop.body):
        if isinstance(stmt, For) and not (stmt.proceed is TRUE and stmt.stop.is_pure):
            return _UNEVEN_CHUNKS
        if isinstance(stmt, If) and not stmt.condition.is_pure:
            return _UNEVEN_CHUNKS
    return _EVEN_CHUNKS
