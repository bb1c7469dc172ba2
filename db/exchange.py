"""Exporting a database as text, and merging such text into one. Both hold a group at a time."""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import astuple
from itertools import groupby
from pathlib import Path
from typing import IO

from autotune.db import lines, rows
from autotune.db.connection import Connector, Transaction
from autotune.db.records import Best, Makeup, Subject, Tally, Trial
from autotune.db.selection import Selection
from autotune.db.store import last_tuned
from autotune.errors import DatabaseError


def export(connector: Connector, path: Path, selection: Selection, bests_only: bool) -> Tally:
    """The text depends on the records alone, never on the rows that hold them."""
    kinds: Counter[type] = Counter()
    with replacing(path) as file, connector.reading() as within:
        for record in _records(within, selection, bests_only) if within else ():
            file.write(lines.to_line(record) if kinds else lines.HEADER + lines.to_line(record))
            kinds[Makeup if isinstance(record, Makeup) else type(record[1])] += 1
        if not kinds:
            raise DatabaseError(f"found nothing to export in {connector.name}")
    return Tally(kinds[Trial], kinds[Best])


def _records(within: Transaction, selection: Selection, bests_only: bool) -> Iterator[lines.Record]:
    """The tuned workloads, then each group's best and trials."""
    bests = rows.read_bests(within, *selection.of_groups())
    makeups = rows.read_makeups(within, *selection.of_workloads())
    tuned = (makeup for makeup in makeups if last_tuned(makeup, bests))
    yield from sorted(
        tuned, key=lambda each: (each.description, astuple(each.machine), each.digest)
    )
    subjects = rows.read_subjects(within, *selection.of_groups())
    for subject in sorted(
        subjects, key=lambda each: (each.group, astuple(each.machine), each.space)
    ):
        if subject in bests:
            yield subject, bests[subject]
        if not bests_only:
            yield from (
                (subject, trial) for trial in _unseen(rows.read_trials(within, subject), [])
            )


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """The file changes all at once or not at all. A pipe or a device is written to as it is."""
    if path.exists() and not path.is_file():
        with path.open("w") as file:
            yield file
        return
    if path.exists():
        with path.open("r+b") as old:
            if old.read(16) == b"SQLite format 3\0":
                raise DatabaseError(f"{path} is a database, and would be overwritten")
    path = path.resolve()
    draft = path.with_name(f".autotune-{uuid.uuid4().hex}")
    try:
        with draft.open("x", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def merge(connector: Connector, path: Path) -> Tally:
    """Add what the database lacks, in one transaction that begins once every line is checked.
    Until then the trials wait in a temporary file, so that other writers need not."""
    makeups: list[Makeup] = []
    offers: defaultdict[Subject, list[tuple[Subject, Best]]] = defaultdict(list)
    offsets: dict[Subject, list[int]] = {}

    def trials_only() -> Iterator[tuple[Subject, Trial]]:
        for record in lines.read(path):
            match record:
                case Makeup():
                    makeups.append(record)
                case subject, Best() as best:
                    offers[subject].append((subject, best))
                case subject, Trial() as trial:
                    yield subject, trial

    with tempfile.TemporaryFile() as spool:
        for subject, run in groupby(trials_only(), lambda pair: pair[0]):
            offsets.setdefault(subject, []).append(spool.tell())
            pickle.dump([trial for _, trial in run], spool)

        def spooled(subject: Subject) -> Iterator[Trial]:
            for offset in offsets.get(subject, ()):
                spool.seek(offset)
                yield from pickle.load(spool)

        with connector.writing() as within:
            added = improved = 0
            for subject in {**offers, **offsets}:
                known = rows.read_trials(within, subject)
                new = _unseen(spooled(subject), known)
                rows.write_trials(within, subject, new)
                added += len(new)
                improved += _merge_best(within, offers[subject], [*known, *new])
            _merge_makeups(within, makeups)
    return Tally(added, improved)


def _unseen(trials: Iterable[Trial], known: Iterable[Trial]) -> list[Trial]:
    """Trials that agree in every field, down to the second of their creation, are one trial."""

    def identity(trial: Trial) -> Hashable:
        return tuple((vars(trial) | {"config": frozenset(trial.config.items())}).values())

    seen = set(map(identity, known))
    return [trial for key, trial in {identity(t): t for t in trials}.items() if key not in seen]


def _merge_best(
    within: Transaction, offers: list[tuple[Subject, Best]], trials: list[Trial]
) -> bool:
    """Times from two runs do not compare, since load and clocks differ. Gains over the default do:
    each was measured in one interleaved run. A config that is known to be faulty loses to any."""
    faulty = [trial.config for trial in trials if trial.status in ("wrong", "crashed")]

    def merit(best: Best) -> tuple[bool, float, float]:
        return (
            best.config not in faulty,
            best.default_time / best.time if best.time else 1,
            -best.time,
        )

    if not offers:
        return False
    subject, offered = max(offers, key=lambda offer: merit(offer[1]))
    if (held := rows.read_best(within, subject)) and merit(held) >= merit(offered):
        return False
    rows.write_best(within, subject, offered)
    return True


def _merge_makeups(within: Transaction, offers: list[Makeup]) -> None:
    """Where the two differ in the versions of their spaces, the one tuned last is listed."""
    bests = rows.read_bests(within)
    held = {(makeup.digest, makeup.machine): makeup for makeup in rows.read_makeups(within)}

    def recency(makeup: Makeup) -> float:
        return moment.timestamp() if (moment := last_tuned(makeup, bests)) else float("-inf")

    for offered in offers:
        key = offered.digest, offered.machine
        if key not in held or recency(offered) > recency(held[key]):
            rows.write_makeup(within, offered)
            held[key] = offered
