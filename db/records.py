"""What the database holds. Data only: a file from a colleague cannot run anything."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

# A slow candidate was cut short, and has no time. The statuses after it are failures.
Status = Literal["ok", "slow", "wrong", "crashed", "timeout", "failed"]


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
    created: datetime | None = field(default=None, compare=False, repr=False)  # once stored


@dataclass(frozen=True)
class Profile:
    """What explains a best to someone who has neither the function nor the machine."""

    loops: str  # the schedule, as it prints
    operations: float  # of arithmetic in a call; 0 if data decides how many
    bytes: float  # that a call must read or write
    peak: float  # operations a second, in registers
    bandwidth: float  # bytes a second, streaming over as many

    @property
    def limit(self) -> float:
        """Seconds: the longer of the arithmetic at the peak, and a pass over the bytes."""
        pairs = (self.operations, self.peak), (self.bytes, self.bandwidth)
        return max(amount / speed if speed else 0 for amount, speed in pairs)


@dataclass(frozen=True)
class Best:
    """Both times come from the same interleaved run."""

    config: dict[str, Any]
    time: float
    default_time: float
    default: dict[str, Any] = field(default_factory=dict)  # the config that it raced against
    created: datetime | None = field(default=None, compare=False, repr=False)  # once stored
    profile: Profile | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Part:
    """A group's place in a workload."""

    subject: Subject
    prefix: str  # of its knobs, in the workload's config
    uses: int


@dataclass(frozen=True)
class Makeup:
    """The groups of a workload that was tuned on a machine. It is for listings: applying asks only
    about groups."""

    digest: str
    description: str
    machine: Machine
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Summary:
    """A workload's best on one machine. Its times are the sums of its tuned groups'."""

    workload: str
    target: str
    trials: int
    time: float
    default_time: float
    config: dict[str, Any]
    untuned_groups: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class History:
    """All that is known of a workload on one machine."""

    summary: Summary
    groups: tuple[tuple[Part, Best | None, list[Trial]], ...]


@dataclass(frozen=True)
class Tally:
    """How many records were exported, imported or pruned."""

    trials: int
    bests: int
