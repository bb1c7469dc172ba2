"""What the database has for a group: its own best, or what its neighbours can teach it."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from autotune.compiler.target import Target
from autotune.db.location import Location, named, resolve
from autotune.db.records import Best, Subject
from autotune.search_space.knobs import Config, turned
from autotune.search_space.space import GroupSpace
from autotune.search_space.transfer import adapted, distance
from autotune.workload import Workload

if TYPE_CHECKING:
    from autotune.db.store import Store

Source = Literal["tuned", "transferred"]

# Doublings of size or thread count past which a neighbour fills the caches too differently.
_NEAR = 2.5
# Some of a neighbour's gain is particular to its own shape: this much, and more for each doubling.
_PARTICULAR, _PER_DOUBLING = 1.06, 0.1
_HINTS = 4


def stored_configs(
    workload: Workload, target: Target, location: Location | None
) -> dict[GroupSpace, tuple[Source, Config]]:
    if isinstance(place := resolve(location), Path) and not os.path.exists(place):
        if named(location):
            message = f"there is no database {place} within reach; using default schedules"
            warnings.warn(message, stacklevel=4)
        return {}
    from autotune.db.store import Store  # SQLAlchemy takes a fifth of a second to import

    store, found = Store(location), dict[GroupSpace, tuple[Source, Config]]()
    for space, part in zip(workload.space(target).parts.values(), workload.parts(target)):
        best = store.best(part.subject)
        if best and space.allows(best.config):
            found[space] = "tuned", best.config
        elif best:
            warnings.warn(
                f"ignoring a malformed config for {workload} in {store.name}", stacklevel=4
            )
        elif (config := _transferred(store, space, part.subject)) is not None:
            found[space] = "transferred", config
    return found


def hints(store: Store, space: GroupSpace, subject: Subject) -> list[Config]:
    """Where a search starts: its neighbours' bests, and those of older versions of its space."""
    found = []
    for _, other, best in _by_distance(store, subject)[:_HINTS]:
        for wishes in (turned(best.config, best.default), best.config):
            found.append(adapted(space, wishes, other.shape))
    return found


def _transferred(store: Store, space: GroupSpace, subject: Subject) -> Config | None:
    """The defaults follow from the shape, so only what tuning changed in them is handed on."""
    for far, other, best in _by_distance(store, subject):
        # A record of this very group, if it is not the one that was looked for, is stale.
        is_stale = (other.group, other.machine) == (subject.group, subject.machine)
        if far <= _NEAR and other.family == subject.family and best.default and not is_stale:
            is_worth = best.time * (_PARTICULAR + _PER_DOUBLING * far) < best.default_time
            wishes = turned(best.config, best.default) if is_worth else {}
            # A shape that its tiles divide has no tails, and so says nothing about partitioning.
            wishes.pop("partition", None)
            return adapted(space, wishes, other.shape)
    return None


def _by_distance(store: Store, subject: Subject) -> list[tuple[float, Subject, Best]]:
    def far(other: Subject) -> float:
        shape = subject.shape if other.group == subject.group else other.shape
        return distance((*subject.shape, subject.machine.threads), (*shape, other.machine.threads))

    found = [(far(other), other, best) for other, best in store.neighbours(subject)]
    return sorted(found, key=lambda each: each[0])
