"""Saved results as Markdown."""

from statistics import geometric_mean

from benchmarks.peers import NAMES

# Gaps under this are ties.
_TIE = 1.05


def times(row):
    """Of the entrants that gave the right answer. "ours" is tuned, if the run tuned."""
    found = {label: own["seconds"] for label, own in row["timings"].items() if own["seconds"]}
    ours = found.get("tuned" if "tuned" in row["timings"] else "default")
    return found | ({"ours": ours} if ours else {})


def fastest_peer(row):
    return min((name for name in NAMES if name in times(row)), key=times(row).get, default=None)


def ratio(row, slower, faster="ours"):
    found = times(row)
    return found[slower] / found[faster] if {slower, faster} <= found.keys() else None


def _us(seconds):
    if not seconds:
        return ""
    return f"{seconds * 1e6:.{2 if seconds < 1e-5 else 1 if seconds < 1e-4 else 0}f}"


def _x(factor):
    return f"{factor:.{2 if factor < 10 else 1}f}x" if factor else ""


def _time(row, label):
    return _us(times(row).get(label)) or ("failed" if label in row["timings"] else "")


def _table(title, headings, lines):
    lines = [headings, ["---"] * len(headings), *lines]
    return "\n".join([f"## {title}\n", *("| " + " | ".join(line) + " |" for line in lines), ""])


def _notes(rows):
    """What went wrong or fell back, and how long the peers tuned."""
    notes = []
    for name, row in rows.items():
        notes += [
            f"- {name}, {k}: {own['note']}" for k, own in row["timings"].items() if own["note"]
        ]
        notes += [f"- {name}, a trial: {why}" for why in row.get("search", {}).get("failures", [])]
    return "\n".join([*notes, ""])


def _means(title, rows, goals):
    """`goals` has the wanted mean ratio over some peers."""
    ratios = {"the fastest peer": [ratio(row, fastest_peer(row)) for row in rows.values()]}
    ratios |= {peer: [ratio(row, peer) for row in rows.values()] for peer in NAMES}
    ratios["our default"] = [ratio(row, "default", "tuned") for row in rows.values()]
    goals = goals | {"our default": "at most 1.25x, none past 2x"}
    lines = [
        [
            name,
            *(_x(of(own)) for of in (geometric_mean, min, max)),
            f"{len(own)} of {len(each)}",
            goals[name],
        ]
        for name, each in ratios.items()
        if name in goals and (own := [factor for factor in each if factor])
    ]
    return _table(title, ["Against", "Geometric mean", "Least", "Most", "Rows", "Target"], lines)


def _verdict(row):
    lead = ratio(row, fastest_peer(row))
    if not lead:
        return ""
    if lead * _TIE < 1:
        return "**slower**"
    return "met" if lead >= 2 or times(row)["ours"] <= 1.15 * row["limit"] else "short"


def operators(rows):
    def line(name, row):
        peer, ours, search = fastest_peer(row), times(row).get("ours"), row.get("search")
        return [
            name,
            _time(row, "default"),
            _time(row, "tuned"),
            f"{peer} {_time(row, peer)}" if peer else "",
            _x(ratio(row, peer)),
            f"{row['limit'] / ours:.0%} ({row['bound']})" if ours else "",
            _verdict(row),
            f"{search['trials'] / search['seconds']:.0f}" if search else "",
        ]

    headings = ["Default", "Tuned", "Fastest peer", "Ratio", "Of the limit", "Target", "Trials/s"]
    peers = [peer for peer in NAMES if any(peer in row["timings"] for row in rows.values())]
    of_peers = [[name, *(_time(row, peer) for peer in peers)] for name, row in rows.items()]
    goals = {"the fastest peer": "1.5x"} | dict.fromkeys(NAMES, "2x")
    return [
        _table("Operators", ["Workload", *headings], [line(*each) for each in rows.items()]),
        _means("Operators in all", rows, goals),
        _table("Every peer", ["Workload", *peers], of_peers),
        _notes(rows),
    ]


def programs(rows):
    peers = "NumPy", "torch.compile"
    lines = [
        [
            name,
            *(_time(row, label) for label in ("default", "tuned", *peers)),
            *(_x(ratio(row, peer)) for peer in peers),
        ]
        for name, row in rows.items()
    ]
    headings = ["Program", "Default", "Tuned", *peers, *(f"Over {peer}" for peer in peers)]
    goals = {"NumPy": "10x, none under 1x", "torch.compile": "2x"}
    return [
        _table("Programs", headings, lines),
        _means("Programs in all", rows, goals),
        _notes(rows),
    ]


def ways(rows):
    labels = ["at.ops", "plain NumPy", "loops", "command line"]
    lines = [[name, *(_time(row, label) for label in labels)] for name, row in rows.items()]
    return [_table("Each way in", ["Workload", *labels], lines), _notes(rows)]


def startup(rows):
    most = {"NumPy": 2, "torch.compile": 0.1, "Numba": 1, "import torch": 0.5}

    def duration(seconds):
        return f"{_us(seconds)} µs" if seconds < 1e-3 else f"{seconds * 1e3:.0f} ms"

    def line(name, ours, peer, theirs):
        if not (ours and theirs):
            return [name, duration(ours) if ours else "failed", peer, "", ""]
        target = f"at most {most[peer]}x: {'met' if ours <= most[peer] * theirs else 'short'}"
        return [name, duration(ours), f"{peer} {duration(theirs)}", _x(ours / theirs), target]

    lines = [
        line(name, row["ours"], peer, seconds)
        for name, row in rows.items()
        for peer, seconds in row.items()
        if peer != "ours"
    ]
    return [_table("Small things", ["What", "Ours", "Peer", "Ours over theirs", "Target"], lines)]


def scaling(rows):
    lines = [
        [
            name,
            _time(row, "usual"),
            _x(ratio(row, "1 thread", "usual")),
            _x(ratio(row, "ten times", "usual")),
            *(f"{own['peak'] / 1e6:.1f} ({own['results'] / 1e6:.1f})" for own in row["memory"]),
        ]
        for name, row in rows.items()
    ]
    headings = ["Time", "On 1 thread", "At ten times", "Peak MB (of it, results)", "At ten times"]
    return [_table("Scaling", ["Workload", *headings], lines), _notes(rows)]


def toggles(rows):
    lines = [
        [*name.split(": "), _time(row, "on"), _time(row, "off"), _x(ratio(row, "off", "on"))]
        for name, row in rows.items()
    ]
    return [_table("Toggles", ["Toggle", "Workload", "On", "Off", "Worth"], lines), _notes(rows)]


def report(results):
    peaks = ", ".join(f"{kind} {rate / 1e9:.1f}" for kind, rate in results["throughput"].items())
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    parts = [
        f"{results['target']}; seed {results['seed']}; microseconds a call.\n{versions}.\n"
        f"Billions of multiply-adds or other operations a second: {peaks}.\n"
    ]
    for section in (operators, programs, ways, startup, scaling, toggles):
        if rows := results["sections"].get(section.__name__):
            parts += section(rows)
    return "\n".join(filter(None, parts))


def progress(section, name, row):
    """One line for a row that has just been measured."""
    cells = [f"{label} {_time(row, label)}" for label in row.get("timings", ())]
    return f"{section}, {name}: {', '.join(cells) or 'done'}"
