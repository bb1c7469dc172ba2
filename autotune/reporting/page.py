"""Filling the template. The page runs no script and loads nothing."""

from __future__ import annotations

import os
from datetime import UTC, datetime, timedelta
from statistics import geometric_mean
from typing import TYPE_CHECKING

import jinja2
import pygments
from markupsafe import Markup
from pygments.formatters import HtmlFormatter

from autotune import spelling
from autotune.database import Database, using_file
from autotune.db.exchange import replacing
from autotune.db.records import History
from autotune.errors import Error
from autotune.reporting import charts, findings
from autotune.reporting.lexer import loop_lexer
from autotune.search_space.knobs import turned
from autotune.workload import TargetLike, Workload

if TYPE_CHECKING:
    from autotune.workload import DatabaseLike


def report(
    path: str | os.PathLike[str],
    workload: Workload | str | None = None,
    *,
    db: DatabaseLike = None,
    target: TargetLike = None,
    threads: int | None = None,
    since: timedelta | None = None,
) -> int:
    """Write a page about the workloads that `Database.list` would find, and return how many."""
    source = db if isinstance(db, Database) else Database(db)
    histories = source.histories(workload, target=target, threads=threads, since=since)
    if not histories:
        raise Error(f"found no tuned workload to report on in {source.name}")
    with using_file(path, "write") as place, replacing(place) as file:
        file.write(_render(source.name, histories).encode("ascii", "xmlcharrefreplace").decode())
    return len(histories)


def _render(database: str, histories: list[History]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"charts": charts, "findings": findings, "turned": turned}
    environment.globals |= {"spell": spelling, "highlighted": _highlighted}
    summaries = [history.summary for history in histories]
    gains = [s.default_time / s.time for s in summaries if s.time and s.default_time]
    return environment.get_template("page.html").render(
        database=database,
        now=datetime.now(UTC),
        histories=sorted(histories, key=_largest_gain_first),
        mean_gain=geometric_mean([gain for gain in gains if gain] or [1]),
        trials={part.subject: own for each in histories for part, _, own in each.groups}.values(),
    )


def _largest_gain_first(history: History) -> tuple[float, str, str]:
    summary = history.summary
    left = summary.time / summary.default_time if summary.default_time else 1
    return left, summary.workload, summary.target


def _as_text(value: object) -> object:
    """Control characters, which can reverse the text around them, are spelled out."""
    is_raw = isinstance(value, str) and not isinstance(value, Markup)
    return "\n".join(map(spelling.printable, str(value).split("\n"))) if is_raw else value


def _highlighted(code: str) -> Markup:
    return Markup(pygments.highlight(str(_as_text(code)), loop_lexer(), HtmlFormatter(nowrap=True)))
