"""The commands that say how fast a schedule is, and what it does."""

from enum import StrEnum
from typing import Annotated

import typer

from autotune.cli import display
from autotune.cli.comparison import compare
from autotune.cli.options import (
    Changes,
    Cpu,
    Db,
    Json,
    Threads,
    Words,
    changed_config,
    one_of,
    resolve,
)
from autotune.compiled import prepare
from autotune.search_space.knobs import Config
from autotune.search_space.space import Space
from autotune.spelling import counted, duration, rate, ratio, settings

_ORIGINS = {
    "given": "the applied config, with your changes",
    "tuned": "tuned for this workload and target",
    "transferred": "transferred from the nearest tuned shape or thread count",
    "default": "the default, as this workload is not tuned",
}


class Stage(StrEnum):
    LOOPS = "loops"
    LOWERED = "lowered"
    LLVM = "llvm"
    ASM = "asm"
    SPACE = "space"
    STEPS = "steps"


def bench(
    words: Words,
    changes: Changes = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Check and time a schedule beside the default and NumPy.

    \b
    Example: autotune bench softmax 1024x1024 --set parallel=false
    """
    workload, target, _ = resolve(words, cpu, threads)
    found = compare(workload, changed_config(changes, workload, db, target), db, target)
    if json:
        return display.as_json(found)
    times = {f"applied ({found.applied_origin})": found.applied_time, "default": found.default_time}
    times = (
        ({" ".join(changes): found.time} if changes else {}) | times | {"NumPy": found.numpy_time}
    )
    rows = [
        (
            name,
            duration(time),
            rate(found.operations, found.bytes, time),
            f"{found.limit_time / time:.0%}" if found.limit_time else "-",
            ratio(found.numpy_time, time),
        )
        for name, time in times.items()
    ]
    display.heading(found.workload, found.target)
    display.table(["", "time", "rate", "of the limit", "against NumPy"], rows)
    display.out.print()
    display.field("origin", _ORIGINS[found.origin])
    display.field("config", settings(found.config) or "no knobs")
    return display.field("checked", "each gives what NumPy gives")


def show(
    words: Words,
    stage: Annotated[
        Stage,
        typer.Option(
            parser=lambda text: one_of(text, list(Stage)),
            metavar="|".join(Stage),
            autocompletion=lambda: list(Stage),
            help="How far along to show the code; or the knobs; or the schedule as a script.",
        ),
    ] = Stage.LOOPS,
    changes: Changes = None,
    db: Db = None,
    threads: Threads = None,
    cpu: Cpu = None,
    json: Json = False,
) -> None:
    """Print the applied schedule.

    \b
    Example: autotune show matmul 512x512 512x512 --stage asm --set rows=4
    """
    workload, target, script = resolve(words, cpu, threads)
    compiled = prepare(workload, changed_config(changes, workload, db, target), db, target)
    space = workload.space(target)
    source = "" if stage is Stage.SPACE else compiled.source(stage)
    source = f"{script}\n\n{source}" if stage is Stage.STEPS else source
    if json:
        about = {"workload": str(workload), "target": str(target), "origin": compiled.origin}
        knobs = {"knobs": space.knobs, "size": space.size}
        shown = knobs if stage is Stage.SPACE else {"source": source}
        return display.as_json({**about, "config": compiled.config, **shown})
    display.remark(f"# {workload} on {target}: the {compiled.origin} schedule", "dim")
    if stage is Stage.SPACE:
        return _knobs(space, compiled.config)
    return display.code(source, {Stage.LLVM: "llvm", Stage.ASM: "gas"}.get(stage, "python"))


def _knobs(space: Space, config: Config) -> None:
    rows = [
        (knob.name, config[knob.name], knob.default, " ".join(map(str, knob.choices)))
        for knob in space.knobs
    ]
    display.table(["knob", "applied", "default", "choices"], rows)
    display.out.print(f"{counted(len(rows), 'knob')}, {counted(space.size, 'config')}")
