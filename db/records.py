"""What the database holds. Data only: a file from a colleague cannot run anything."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["ok", "wrong", "crashed", "timeout", "failed"]


@dataclass(frozen=True)
class Machine:
    cpu: str
    features: str  # a digest
    threads: int

    def __str__(self) -> str:
        return f"{self.cpu}, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class Subject:
    """What a config is for: a fusion group, under one version of its search space, on a machine."""

    group: str
    space: str
    machine: Machine
    # What finds its neighbours. A row from schema version 1 has neither until it is written to.
    family: str = field(default="", compare=False)  # a digest of the group without its sizes
    shape: tuple[int, ...] = field(default=(), compare=False)  # those sizes


@dataclass(frozen=True)
class Trial:
    config: dict[str, Any]
    status: Status
    time: float | None = None  # seconds a call
    error: str | None = None
    code: str | None = None  # a digest of the machine code


@dataclass(frozen=True)
class Best:
    """Both times come from the same interleaved run."""

    config: dict[str, Any]
    time: float
    default_time: float


@dataclass(frozen=True)
class Part:
    """A group's place in a workload."""

    subject: Subject
    prefix: str  # of its knobs, in the workload's config
    uses: int


@dataclass(frozen=True)
class Summary:
    """A workload's best on one machine. Its times are the sums of its groups'."""

    workload: str
    target: str
    trials: int
    time: float
    default_time: float
    config: dict[str, Any]
