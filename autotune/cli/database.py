"""The `db` commands."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from autotune.cli import display
from autotune.cli.arguments import UsageError
from autotune.cli.options import (
    Cpu,
    Db,
    Json,
    OnlyCpu,
    OnlyThreads,
    OnlyWords,
    OnlyWorkload,
    Since,
    Threads,
    Words,
    age,
    one_of,
    resolve,
)
from autotune.database import Database
from autotune.db.values import STATUSES
from autotune.errors import Error
from autotune.spelling import printable

app = typer.Typer(
    help="Look into the database, share it, and prune it.\n\n\b\nExample: autotune db list",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


Limit = Annotated[int | None, typer.Option(min=1, help="Only the latest so many.")]


@app.command("list")
def list_(
    words: OnlyWords = None,
    cpu: OnlyCpu = None,
    threads: OnlyThreads = None,
    since: Since = None,
    limit: Limit = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Each tuned workload, on each target, the latest last.

    \b
    Example: autotune db list matmul --target host --since 7d
    """
    source, text = Database(db), " ".join(words) if words else None
    found = source.list(text, target=cpu, threads=threads, since=since, limit=limit)
    if not found and (text, cpu, threads, since) != (None,) * 4:
        hint = "; words match whole, and * stands for any text" if text else ""
        raise Error(f"no tuned workload in {source.name} matches{hint}")
    if json:
        display.as_json(found)
    elif found:
        display.summaries(found)
    else:
        display.remark(f"nothing is tuned yet in {source.name}")


@app.command()
def best(
    words: Words, db: Db = None, threads: Threads = None, cpu: Cpu = None, json: Json = False
) -> None:
    """The stored best for a workload.

    \b
    Example: autotune db best matmul 512x512 512x512
    """
    workload, target, _ = resolve(words, cpu, threads)
    source = Database(workload.location(db))
    if not (found := source.best(workload, target=target)):
        raise Error(f"{workload} is not tuned for {target} in {source.name}")
    if json:
        return display.as_json(found)
    display.best(found, workload.space(target).default())
    return display.field("trials", str(found.trials))


@app.command()
def trials(
    words: Words,
    status: Annotated[
        list[str] | None,
        typer.Option(
            parser=lambda text: one_of(text, STATUSES),
            metavar="|".join(STATUSES),
            help="Only these; may be repeated.",
        ),
    ] = None,
    since: Since = None,
    fastest: Annotated[bool, _flag("--fastest", "Fastest first; --limit keeps those.")] = False,
    limit: Limit = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """The stored trials of a workload, group by group, oldest first.

    \b
    Example: autotune db trials matmul 512x512 512x512 --fastest --limit 5
    """
    workload, target, _ = resolve(words, cpu, threads)
    source = Database(workload.location(db))
    found = source.trials(
        workload, target=target, status=status or (), since=since, fastest=fastest, limit=limit
    )
    if not found:
        such = "such " if status or since is not None else ""
        raise Error(f"{workload} has no {such}trials for {target} in {source.name}")
    return display.as_json(found) if json else display.trials(found)


@app.command()
def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="It is replaced if it exists.")],
    bests_only: Annotated[bool, _flag("--bests-only", "Only what applying needs.")] = False,
    workload: OnlyWorkload = None,
    cpu: OnlyCpu = None,
    threads: OnlyThreads = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Write records as text, a line each, in a stable order.

    \b
    Example: autotune db export schedules.jsonl --bests-only
    """
    if str(file) == "-":
        raise UsageError("name a file; for a pipe, /dev/stdout")
    done = Database(db).export(
        file, workload=workload, target=cpu, threads=threads, bests_only=bests_only
    )
    display.remark(f"exported {display.tally(done)} to {file}")
    if json:
        display.as_json(done)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `db export` wrote.")],
    db: Db = None,
    json: Json = False,
) -> None:
    """Merge an export into the database, all of it or none.

    \b
    Example: autotune db import schedules.jsonl
    """
    destination = Database(db)
    done = destination.import_(file)
    if json:
        return display.as_json(done)
    return print(printable(f"added {display.tally(done)} to {destination.name}"))


@app.command()
def prune(
    older_than: Annotated[
        timedelta | None,
        typer.Option(parser=age, metavar="AGE", help="Only what is older than this, such as 90d."),
    ] = None,
    stale: Annotated[bool, _flag("--stale", "Only those of superseded search spaces.")] = False,
    other_machines: Annotated[bool, _flag("--other-machines", "Only other CPUs'.")] = False,
    failed: Annotated[bool, _flag("--failed", "Only trials that are neither ok nor slow.")] = False,
    keep: Annotated[int | None, typer.Option(min=0, help="Spare each group's N fastest.")] = None,
    workload: OnlyWorkload = None,
    cpu: OnlyCpu = None,
    threads: OnlyThreads = None,
    bests: Annotated[bool, _flag("--bests", "Drop the bests that match too.")] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Count, and change nothing.")] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Drop the trials that meet every condition given; with none, the stale ones. Bests stay.

    \b
    Example: autotune db prune --older-than 90d --keep 20 --dry-run
    """
    if bests and (failed or keep):
        raise UsageError("--failed and --keep spare the fastest, so they do not go with --bests")
    source = Database(db)
    done = source.prune(
        workload=workload,
        target=cpu,
        threads=threads,
        older_than=older_than,
        stale=stale,
        other_machines=other_machines,
        failed=failed,
        keep=keep,
        bests=bests,
        dry_run=dry_run,
    )
    if not (stale or other_machines or failed) and older_than is None and keep is None:
        display.remark(
            "only records of superseded search spaces are dropped by default; "
            "for more, see --older-than, --keep, --failed and --other-machines"
        )
    if json:
        return display.as_json({**vars(done), "dry_run": dry_run})
    verb = "would drop" if dry_run else "dropped"
    return print(printable(f"{verb} {display.tally(done)} from {source.name}"))
