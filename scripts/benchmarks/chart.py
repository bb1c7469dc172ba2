"""The README's chart: how many times faster than the best peer. Its colours suit light and dark."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.tables import fastest_peer, ratio

_INK, _AHEAD, _BEHIND = "#7d8590", "#2f81f7", "#db6d28"
_STYLE = {
    "font.size": 8,
    "svg.fonttype": "none",
    "svg.hashsalt": "",
    **dict.fromkeys(["text.color", "xtick.color", "ytick.color", "axes.edgecolor"], _INK),
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
}
# A panel shows at most this many rows: the first of its table, whatever their results.
_ROWS = 25


def draw(results, path):
    panels = {
        "operators": ("Operators, against the fastest peer", fastest_peer),
        "programs": ("NumPy programs, against NumPy", lambda row: "NumPy"),
    }
    shown = {name: rows for name in panels if (rows := results["sections"].get(name))}
    most = min(_ROWS, max(map(len, shown.values())))
    with rc_context(_STYLE):
        figure = Figure((4.6 * len(shown), 0.7 + 0.17 * most), layout="constrained")
        for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown):
            title, peer_of = panels[name]
            rows = list(shown[name].items())[:_ROWS]
            title += f" (first {_ROWS} of {len(shown[name])})" * (len(rows) < len(shown[name]))
            _panel(axes, title, [(k, ratio(row, peer_of(row)), peer_of(row)) for k, row in rows])
        figure.savefig(path, transparent=True, metadata={"Date": None})


def _panel(axes, title, rows):
    rows = sorted(rows, key=lambda row: row[1] or 0)
    leads, is_one_peer = [lead or 1 for _, lead, _ in rows], len({row[2] for row in rows}) == 1
    colours = [_AHEAD if lead >= 1 else _BEHIND for lead in leads]
    axes.barh([row[0] for row in rows], [lead - 1 for lead in leads], 0.7, 1, color=colours)
    for position, (_, lead, peer) in enumerate(rows):
        text = f" {lead:.1f}x {'' if is_one_peer else peer}" if lead else " failed"
        axes.text(max(lead or 1, 1), position, text, va="center")
    axes.axvline(1, color=_INK, linewidth=0.8)
    axes.set_xscale("log")
    ticks = [tick for tick in (0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if tick > min(1, *leads) / 1.2]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set(xlim=(min(1, *leads) / 1.2, max(1, *leads) * 2.5), ylim=(-0.7, len(rows) - 0.3))
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.set_title(title, loc="left", fontweight="bold")
