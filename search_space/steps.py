"""A schedule as the Python that makes it."""

import json
from collections.abc import Iterator
from typing import Any

from autotune.compiler.ir.intrinsic import Intrinsic
from autotune.compiler.ir.stmt import Program
from autotune.compiler.schedule.schedule import Schedule, Step
from autotune.search_space import intrinsics


def spell_steps(variable: str, program: Program, steps: list[Step]) -> Iterator[str]:
    """A line for each step, as applied to `program`, with the names that it brings."""
    schedule = Schedule(program)
    for name, args, kwargs in steps:
        words = [*map(_spell, args), *(f"{key}={_spell(value)}" for key, value in kwargs.items())]
        made = getattr(schedule, name)(*args, **kwargs)
        note = f"  # gives {made if isinstance(made, str) else ', '.join(made)}" if made else ""
        yield f"{variable}.{name}({', '.join(words)}){note}"


def _spell(value: Any) -> str:
    """A user's own intrinsic goes by its bare name."""
    match getattr(value, "intrinsic", value):
        case Intrinsic(name) as wanted:
            known = {
                **vars(intrinsics),
                **{f'bit_counters["{key}"]': each for key, each in intrinsics.bit_counters.items()},
            }
            found = (key for key, each in known.items() if getattr(each, "intrinsic", 0) is wanted)
            return next((f"at.intrinsics.{key}" for key in found), name)
        case str():
            return json.dumps(value, ensure_ascii=False)
        case list() | tuple():
            return f"[{', '.join(map(_spell, value))}]"
        case _:
            return str(value)
