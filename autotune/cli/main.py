"""The commands. Exit status: 0 done, 1 failed or nothing found, 2 wrong usage, 130 interrupted."""

import math
import re
import sys
import time
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from autotune import clock
from autotune.cli import database, display, inspection, writing
from autotune.cli.arguments import UsageError
from autotune.cli.catalogue import CATALOGUE
from autotune.cli.options import Cpu, Db, Json, Threads, Words, age, resolve
from autotune.database import Database
from autotune.errors import Error

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"autotune {version('autotune')}")
        raise typer.Exit


@app.callback()
def root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Search for a workload's fastest schedule, store it, and apply it.

    \b
    Example: autotune tune matmul 512x512 512x512 --seconds 10
    """


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = age(text).total_seconds()
    if not 0 < seconds < math.inf:
        raise typer.BadParameter(f"{text} is not a positive number")
    return seconds


@app.command()
def tune(
    words: Words,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop after this many candidates.")
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            "--seconds", parser=_seconds, metavar="S", help="End after this long: 10, 5m."
        ),
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed the proposals.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes that compile.")] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the trials on this Dask cluster.")
    ] = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Search, and store the best. With no budget, stops when the gains do.

    \b
    Example: autotune tune matmul 512x512 512x512 --seconds 10
    """
    from autotune.tuner.tune import tune  # the other commands need not wait for Optuna

    workload, target, _ = resolve(words, None if cluster and not threads else cpu, threads)
    # A cluster knows its own CPUs, and how many threads they have.
    wish = cpu if cluster and not threads else target
    stored = Database(workload.location(db)).name
    # The budget is the whole command's. With none of it left, only the default is measured.
    left = seconds and max(seconds - (time.monotonic() - clock.STARTED), 1e-3)
    try:
        with display.live(trials, left) as progress:
            result = tune(
                workload,
                trials=trials,
                seconds=left,
                seed=seed,
                db=db,
                target=wish,
                workers=workers,
                cluster=cluster,
                progress=progress,
            )
    except KeyboardInterrupt:
        display.remark(f"interrupted; the trials so far are stored in {stored}")
        raise
    console = display.err if json else display.out
    if workload.partition.groups:
        display.best(result, result.default_config, console)
        display.field("trials", f"{result.trials} in {result.seconds:.1f} s", console)
        display.field("stored", stored, console)
        display.failures(result.failures)
    else:
        console.print(f"{workload} has no loops to tune")
    if json:
        display.as_json(result)


app.command()(inspection.bench)
app.command()(inspection.show)
app.command()(writing.report)
app.command("compile")(writing.compile_)
app.add_typer(database.app, name="db")


@app.command()
def workloads(json: Json = False) -> None:
    """List the built-in operators, each with a line to paste.

    \b
    Example: autotune workloads
    """
    found = [
        {"name": name, "about": about, "example": f"autotune tune {name} {arguments}"}
        for name, (about, arguments) in CATALOGUE.items()
    ]
    if json:
        return display.as_json(found)
    for each in found:
        display.out.print(f"# {each['about']}", style="dim")
        display.out.print(each["example"])
    return display.out.print("# Your own: autotune tune file.py:function 512x512", style="dim")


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


def _refuse_stray_passwords(words: list[str]) -> None:
    """Anywhere but in its place, a URL would be quoted in the message that refuses it."""
    for before, word in zip(["", *words], words):
        has_password = re.search(r"://.*(:.*@|password=)", word)
        if has_password and before != "--db" and not word.startswith("--db="):
            raise UsageError("a URL with a password goes after --db, and nowhere else")


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: display.remark(f"warning: {message}")
    try:
        _refuse_stray_passwords(sys.argv[1:])
        app(prog_name="autotune")
    except (UsageError, *_MISTAKES) as error:
        display.remark(f"error: {str(error) or type(error).__name__}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
