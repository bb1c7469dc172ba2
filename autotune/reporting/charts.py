"""The charts, as SVG. They hold figures and our own words, never a user's."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from autotune.db.records import Best, Profile, Trial
from autotune.spelling import duration, figure

_INK, _FAINT, _BLUE, _GREEN, _RED = "#1f2933", "#7b8794", "#5b8def", "#0b8457", "#d1342f"
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "autotune",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#cbd2d9",
    "axes.labelcolor": "#52606d",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef1f4",
    "xtick.color": _FAINT,
    "ytick.color": _FAINT,
    "legend.frameon": False,
}
# Times outside these, in seconds, are no measurements, and would overflow a logarithmic axis.
_SHORTEST, _LONGEST = 1e-12, 1e9


def search(best: Best, trials: Sequence[Trial]) -> str:
    """Each trial's time in the order of the search, and the best so far."""

    def draw(axes: Axes) -> None:
        numbers = np.arange(1, len(trials) + 1)
        times = np.clip([trial.time or np.nan for trial in trials], _SHORTEST, _LONGEST)
        statuses = np.array([trial.status for trial in trials], str)
        default = float(np.clip(best.default_time, _SHORTEST, _LONGEST))
        is_timed = (statuses == "ok") & ~np.isnan(times)
        low, high = (extreme([default, *times[is_timed]]) for extreme in (min, max))
        ceiling = high * max((high / low) ** 0.08, 1.02)
        axes.plot(numbers[is_timed], times[is_timed], "o", ms=3.2, mew=0, c=_BLUE, label="trial")
        so_far = np.fmin.accumulate(np.where(is_timed, times, np.nan))
        axes.step(numbers, so_far, where="post", c=_GREEN, lw=1.8, label="best so far")
        if won := [n for n, trial in enumerate(trials) if trial.config == best.config]:
            axes.plot(won[0] + 1, times[won[0]], "*", ms=12, mew=0, c=_GREEN, label="winner")
        axes.axhline(default, c=_FAINT, ls="--", lw=1, label="default")
        untimed = (
            (statuses == "slow", "^", _FAINT, "cut short"),
            (~np.isin(statuses, ["ok", "slow"]), "X", _RED, "failed"),
        )
        for which, marker, colour, label in untimed:
            if which.any():
                heights = [ceiling] * which.sum()
                axes.plot(numbers[which], heights, marker, ms=4.5, mew=0, c=colour, label=label)
        margin = max((ceiling / low) ** 0.06, 1.02)
        axes.set(yscale="log", ylim=(low / margin, ceiling * margin), xlabel="trial")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _ticks(axes.yaxis, duration)

    return _svg(draw)


def roofline(best: Best, profile: Profile) -> str | None:
    """None for a group that does no arithmetic, or an unknown amount."""
    amounts = profile.operations, profile.bytes, profile.peak, profile.bandwidth
    if not all(_SHORTEST < each < 1e24 for each in (*amounts, best.time, best.default_time)):
        return None

    def draw(axes: Axes) -> None:
        intensity, ridge = profile.operations / profile.bytes, profile.peak / profile.bandwidth
        across = np.array([min(intensity, ridge) / 8, ridge, max(intensity, ridge) * 8])
        roof = np.minimum(across * profile.bandwidth, profile.peak) / 1e9
        tuned, default = (profile.operations / t / 1e9 for t in (best.time, best.default_time))
        floor = min(roof[0], tuned / 2, default / 2)
        limits = f"{figure(profile.bandwidth / 1e9)} GB/s, {figure(profile.peak / 1e9)} GFLOPS"
        axes.plot(across, roof, c=_INK, lw=1.5, label=limits)
        axes.fill_between(across, floor, roof, color=_BLUE, alpha=0.08, lw=0)
        axes.plot(intensity, default, "o", ms=11, mfc="white", c=_FAINT, label="default")
        axes.plot(intensity, tuned, "*", ms=12, mew=0, c=_GREEN, label="winner")
        axes.set(xscale="log", yscale="log", xlabel="operations a byte", ylabel="GFLOPS")
        axes.set(xlim=(across[0], across[-1]), ylim=(floor, max(roof[-1], tuned) * 1.5))
        for axis in (axes.xaxis, axes.yaxis):
            _ticks(axis, figure)

    return _svg(draw)


def _ticks(axis: Axis, spell: Callable[[float], str]) -> None:
    """Round numbers on a logarithmic axis, about as many whatever it spans."""
    low, high = axis.get_view_interval()
    steps = (1.0,) if high > 300 * low else (1.0, 2.0, 5.0)
    axis.set_major_locator(LogLocator(subs=steps) if high > 8 * low else MaxNLocator(6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))


def _svg(draw: Callable[[Axes], None]) -> str:
    with matplotlib.style.context(["default", _STYLE]):
        chart = Figure(figsize=(5.4, 2.9))
        draw(axes := chart.add_axes((0.125, 0.15, 0.855, 0.74)))
        spacing = {"columnspacing": 0.8, "handletextpad": 0.3, "handlelength": 1.2}
        axes.legend(loc="lower left", bbox_to_anchor=(-0.13, 0.99), ncols=6, **spacing)
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        chart.savefig(text := io.StringIO(), format="svg", metadata=blank, transparent=True)
    # Inside a page, it needs neither a prologue nor namespaces, and its groups' names would clash.
    svg = text.getvalue()
    return re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg[svg.index("<svg") :])
