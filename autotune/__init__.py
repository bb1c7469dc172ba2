"""An autotuning compiler for NumPy functions, loop nests and operators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autotune import clock, ops  # noqa: F401 - the clock comes first
from autotune.compiled import Compiled, compile, schedule, space
from autotune.compiler.frontend.intrinsics import intrinsic
from autotune.compiler.frontend.notation import compute, max, min, prod, static, sum
from autotune.compiler.frontend.special import erf, erfc
from autotune.compiler.schedule.schedule import Schedule
from autotune.compiler.target import Target
from autotune.errors import CompilerBug, DatabaseError, Error, ScheduleError, UnsupportedError
from autotune.kernel import Kernel, jit
from autotune.search_space import intrinsics
from autotune.search_space.space import Space
from autotune.workload import Workload

if TYPE_CHECKING:
    from autotune.database import Database
    from autotune.exported import Exported, export
    from autotune.reporting.page import report
    from autotune.tuner.tune import Result, tune

__all__ = [
    "Compiled",
    "CompilerBug",
    "Database",
    "DatabaseError",
    "Error",
    "Exported",
    "Kernel",
    "Result",
    "Schedule",
    "ScheduleError",
    "Space",
    "Target",
    "UnsupportedError",
    "Workload",
    "compile",
    "compute",
    "erf",
    "erfc",
    "export",
    "intrinsic",
    "intrinsics",
    "jit",
    "max",
    "min",
    "ops",
    "prod",
    "report",
    "schedule",
    "space",
    "static",
    "sum",
    "tune",
]

# Running a kernel should not pay for importing Optuna, joblib or SQLAlchemy.
_ON_DEMAND = {
    "Database": "database",
    "Exported": "exported",
    "export": "exported",
    "report": "reporting.page",
    "Result": "tuner.tune",
    "tune": "tuner.tune",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'autotune' has no attribute {name!r}")
    return getattr(import_module(f"autotune.{_ON_DEMAND[name]}"), name)
