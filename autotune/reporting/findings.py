"""What a group's records show: how near it came to the limit, and which knobs mattered."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import optuna

from autotune.db.records import Best, History, Trial
from autotune.spelling import rate

# With fewer timed trials, importances are noise.
LEAST_TRIALS = 10
# Importance is how far the settings of this share of the trials, the fastest, differ from all.
_LEADERS = 0.2


@dataclass(frozen=True)
class Setting:
    value: Any
    excess: float | None  # of its fastest trial over the fastest of all; None if none was timed
    trials: int


@dataclass(frozen=True)
class KnobFinding:
    name: str
    importance: float | None
    settings: list[Setting]


def throughput(history: History) -> tuple[str, float | None]:
    """A workload's rate, and its share of the limit, if all its tuned groups have a profile."""
    tuned = [(part.uses, best.profile) for part, best, _ in history.groups if best]
    known = [(uses, profile) for uses, profile in tuned if profile]
    if len(known) < len(tuned) or not (seconds := history.summary.time):
        return "-", None
    operations = sum(uses * profile.operations for uses, profile in known)
    nbytes = sum(uses * profile.bytes for uses, profile in known)
    limit = sum(uses * profile.limit for uses, profile in known)
    return rate(operations, nbytes, seconds), limit / seconds


def knob_findings(best: Best, trials: Sequence[Trial]) -> list[KnobFinding]:
    """The most important first."""
    fastest = min((trial.time for trial in trials if trial.time), default=0)
    weights, found = importances(best, trials), []
    for name, chosen in best.config.items():
        times: dict[Any, list[float]] = defaultdict(list, {chosen: []})
        for trial in trials:
            if name in trial.config:
                times[trial.config[name]].append(trial.time or math.inf)
        settings = []
        for value in sorted(times, key=lambda value: (isinstance(value, str), value)):
            least = min(times[value], default=math.inf)
            excess = least / fastest - 1 if least < math.inf else None
            settings.append(Setting(value, excess, len(times[value])))
        found.append(KnobFinding(name, weights.get(name), settings))
    return sorted(found, key=lambda knob: -(knob.importance or 0))


def importances(best: Best, trials: Sequence[Trial]) -> dict[str, float]:
    """By Optuna's PED-ANOVA. It goes by rank, so a trial that was cut short counts as last."""
    ranked = [
        t for t in trials if t.status in ("ok", "slow") and t.config.keys() == best.config.keys()
    ]
    times = [trial.time for trial in ranked if trial.time]
    if len(times) < LEAST_TRIALS or len(set(times)) < 2 or not best.config:
        return {}
    choices: dict[str, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.CategoricalDistribution(
            list(dict.fromkeys(trial.config[name] for trial in ranked))
        )
        for name in best.config
    }
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler())
    optuna.logging.set_verbosity(verbosity)
    study.add_trials(
        optuna.trial.create_trial(params=t.config, distributions=choices, value=t.time or math.inf)
        for t in ranked
    )
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_LEADERS)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def failures(trials: Sequence[Trial]) -> list[list[Trial]]:
    """Those with the same reason together, the commonest first."""
    alike = defaultdict(list)
    for trial in trials:
        if trial.status not in ("ok", "slow"):
            alike[trial.status, trial.error].append(trial)
    return sorted(alike.values(), key=len, reverse=True)
