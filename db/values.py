"""What a stored value may be. Anything can edit a database or an export, so neither is trusted.

A check returns its value, or raises `ValueError` with what the value is not.
"""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, TypeVar, get_args

from autotune.db.records import Best, Machine, Part, Profile, Status, Subject, Trial

T = TypeVar("T")
Fields = Mapping[str, Any]  # of a row, or of a line of an export

STATUSES: tuple[Status, ...] = get_args(Status)
_SETTINGS = frozenset([bool, int, str])


def to_machine(fields: Fields) -> Machine:
    cpu, features = field(fields, "cpu", _name), field(fields, "features", _name)
    return Machine(cpu, features, field(fields, "threads", count))


def to_subject(fields: Fields) -> Subject:
    group, space = field(fields, "group", _name), field(fields, "space", _name)
    family, shape = optional(fields, "family", _name), optional(fields, "shape", _shape)
    return Subject(group, space, to_machine(fields), family or "", shape or ())


def to_part(fields: Fields) -> Part:
    prefix = field(fields, "prefix", lambda value: _name(value, longest=16))
    return Part(
        to_subject(fields), prefix, field(fields, "uses", lambda value: count(value, least=0))
    )


def to_trial(fields: Fields) -> Trial:
    status = field(fields, "status", _status)
    return Trial(
        field(fields, "config", _config),
        status,
        field(fields, "time", _seconds) if status == "ok" else optional(fields, "time", _seconds),
        optional(fields, "error", text),
        optional(fields, "code", _name),
        field(fields, "created", _moment),
    )


def to_best(fields: Fields) -> Best:
    return Best(
        field(fields, "config", _config),
        field(fields, "time", _seconds),
        field(fields, "default_time", _seconds),
        optional(fields, "default", _config) or {},
        field(fields, "created", _moment),
        optional(fields, "profile", _profile),
    )


def to_title(fields: Fields) -> tuple[str, str]:
    """A workload's digest and description."""
    return field(fields, "digest", _name), optional(fields, "description", text) or ""


def field(fields: Fields, name: str, check: Callable[[Any], T]) -> T:
    try:
        return check(fields[name])
    except KeyError:
        raise ValueError(f"{name} is missing") from None
    except ValueError as error:
        raise ValueError(f"{name} is {error}") from None


def optional(fields: Fields, name: str, check: Callable[[Any], T]) -> T | None:
    return None if fields.get(name) is None else field(fields, name, check)


def from_json(source: str) -> Any:
    try:
        return json.loads(source)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}: column {error.colno})") from None
    except (ValueError, RecursionError):
        raise ValueError("nested too deeply, or holds too long a number") from None


def text(value: object) -> str:
    if type(value) is str:
        return value
    raise ValueError("not a string")


def _name(value: object, longest: int = 64) -> str:
    if type(value) is str and len(value) <= longest and value.isprintable():
        return value
    raise ValueError(f"not a string of at most {longest} printable characters")


def count(value: object, least: int = 1) -> int:
    if type(value) is int and least <= value < 2**31:
        return value
    raise ValueError(f"not an integer from {least} to {2**31 - 1}")


def _seconds(value: Any) -> float:
    if type(value) in (int, float) and 0 <= value <= sys.float_info.max:
        return abs(float(value))
    raise ValueError("not a number of seconds, finite and not negative")


def _profile(value: object) -> Profile:
    with suppress(ValueError):
        if type(value) is dict:
            names = "operations", "bytes", "peak", "bandwidth"
            amounts = [field(value, name, _seconds) for name in names]
            return Profile(field(value, "loops", text), *amounts)
    raise ValueError("not an object with loops, operations, bytes, peak and bandwidth")


def _status(value: Any) -> Status:
    if value in STATUSES:
        return STATUSES[STATUSES.index(value)]
    raise ValueError(f"not one of {', '.join(STATUSES)}")


def _config(value: object) -> dict[str, Any]:
    if type(value) is dict and _SETTINGS.issuperset(map(type, value.values())):
        return value
    raise ValueError("not an object whose values are integers, booleans or strings")


def _shape(value: object) -> tuple[int, ...]:
    if type(value) is list and all(type(size) is int and abs(size) < 2**63 for size in value):
        return tuple(value)
    raise ValueError("not an array of 64-bit integers")


def _moment(value: object) -> datetime:
    return _parse_moment(text(value))


@lru_cache(maxsize=64)
def _parse_moment(source: str) -> datetime:
    """In UTC, to the second. Neighbouring trials mostly share theirs."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(source).replace(microsecond=0)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError("not a time such as 2030-01-31T12:00:00Z")
