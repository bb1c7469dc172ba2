"""The commands. Exit status: 0 done, 1 failed or nothing found, 2 wrong usage, 130 interrupted."""

import sys
import warnings
from contextlib import redirect_stdout
from enum import StrEnum
from typing import Annotated

import typer

from autotune.cli import display
from autotune.cli.arguments import UsageError, parse_workload
from autotune.cli.comparison import compare
from autotune.compiled import prepare
from autotune.compiler.target import Target
from autotune.database import Database
from autotune.errors import Error
from autotune.workload import Workload

app = typer.Typer(
    help="Search for a workload's fastest schedule, store it, and apply it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
database = typer.Typer(help="Look into the database.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(database, name="db")

Words = Annotated[
    list[str],
    typer.Argument(
        metavar="WORKLOAD",
        help="An operator or file.py:function, then its arguments: shapes such as 512x512 or "
        "8x64:uint8, .npy files, or name=value.",
    ),
]
Db = Annotated[str | None, typer.Option("--db", help="The database: a path or a SQLAlchemy URL.")]
Threads = Annotated[int | None, typer.Option("--threads", min=1, help="Threads for the kernel.")]
Cpu = Annotated[
    str | None, typer.Option("--target", help="The CPU, such as avx2. Default: this one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


class Stage(StrEnum):
    LOOPS = "loops"
    LOWERED = "lowered"
    LLVM = "llvm"
    ASM = "asm"
    SPACE = "space"


def _resolve(words: list[str], cpu: str | None, threads: int | None) -> tuple[Workload, Target]:
    # What a user's file prints on import must not end up in a JSON document.
    with redirect_stdout(sys.stderr):
        workload = parse_workload(words)
    try:
        own = workload.target(None)
        return workload, Target(cpu or own.cpu, threads=threads or own.threads)
    except ValueError as error:
        raise UsageError(str(error)) from None


@app.command()
def tune(
    words: Words,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many candidates.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(min=0.001, help="Stop after this long.")] = None,
    seed: Annotated[int | None, typer.Option(help="Seed the proposals.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes that compile.")] = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Search, and store the best. With no budget, stops when the gains do.

    Example: autotune tune matmul 512x512 512x512 --seconds 10
    """
    from autotune.tuner.tune import tune  # the other commands need not wait for Optuna

    workload, target = _resolve(words, cpu, threads)
    stored = Database(workload.location(db)).name
    try:
        with display.live(trials, seconds) as progress:
            result = tune(
                workload,
                trials=trials,
                seconds=seconds,
                seed=seed,
                db=db,
                target=target,
                workers=workers,
                progress=progress,
            )
    except KeyboardInterrupt:
        display.err.print(f"interrupted; the trials so far are stored in {stored}")
        raise
    console = display.err if json else display.out
    if workload.partition.groups:
        display.best(result, workload.space(target).default(), console)
        display.field("trials", f"{result.trials} in {result.seconds:.1f} s", console)
        display.field("stored", stored, console)
        display.failures(result.failures)
    else:
        console.print(f"{workload} has no loops to tune")
    if json:
        display.as_json(result)


@app.command()
def bench(
    words: Words, db: Db = None, threads: Threads = None, cpu: Cpu = None, json: Json = False
) -> None:
    """Check and time the applied schedule beside the default and NumPy.

    Example: autotune bench softmax 1024x1024
    """
    workload, target = _resolve(words, cpu, threads)
    found = compare(workload, db, target)
    if json:
        return display.as_json(found)
    display.heading(found.workload, found.target)
    times = {
        f"applied ({found.origin})": found.time,
        "default": found.default_time,
        "NumPy": found.numpy_time,
    }
    rows = [
        (name, display.duration(time), display.ratio(found.numpy_time, time))
        for name, time in times.items()
    ]
    return display.table(["", "time", "against NumPy"], rows)


@app.command()
def show(
    words: Words,
    stage: Annotated[
        Stage, typer.Option(help="How far along to show the code; or the knobs.")
    ] = Stage.LOOPS,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Print the applied schedule.

    Example: autotune show matmul 512x512 512x512 --stage asm
    """
    workload, target = _resolve(words, cpu, threads)
    compiled, space = prepare(workload, None, db, target), workload.space(target)
    if json:
        about = {"workload": str(workload), "target": str(target), "origin": compiled.origin}
        knobs = {"knobs": space.knobs, "size": space.size}
        shown = knobs if stage is Stage.SPACE else {"source": compiled.source(stage)}
        return display.as_json({**about, "config": compiled.config, **shown})
    display.err.print(f"# {workload} on {target}: the {compiled.origin} schedule", style="dim")
    if stage is not Stage.SPACE:
        language = {Stage.LLVM: "llvm", Stage.ASM: "gas"}.get(stage, "python")
        return display.code(compiled.source(stage), language)
    rows = [
        (knob.name, compiled.config[knob.name], knob.default, " ".join(map(str, knob.choices)))
        for knob in space.knobs
    ]
    display.table(["knob", "applied", "default", "choices"], rows)
    return display.out.print(display.counted(space.size, "config"))


@database.command("list")
def list_(db: Db = None, json: Json = False) -> None:
    """Each tuned workload, on each target.

    Example: autotune db list --json
    """
    source = Database(db)
    found = source.list()
    if json:
        display.as_json(found)
    elif found:
        display.summaries(found)
    else:
        display.err.print(f"nothing is tuned yet in {source.name}")


@database.command()
def best(
    words: Words, db: Db = None, threads: Threads = None, cpu: Cpu = None, json: Json = False
) -> None:
    """The stored best for a workload.

    Example: autotune db best matmul 512x512 512x512
    """
    workload, target = _resolve(words, cpu, threads)
    source = Database(workload.location(db))
    if not (found := source.best(workload, target=target)):
        raise Error(f"{workload} is not tuned for {target} in {source.name}")
    if json:
        return display.as_json(found)
    display.best(found, workload.space(target).default())
    return display.field("trials", str(found.trials))


@database.command()
def trials(
    words: Words, db: Db = None, threads: Threads = None, cpu: Cpu = None, json: Json = False
) -> None:
    """Every stored trial of a workload, oldest first.

    Example: autotune db trials matmul 512x512 512x512
    """
    workload, target = _resolve(words, cpu, threads)
    source = Database(workload.location(db))
    if not (found := source.trials(workload, target=target)):
        raise Error(f"{workload} has no trials for {target} in {source.name}")
    if json:
        return display.as_json(found)
    rows = [
        (t.status, display.duration(t.time), display.settings(t.config), t.error or "")
        for t in found
    ]
    return display.table(["status", "time", "config", "error"], rows)


# What a user's mistake raises: ours, or what NumPy or the user's own code would.
_MISTAKES = (
    Error,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    NameError,
    AttributeError,
    AssertionError,
    MemoryError,
    OSError,
    RuntimeError,
)


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: display.err.print(f"warning: {message}")
    try:
        app(prog_name="autotune")
    except (UsageError, *_MISTAKES) as error:
        display.err.print(f"error: {str(error) or type(error).__name__}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
