"""What the commands print. Users' text is never read as markup, nor as terminal controls."""

from __future__ import annotations

import json
import math
import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.syntax import Syntax
from rich.table import Table

from autotune.db.lines import spell_moment
from autotune.db.records import Summary, Tally, Trial
from autotune.reporting.lexer import loop_lexer
from autotune.spelling import counted, duration, printable, ratio, settings

if TYPE_CHECKING:
    from autotune.tuner.tune import Result

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

# Seconds between lines of progress, where it goes to a log and not to a terminal.
_LOG_INTERVAL = 2


def remark(message: str, style: str = "") -> None:
    err.print("\n".join(map(printable, message.split("\n"))), style=style)


def as_json(document: Any) -> None:
    def plain(value: object) -> object:
        if isinstance(value, Path):
            return str(value)
        return spell_moment(value) if isinstance(value, datetime) else vars(value)

    print(json.dumps(document, indent=2, default=plain))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if out.is_terminal:
        grid = Table(*headings, box=None, pad_edge=False)
        for column in grid.columns:
            column.overflow = "fold"
        for row in cells:
            grid.add_row(*row)
        out.print(grid, soft_wrap=False)
        return
    # Piped, a row stays on one line however long it is.
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells)]
    for row in [list(headings), *cells]:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths))
        print("  ".join(padded).rstrip())


def code(text: str, language: str) -> None:
    coloured = Syntax(text, loop_lexer() if language == "python" else language, theme="ansi_dark")
    out.print(coloured.highlight(text) if out.is_terminal else text)


def heading(workload: str, target: str, console: Console = out) -> None:
    console.print(printable(f"{workload} on {target}"), style="bold")


def field(label: str, text: str, console: Console = out) -> None:
    """On a terminal, long text wraps between words and stays in its column."""
    width = max(console.width, 40) if console.is_terminal else sys.maxsize
    start = f"  {label:<9}"
    text = printable(text.replace("\n", " "))
    lines = textwrap.wrap(text, width - len(start), break_long_words=False, break_on_hyphens=False)
    console.print(start + f"\n{' ' * len(start)}".join(lines))


def best(summary: Summary, default: Mapping[str, Any], console: Console = out) -> None:
    """What won, and by how much."""
    changed = {
        name: value for name, value in summary.config.items() if default.get(name, value) != value
    }
    speed = f"{ratio(summary.default_time, summary.time)} as fast as the default"
    heading(summary.workload, summary.target, console)
    if changed:
        field("best", f"{duration(summary.time)}, {speed}", console)
        field("default", duration(summary.default_time), console)
        field("changed", settings({k: f"{default[k]}->{v}" for k, v in changed.items()}), console)
    else:
        field("best", f"{duration(summary.time)}, by the default schedule", console)
    field("config", settings(summary.config) or "no knobs", console)


def summaries(found: Sequence[Summary]) -> None:
    rows = []
    for each in found:
        times = duration(each.time), duration(each.default_time)
        speedup = ratio(each.default_time, each.time)
        if each.untuned_groups:
            speedup += f", without {counted(each.untuned_groups, 'untuned group')}"
        rows.append((each.workload, each.target, each.trials, *times, speedup))
    table(["workload", "target", "trials", "best", "default", "speed-up"], rows)


def trials(found: Sequence[Trial]) -> None:
    rows = []
    for trial in found:
        created = spell_moment(trial.created) if trial.created else "-"
        outcome = trial.status, duration(trial.time)
        rows.append((*outcome, created, settings(trial.config), trial.error or ""))
    table(["status", "time", "created", "config", "error"], rows)


def tally(found: Tally) -> str:
    return f"{counted(found.trials, 'trial')} and {counted(found.bests, 'best')}"


def failures(trials: Sequence[Trial]) -> None:
    for status, count in Counter(trial.status for trial in trials).items():
        example = next(trial for trial in trials if trial.status == status)
        field(status, f"{counted(count, 'trial')}, such as {settings(example.config)}", err)
        field("", example.error or "", err)
    if any(trial.status == "wrong" for trial in trials):
        err.print("Wrong answers were rejected, but they show a compiler bug.", style="bold red")


@contextmanager
def live(trials: int | None, seconds: float | None) -> Iterator[Callable[[Result], None]]:
    """Yields the function to call with each result. It draws only then, between measurements."""
    columns = BarColumn(16), TextColumn("{task.description}", markup=False)
    is_log, logged = not err.is_terminal, 0.0
    with Progress(*columns, console=err, auto_refresh=False, transient=True, disable=is_log) as bar:
        task = bar.add_task("timing the default", total=1 if trials or seconds else None)

        def update(result: Result) -> None:
            nonlocal logged
            done = max(result.trials / (trials or math.inf), result.seconds / (seconds or math.inf))
            line = _progress(result, done)
            bar.update(task, completed=done, description=line, refresh=True)
            if is_log and result.seconds >= logged + _LOG_INTERVAL:
                err.print(line)
                logged = result.seconds

        yield update


def _progress(result: Result, done: float) -> str:
    """`done` is the part of the budget that is spent, and 0 if there is no budget."""
    left = max(result.seconds * (1 / done - 1), 0) if done else None
    clock = f"{result.seconds:.0f} s so far" if left is None else f"{left:.0f} s left"
    speed = f"best {duration(result.time)}, {result.speedup:.2f}x the default"
    return f"{counted(result.trials, 'trial')}, {speed}, {clock}"
