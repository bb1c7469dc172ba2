"""What tuning and compiling write and look up. Each method is one transaction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from autotune.db import rows
from autotune.db.connection import Connector, Transaction
from autotune.db.location import Location
from autotune.db.records import Best, History, Machine, Makeup, Part, Subject, Summary, Trial
from autotune.db.selection import EVERYTHING, Selection


class Store:
    """A malformed row is left out of every answer, with a warning."""

    def __init__(self, location: Location | None = None) -> None:
        self.connector = Connector(location)
        self.name = self.connector.name

    def add_workload(
        self, digest: str, description: str, machine: Machine, parts: Sequence[Part]
    ) -> None:
        with self.connector.writing() as within:
            rows.write_makeup(within, Makeup(digest, description, machine, tuple(parts)))

    def add_trial(self, subject: Subject, trial: Trial) -> None:
        self.add_trials(subject, [trial])

    def add_trials(self, subject: Subject, trials: Iterable[Trial]) -> None:
        """Many cost little more than one, since it is the commit that waits for the disk."""
        if trials := list(trials):
            with self.connector.writing() as within:
                rows.write_trials(within, subject, trials)

    def set_best(self, subject: Subject, best: Best) -> None:
        with self.connector.writing() as within:
            rows.write_best(within, subject, best)

    def drop_best(self, subject: Subject) -> None:
        with self.connector.writing() as within:
            rows.delete_best(within, subject)

    def best(self, subject: Subject) -> Best | None:
        with self.connector.reading() as within:
            return rows.read_best(within, subject) if within else None

    def trials(self, subject: Subject) -> list[Trial]:
        """Oldest first."""
        with self.connector.reading() as within:
            return rows.read_trials(within, subject) if within else []

    def count(self, subject: Subject) -> int:
        with self.connector.reading() as within:
            return rows.count_trials(within, subject) if within else 0

    def neighbours(self, subject: Subject) -> list[tuple[Subject, Best]]:
        """The bests of this group and of its family on the same CPU, for any number of threads
        and any version of the space, less the subject's own."""
        with self.connector.reading() as within:
            found = rows.read_neighbours(within, subject) if within else []
        return [(other, best) for other, best in found if other != subject]

    def uses(self, digest: str, machine: Machine) -> dict[Subject, int]:
        """How often a call of the workload ran each of its groups, when it was last tuned."""
        selection = Selection(digest=digest, **vars(machine))
        with self.connector.reading() as within:
            found = rows.read_makeups(within, *selection.of_workloads()) if within else []
        return {part.subject: part.uses for makeup in found for part in makeup.parts}

    def summaries(
        self, selection: Selection = EVERYTHING, since: datetime | None = None
    ) -> list[Summary]:
        """One for each workload and machine that has a best for some group, in the order in which
        they last got one."""
        with self.connector.reading() as within:
            return [summary for summary, *_ in _tuned(within, selection, since)] if within else []

    def histories(
        self, selection: Selection = EVERYTHING, since: datetime | None = None
    ) -> list[History]:
        """The same workloads, each with all its records."""
        found = []
        with self.connector.reading() as within:
            for summary, makeup, bests in _tuned(within, selection, since) if within else ():
                assert within
                groups = (
                    (part, bests.get(part.subject), rows.read_trials(within, part.subject))
                    for part in makeup.parts
                )
                found.append(History(summary, tuple(groups)))
        return found


def _tuned(
    within: Transaction, selection: Selection, since: datetime | None
) -> list[tuple[Summary, Makeup, Mapping[Subject, Best]]]:
    bests, dated = rows.read_bests(within, *selection.of_groups()), []
    for makeup in rows.read_makeups(within, *selection.of_workloads()):
        tuned_at = last_tuned(makeup, bests)
        if tuned_at and tuned_at >= (since or tuned_at):
            count = sum(rows.count_trials(within, part.subject) for part in makeup.parts)
            dated.append((tuned_at, (summary_of(makeup, bests, count), makeup, bests)))
    return [found for _, found in sorted(dated, key=lambda pair: pair[0])]


def last_tuned(makeup: Makeup, bests: Mapping[Subject, Best]) -> datetime | None:
    found = (bests.get(part.subject) for part in makeup.parts)
    return max((best.created for best in found if best and best.created), default=None)


def summary_of(makeup: Makeup, bests: Mapping[Subject, Best], count: int) -> Summary:
    found = [(p.prefix, p.uses, bests[p.subject]) for p in makeup.parts if p.subject in bests]
    summary = summarize(makeup.description, makeup.machine, count, found)
    return replace(summary, untuned_groups=len(makeup.parts) - len(found))


def summarize(
    description: str, machine: Machine, count: int, found: Sequence[tuple[str, int, Best]]
) -> Summary:
    """`found` has each group's prefix, number of uses, and best."""
    return Summary(
        workload=description,
        target=str(machine),
        trials=count,
        time=sum(uses * best.time for _, uses, best in found),
        default_time=sum(uses * best.default_time for _, uses, best in found),
        config={
            prefix + name: value for prefix, _, best in found for name, value in best.config.items()
        },
    )
