"""The text of an export: a header, then a JSON object a line.

Each line says whose record it is, so lines may be deleted or reordered, and files joined.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from autotune.db import values
from autotune.db.records import Best, Makeup, Subject, Trial
from autotune.errors import DatabaseError

VERSION = 1
HEADER = json.dumps({"kind": "autotune export", "version": VERSION}) + "\n"

Record = Makeup | tuple[Subject, Best | Trial]

# Characters. A workload of 100,000 groups fits, and a file that is one endless line is not loaded.
_LONGEST_LINE = 1 << 24

_MACHINE = {"kind", "cpu", "features", "threads"}
_MEASURED = _MACHINE | {"group", "space", "config", "time", "created"}
_FIELDS = {
    "workload": _MACHINE | {"digest", "description", "parts"},
    "best": _MEASURED | {"default_time", "default", "family", "shape", "profile"},
    "trial": _MEASURED | {"status", "error", "code"},
}


def spell_moment(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


_encode = json.JSONEncoder(default=spell_moment, check_circular=False).encode


def to_line(record: Record) -> str:
    """In ASCII, which every editor leaves as it is."""
    fields: dict[str, Any]
    match record:
        case Makeup(digest, description, machine, parts):
            own = [_key(p.subject) | {"prefix": p.prefix, "uses": p.uses} for p in parts]
            fields = {"kind": "workload", "description": description, **vars(machine)}
            fields |= {"digest": digest, "parts": own}
        case subject, Best() as best:
            fields = {"kind": "best", **_key(subject), **vars(subject.machine), **vars(best)}
            if profile := fields.pop("profile"):
                fields["profile"] = vars(profile)
            fields |= {"family": subject.family, "shape": subject.shape} if subject.family else {}
        case subject, trial:
            fields = {"kind": "trial", **_key(subject), **vars(subject.machine)}
            fields |= {name: value for name, value in vars(trial).items() if value is not None}
    return _encode(fields) + "\n"


def _key(subject: Subject) -> dict[str, Any]:
    return {"group": subject.group, "space": subject.space}


def read(path: Path) -> Iterator[Record]:
    """Raises at the first bad line. Bytes that are not UTF-8 are kept, to name their line."""
    has_header = False
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if line.isspace():
                continue
            try:
                if record := _from_line(line, has_header):
                    yield record
            except ValueError as error:
                raise DatabaseError(
                    f"{path}, line {number}: {error}; nothing was imported"
                ) from None
            has_header = True
    if not has_header:
        raise DatabaseError(f"{path} is empty; nothing was imported")


def _from_line(line: str, has_header: bool) -> Record | None:
    """None for a header."""
    try:
        line.encode()
    except UnicodeEncodeError:
        raise ValueError("it is not UTF-8 text (if it is an export, save it as UTF-8)") from None
    if len(line) >= _LONGEST_LINE:
        raise ValueError(f"it is over {_LONGEST_LINE:,} characters long")
    # A byte-order mark comes in the middle of files that were joined.
    line = line.removeprefix("\ufeff")
    if not has_header and "autotune export" not in line:
        raise ValueError(f"an export is UTF-8 text that starts with {HEADER.strip()}")
    try:
        fields = values.from_json(line)
    except ValueError as error:
        raise ValueError(f"it is {error}") from None
    match fields:
        case {"kind": str(kind)} if kind in _FIELDS and has_header:
            if unknown := fields.keys() - _FIELDS[kind]:
                raise ValueError(f"a {kind} has no field {min(unknown)[:40]!r}")
            return _to_record(kind, fields)
        case {"kind": "autotune export"}:
            if (version := values.field(fields, "version", values.count)) > VERSION:
                raise ValueError(
                    f"the export has version {version}, and this autotune knows only up to "
                    f"version {VERSION}; upgrade autotune"
                )
            return None
    raise ValueError(f"it is neither the header nor an object of a kind in {', '.join(_FIELDS)}")


def _to_record(kind: str, fields: dict[str, Any]) -> Record:
    if kind != "workload":
        measured = values.to_best(fields) if kind == "best" else values.to_trial(fields)
        return values.to_subject(fields), measured
    machine, own = values.to_machine(fields), fields.get("parts")
    if type(own) is not list or not all(type(each) is dict for each in own):
        raise ValueError("parts is not an array of objects")
    parts = tuple(values.to_part(each | vars(machine)) for each in own)
    return Makeup(*values.to_title(fields), machine, parts)
