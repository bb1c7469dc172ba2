"""The commands. Exit status: 0 done, 1 failed or nothing found, 2 wrong usage, 130 interrupted."""

import sys
import warnings
from enum import StrEnum
from typing import Annotated

import typer

from autotune.cli import database, display
from autotune.cli.arguments import UsageError
from autotune.cli.comparison import compare
from autotune.cli.options import Cpu, Db, Json, Threads, Words, resolve
from autotune.compiled import prepare
from autotune.database import Database
from autotune.errors import Error

app = typer.Typer(
    help="Search for a workload's fastest schedule, store it, and apply it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(database.app, name="db")


class Stage(StrEnum):
    LOOPS = "loops"
    LOWERED = "lowered"
    LLVM = "llvm"
    ASM = "asm"
    SPACE = "space"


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

    workload, target = resolve(words, cpu, threads)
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
    workload, target = resolve(words, cpu, threads)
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
    workload, target = resolve(words, cpu, threads)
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
    warnings.showwarning = lambda message, *_, **__: display.remark(f"warning: {message}")
    try:
        app(prog_name="autotune")
    except (UsageError, *_MISTAKES) as error:
        display.remark(f"error: {str(error) or type(error).__name__}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
