"""What a workload of the benchmark is, and what counts as the same answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import autotune as at

# Of a result's largest magnitude. Contestants sum in different orders.
_TOLERANCES = {"float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True)
class Case:
    function: Callable  # what we compile
    inputs: Callable[..., tuple]  # from the sizes to the arguments
    sizes: tuple[int, ...]  # the job grows in proportion to the first, for an operator
    reference: Callable | None = None  # in NumPy, where `function` is not plain NumPy itself
    peers: tuple[str, ...] = ("NumPy", "torch.compile")
    operator: str | None = None  # the name of its form in each peer's module
    work: Callable[..., dict] | None = None  # from the sizes to how often each operation is needed

    @property
    def kernel(self):
        return at.jit(self.function)

    @property
    def in_numpy(self):
        return self.reference or self.function

    def arguments(self):
        return self.inputs(*self.sizes)

    def small(self):
        return replace(self, sizes=tuple(min(size, 16 + size % 13) for size in self.sizes))

    def times(self, factor):
        return replace(self, sizes=(factor * self.sizes[0], *self.sizes[1:]))


def random(*shape, dtype="float32", low=-1, high=1, seed=0):
    """Floats from `low` to `high`, or integers of the whole range."""
    draw = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind == "f":
        return draw.uniform(low, high, shape).astype(dtype)
    return draw.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def doubles(*shape, **options):
    return random(*shape, dtype="float64", **options)


def arrays_in(values):
    return [value for value in values if isinstance(value, np.ndarray)]


def results_of(returned):
    """As arrays, whichever library made them."""
    several = returned if isinstance(returned, tuple | list) else [returned]
    return [
        np.asarray(each.numpy() if hasattr(each, "numpy") else each)
        for each in several
        if each is not None
    ]


def outcome(function, args):
    """All that a call leaves behind: its results, then its array arguments."""
    return [*results_of(function(*args)), *arrays_in(args)]


def require_same(found, expected):
    if [each.shape for each in found] != [each.shape for each in expected]:
        raise ValueError("wrong shapes")
    for own, right in zip(found, expected):
        if right.dtype.kind != "f":
            is_same = np.array_equal(own, right)
        else:
            is_same = np.abs(own - right).max() <= _TOLERANCES[right.dtype.name] * abs(right).max()
        if not is_same:
            raise ValueError("wrong answer")
