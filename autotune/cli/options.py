"""The options that several commands take."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from autotune.cli.arguments import UsageError, parse_workload
from autotune.compiler.target import Target
from autotune.workload import Workload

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


def resolve(words: list[str], cpu: str | None, threads: int | None) -> tuple[Workload, Target]:
    # What a user's file prints on import must not end up in a JSON document.
    with redirect_stdout(sys.stderr):
        workload = parse_workload(words)
    try:
        own = workload.target(None)
        return workload, Target(cpu or own.cpu, threads=threads or own.threads)
    except ValueError as error:
        raise UsageError(str(error)) from None
