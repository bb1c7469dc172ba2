"""The commands that write files for others: a library, and a report."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import display
from autotune.cli.arguments import UsageError
from autotune.cli.options import (
    Changes,
    Cpu,
    Db,
    Json,
    OnlyCpu,
    OnlyThreads,
    OnlyWords,
    Since,
    Threads,
    Words,
    changed_config,
    resolve,
)
from autotune.exported import export, names_for
from autotune.spelling import counted, printable


def compile_(
    words: Words,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="libNAME.so or NAME.o. NAME.h goes beside it.")
    ],
    name: Annotated[str | None, typer.Option(help="The C function. Default: NAME.")] = None,
    changes: Changes = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Write the applied schedule as a library for C, with its header.

    \b
    Example: autotune compile softmax 1024x1024 -o libsoftmax.so --target x86-64-v3
    """
    try:
        names_for(output, name)
    except ValueError as error:
        raise UsageError(str(error)) from None
    workload, target, _ = resolve(words, cpu, threads)
    config = changed_config(changes, workload, db, target)
    done = export(workload, output, name=name, config=config, db=db, target=target)
    if done.origin == "default" and done.config:
        display.remark(
            f"warning: {workload} is not tuned for {target}; this is the default schedule"
        )
    if json:
        return display.as_json(done)
    display.heading(done.workload, done.target)
    display.field("origin", done.origin)
    display.field("wrote", f"{done.path} and {done.header}")
    return display.field("call", f"{done.declaration};")


def report(
    words: OnlyWords = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="It is replaced if it exists.")
    ] = Path("report.html"),
    cpu: OnlyCpu = None,
    threads: OnlyThreads = None,
    since: Since = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Write one HTML file on what was tuned, and why it won.

    \b
    Example: autotune report -o report.html
    """
    from autotune.reporting.page import report  # the other commands need not wait for Matplotlib

    text = " ".join(words) if words else None
    count = report(output, text, db=db, target=cpu, threads=threads, since=since)
    if json:
        return display.as_json({"path": output, "workloads": count})
    return print(printable(f"wrote {output}, on {counted(count, 'workload')}"))
