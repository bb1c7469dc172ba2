"""What the commands print. Users' text is never read as markup."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.syntax import Syntax
from rich.table import Table

from autotune.db.records import Summary, Trial

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

# Seconds between lines of progress, where it goes to a log and not to a terminal.
_LOG_INTERVAL = 2


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    unit, scale = next(
        ((u, s) for u, s in (("s", 1), ("ms", 1e-3), ("us", 1e-6)) if seconds >= s), ("ns", 1e-9)
    )
    return f"{seconds / scale:.4g} {unit}"


def ratio(slow: float, fast: float) -> str:
    return f"{slow / fast if fast else 1:.2f}x"


def settings(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in config.items())


def as_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=vars))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(*headings, box=None, pad_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*map(str, row))
    # Piped, a row stays on one line however long it is.
    (out if out.is_terminal else Console(markup=False, emoji=False, width=10_000)).print(
        grid, soft_wrap=False
    )


def code(text: str, language: str) -> None:
    out.print(
        Syntax(text, language, theme="ansi_dark").highlight(text) if out.is_terminal else text
    )


def best(summary: Summary, default: Mapping[str, Any], console: Console = out) -> None:
    """What won, and by how much."""
    changed = [
        f"{name}={value} (default {default[name]})"
        for name, value in summary.config.items()
        if default.get(name, value) != value
    ]
    console.print(f"{summary.workload}  on {summary.target}", style="bold")
    console.print(
        f"  best     {duration(summary.time)}, {ratio(summary.default_time, summary.time)} the default's speed"
    )
    console.print(f"  default  {duration(summary.default_time)}")
    console.print(f"  winner   {', '.join(changed) or 'the default schedule'}")
    console.print(f"  config   {settings(summary.config)}")


def failures(trials: Sequence[Trial]) -> None:
    for status, count in Counter(trial.status for trial in trials).items():
        example = next(trial for trial in trials if trial.status == status)
        if status == "wrong":
            err.print(
                "A candidate gave a WRONG ANSWER. It was rejected, but this is a compiler bug.",
                style="bold red",
            )
        err.print(f"  {status}: {count}, such as {settings(example.config)}\n    {example.error}")


@contextmanager
def live(trials: int | None, seconds: float | None) -> Iterator[Callable[[Any], None]]:
    """Yields the function to call with each result. It draws only then, between measurements."""
    columns = BarColumn(20), TextColumn("{task.description}", markup=False)
    logged = 0.0
    with Progress(
        *columns, console=err, auto_refresh=False, transient=True, disable=not err.is_terminal
    ) as bar:
        task = bar.add_task("starting the workers", total=1 if trials or seconds else None)

        def update(result: Any) -> None:
            nonlocal logged
            done = max(
                result.trials / (trials or float("inf")), result.seconds / (seconds or float("inf"))
            )
            left = (
                f"{max(result.seconds * (1 / done - 1), 0):.0f} s left"
                if done
                else "until the gains stop"
            )
            line = f"{result.trials} trials, best {duration(result.time)}, {result.speedup:.2f}x the default, {left}"
            bar.update(task, completed=done, description=line, refresh=True)
            if not err.is_terminal and result.seconds >= logged + _LOG_INTERVAL:
                err.print(line)
                logged = result.seconds

        yield update
