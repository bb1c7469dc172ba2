"""The options that several commands take."""

import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Annotated, NamedTuple, TypeVar

import typer

from autotune import ops
from autotune.cli import display
from autotune.cli.arguments import UsageError, hint, parse
from autotune.compiled import prepare
from autotune.compiler.target import MAX_THREADS, Target
from autotune.search_space.knobs import Config, Knob, Setting
from autotune.workload import Workload

_Word = TypeVar("_Word", bound=str)

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_TRUTHS = {"on": "true", "yes": "true", "1": "true", "off": "false", "no": "false", "0": "false"}


def age(text: str) -> timedelta:
    if not (found := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])", text)):
        raise typer.BadParameter(f"{text!r} is no length of time, such as 30s, 10m, 12h, 90d or 4w")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def one_of(text: str, choices: Sequence[_Word]) -> _Word:
    for choice in choices:
        if choice == text.lower():
            return choice
    raise typer.BadParameter(f"{text!r} is not one of {', '.join(choices)}.{hint(text, choices)}")


def _operators(incomplete: str) -> list[str]:
    """With none, the shell completes the names of files."""
    return [name for name in ops.__all__ if name.startswith(incomplete)]


Words = Annotated[
    list[str],
    typer.Argument(
        metavar="WORKLOAD",
        help="An operator or file.py:function, then its arguments: shapes such as 512x512 or "
        "8x64:uint8, .npy files, or name=value.",
        autocompletion=_operators,
    ),
]
Db = Annotated[str | None, typer.Option("--db", help="The database: a path or a SQLAlchemy URL.")]
Threads = Annotated[int | None, typer.Option("--threads", min=1, help="Threads for the kernel.")]
Cpu = Annotated[
    str | None,
    typer.Option(
        "--target",
        help="The CPU, such as x86-64-v3 or aarch64. Default: this one.",
        autocompletion=lambda: ["host", "x86-64-v3", "x86-64-v4", "aarch64", "neoverse-n1"],
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KNOB=VALUE", help="Change one knob; may be repeated."),
]

# Those that choose among the database's records.
_WORDS = "Only workloads with these whole words, as `db list` shows them; * stands for any text."
OnlyWords = Annotated[list[str] | None, typer.Argument(metavar="[WORDS]", help=_WORDS)]
OnlyWorkload = Annotated[str | None, typer.Option("--workload", metavar="WORDS", help=_WORDS)]
OnlyCpu = Annotated[str | None, typer.Option("--target", help="Only this CPU; `host` is this one.")]
OnlyThreads = Annotated[
    int | None, typer.Option("--threads", min=1, max=MAX_THREADS, help="Only this many threads.")
]
Since = Annotated[
    timedelta | None,
    typer.Option(parser=age, metavar="AGE", help="Only what is newer than this, such as 12h."),
]


class Resolved(NamedTuple):
    workload: Workload
    target: Target
    script: str  # Python that makes the workload


def resolve(words: list[str], cpu: str | None, threads: int | None) -> Resolved:
    # What a user's file prints on import must not end up in a JSON document.
    with redirect_stdout(sys.stderr):
        workload, script = parse(words)
    try:
        own = workload.target(None)
        return Resolved(workload, Target(cpu or own.cpu, threads=threads or own.threads), script)
    except ValueError as error:
        raise UsageError(str(error)) from None


def changed_config(
    changes: list[str] | None, workload: Workload, db: str | None, target: Target
) -> Config | None:
    """The applied config with these changes; None if there are none."""
    if not changes:
        return None
    knobs, wishes = {knob.name: knob for knob in workload.space(target).knobs}, Config()
    for change in changes:
        name, equals, text = change.partition("=")
        if name not in knobs:
            raise UsageError(
                f"there is no knob {name!r}.{hint(name, knobs)}\n"
                f"  the knobs are: {', '.join(knobs) or 'none'}"
            )
        wishes[name] = _setting(knobs[name], text if equals else "true")
    wanted = prepare(workload, None, db, target).config | wishes
    for name, value in prepare(workload, wanted, None, target).config.items():
        if value != wanted[name]:
            display.remark(f"warning: the other knobs leave {name} at {value}, not {wanted[name]}")
    return wanted


def _setting(knob: Knob, text: str) -> Setting:
    choices = {str(choice).lower(): choice for choice in knob.choices}
    for spelling in (text.lower(), _TRUTHS.get(text.lower())):
        if spelling in choices:
            return choices[spelling]
    listed = ", ".join(map(str, knob.choices))
    raise UsageError(f"{knob.name} cannot be {text!r}\n  its choices are: {listed}")
