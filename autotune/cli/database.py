"""The `db` commands."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from autotune.cli import display
from autotune.cli.arguments import UsageError
from autotune.cli.options import Cpu, Db, Json, Threads, Words, resolve
from autotune.compiler.target import MAX_THREADS
from autotune.database import Database
from autotune.db.values import STATUSES
from autotune.errors import Error

app = typer.Typer(
    help="Look into the database, share it, and prune it.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", text)):
        raise typer.BadParameter(f"{text!r} is no age; write one as 30s, 10m, 12h, 90d or 4w")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def _status(text: str) -> str:
    if text not in STATUSES:
        raise typer.BadParameter(f"{text!r} is not one of {', '.join(STATUSES)}")
    return text


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


_WORDS = "Only workloads with these whole words, as `db list` shows them; * stands for any text."
OnlyWorkload = Annotated[str | None, typer.Option("--workload", metavar="WORDS", help=_WORDS)]
OnlyCpu = Annotated[str | None, typer.Option("--target", help="Only this CPU; `host` is this one.")]
OnlyThreads = Annotated[
    int | None, typer.Option("--threads", min=1, max=MAX_THREADS, help="Only this many threads.")
]
Since = Annotated[
    timedelta | None,
    typer.Option(parser=_age, metavar="AGE", help="Only what is newer than this, such as 12h."),
]
Limit = Annotated[int | None, typer.Option(min=1, help="Only the latest so many.")]


@app.command("list")
def list_(
    words: Annotated[list[str] | None, typer.Argument(metavar="[WORDS]", help=_WORDS)] = None,
    cpu: OnlyCpu = None,
    threads: OnlyThreads = None,
    since: Since = None,
    limit: Limit = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Each tuned workload, on each target, the latest last.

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

    Example: autotune db best matmul 512x512 512x512
    """
    workload, target = resolve(words, cpu, threads)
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
            parser=_status, metavar="|".join(STATUSES), help="Only these; may be repeated."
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

    Example: autotune db trials matmul 512x512 512x512 --fastest --limit 5
    """
    workload, target = resolve(words, cpu, threads)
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

    Example: autotune db import schedules.jsonl
    """
    destination = Database(db)
    done = destination.import_(file)
    if json:
        return display.as_json(done)
    return print(display.printable(f"added {display.tally(done)} to {destination.name}"))


@app.command()
def prune(
    older_than: Annotated[
        timedelta | None,
        typer.Option(parser=_age, metavar="AGE", help="Only what is older than this, such as 90d."),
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
    return print(display.printable(f"{verb} {display.tally(done)} from {source.name}"))
