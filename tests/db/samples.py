"""Records to fill a database with, at no cost in tuning."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from autotune.compiler.target import Target
from autotune.db.records import Best, Machine, Part, Profile, Subject, Trial

MACHINE = Machine("znver4", "features", 2)
SUBJECT = Subject("group", "space", MACHINE)
PROFILE = Profile("for i in range(8):\n    out[i] = ü[i]", 8e7, 4e6, 1e11, 5e10)


def days_ago(days):
    return datetime.now(UTC).replace(microsecond=0) - timedelta(days=days)


def fill(store, description, machine=MACHINE, space="space", age=0):
    """A workload of one group. Its trials: three ok, the last of them the best, and a crash."""
    subject = Subject(f"group of {description}", space, machine, "family", (8, 8))
    store.add_workload(f"key of {description}", description, machine, [Part(subject, "", 1)])
    trials = [
        Trial({"tile": 1, "pack": False}, "ok", 3e-3, None, "code 1"),
        Trial({"tile": 2, "pack": True}, "crashed", None, "SIGSEGV\nin ü"),
        Trial({"tile": 4, "pack": True}, "ok", 1e-3, None, "code 4"),
        Trial({"tile": 8, "pack": True}, "ok", 1.1e-3, None, "code 8"),
    ]
    store.add_trials(subject, [replace(trial, created=days_ago(age)) for trial in trials])
    best = Best(trials[-1].config, 1e-3, 3e-3, trials[0].config, days_ago(age), PROFILE)
    store.set_best(subject, best)
    return subject


def pretend_tuned(store, workload):
    """Store the default config as the best. Returns the subject of the workload's one group."""
    (part,) = workload.parts(Target())
    store.add_workload(workload.record_key, str(workload), part.subject.machine, [part])
    store.set_best(part.subject, Best(workload.space(Target()).default(), 1.0, 1.0))
    return part.subject
