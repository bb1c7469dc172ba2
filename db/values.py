"""What a stored value may be. Anything can edit a database or an export, so neither is trusted.

Each function returns the value, or raises `ValueError` with what it should have been.
"""

import json
import sys
from typing import Any, get_args

from autotune.db.records import Status

STATUSES: tuple[Status, ...] = get_args(Status)


def from_json(text: object) -> Any:
    try:
        return json.loads(text)  # type: ignore[arg-type]
    except (TypeError, RecursionError, json.JSONDecodeError):
        raise ValueError("not JSON") from None


def config(value: object) -> dict[str, Any]:
    if type(value) is dict and all(type(each) in (int, bool, str) for each in value.values()):
        return value
    raise ValueError("not an object whose values are integers, booleans or strings")


def seconds(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= sys.float_info.max:
        return float(value)
    raise ValueError("not a number of seconds")


def status(value: Any) -> Status:
    if value in STATUSES:
        return STATUSES[STATUSES.index(value)]
    raise ValueError(f"not one of {', '.join(STATUSES)}")


def shape(value: object) -> tuple[int, ...]:
    if type(value) is list and all(type(size) is int for size in value):
        return tuple(value)
    raise ValueError("not an array of integers")
