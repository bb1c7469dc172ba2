"""The report, as a headless browser shows it."""

import random
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

import autotune as at
from autotune.db.records import Best, Part, Profile, Trial
from autotune.db.store import Store
from autotune.reporting.findings import importances, knob_findings
from tests.db.samples import MACHINE, PROFILE, SUBJECT, fill
from tests.programs import require

MARKUP = '<script>document.title="x"</script><img src=x>"\'&amp; {{ 7 * 7 }} $\\bad$ </pre>ü'


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium", "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def opened(browser, tmp_path):
    """Writes the report and opens it with no network. It must ask for nothing and log nothing."""
    page, noise = browser.new_page(offline=True), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
    path = tmp_path / "report.html"

    def open_(*filters):
        at.report(path, *filters)
        page.goto(path.as_uri())
        return page

    yield open_
    page.close()
    assert noise == []


def rows(page, table):
    found = page.locator(f"{table} tr:has(td)").all()
    return [[" ".join(cell.split()) for cell in r.locator("td").all_inner_texts()] for r in found]


def search_where_only_tile_matters():
    draw, trials = random.Random(0), []
    for _ in range(80):
        config = {"pack": draw.random() < 0.5, "tile": draw.choice([1, 2, 4, 8]), "axis": 0}
        trials.append(Trial(config, "ok", draw.uniform(1, 1.01) / config["tile"]))
    return Best(min(trials, key=lambda trial: trial.time).config, 0.125, 1.0), trials


def test_the_overview_has_each_workloads_gain_and_leads_to_its_section(opened):
    for name in ("g 4x4", "f 8x8"):
        fill(Store(), name)
    page = opened()
    figures = ["znver4, 2 threads", "3 ms", "1 ms", "3.00x", "80 GFLOPS", "80%", "4"]
    assert rows(page, "#overview") == [["f 8x8", *figures], ["g 4x4", *figures]]
    page.get_by_role("link", name="g 4x4").click()
    assert page.locator("section:target h2").inner_text() == "g 4x4"
    assert len(rows(opened("f"), "#overview")) == 1


def test_a_section_has_the_search_the_roofline_the_loops_the_failures_and_every_trial(opened):
    fill(Store(), "f 8x8")
    page = opened()
    for chart, words in ((".search", "best so far"), (".roofline", "50 GB/s, 100 GFLOPS")):
        assert page.locator(f"{chart} svg").bounding_box()["height"] > 200
        assert page.locator(f"{chart} svg").get_by_text(words).is_visible()
    assert page.locator("pre").inner_text().strip() == PROFILE.loops
    assert rows(page, ".failures") == [["crashed", "1", "SIGSEGV in ü", "tile=2 pack=True"]]
    assert not page.locator(".trials").is_visible()
    page.get_by_text("Every trial").click()
    assert [row[2] for row in rows(page, ".trials")] == ["3 ms", "-", "1 ms", "1.1 ms"]


def test_the_knob_that_decides_the_time_comes_first(opened):
    best, trials = search_where_only_tile_matters()
    assert importances(best, trials)["tile"] > 0.9 and importances(best, trials[:5]) == {}
    excesses = [each.excess for each in knob_findings(best, trials)[0].settings]
    assert excesses == pytest.approx([7, 3, 1, 0], rel=0.02)
    Store().add_workload("key", "f", MACHINE, [Part(SUBJECT, "", 1)])
    Store().add_trials(SUBJECT, trials)
    Store().set_best(SUBJECT, best)
    page = opened()
    assert [row[0] for row in rows(page, ".knobs")] == ["tile", "pack"]
    assert page.locator(".knobs .won").first.inner_text() == "8"
    assert page.get_by_text("axis=0").first.is_visible()


def test_a_users_text_stays_text_and_fits_a_phone(opened):
    store, config = Store(), {MARKUP: MARKUP}
    subject = replace(SUBJECT, machine=replace(MACHINE, cpu="<b>cpu"))
    store.add_workload(
        "key", f"{MARKUP}\N{RIGHT-TO-LEFT OVERRIDE}", subject.machine, [Part(subject, "<b>", 1)]
    )
    store.add_trials(subject, [Trial(config, "failed", None, MARKUP), Trial({MARKUP: 1}, "ok", 1)])
    store.set_best(subject, Best(config, 1.0, 2.0, profile=replace(PROFILE, loops=MARKUP)))
    page = opened()
    assert page.title() == "Tuning report" and page.locator("script, img, b").count() == 0
    assert page.locator("h2").inner_text() == rf"{MARKUP}\u202e"
    for selector in ("pre", ".reason", ".knobs .won", ".knobs .name"):
        assert MARKUP in page.locator(selector).inner_text()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("html").bounding_box()["width"] == 390
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("amount", [0.0, 5e-324, 1.0, 1.7e308])
def test_any_record_that_can_be_stored_can_be_shown(tmp_path, amount):
    store, others = Store(), [replace(SUBJECT, group=name) for name in ("untuned", "bare")]
    parts = [Part(each, f"g{n}.", n) for n, each in enumerate([*others, SUBJECT])]
    store.add_workload("key", "f", MACHINE, parts)
    store.set_best(others[1], Best({}, amount, 1.0, profile=PROFILE))
    store.set_best(SUBJECT, Best({"a": 1}, 1.0, amount, profile=Profile("", *[amount] * 4)))
    configs = [{"a": 1}, {"a": "x"}, {"a": True}, {}, {"b": 2}] * 8
    store.add_trials(SUBJECT, [Trial(c, "ok", amount / (n + 1)) for n, c in enumerate(configs)])
    for subject in (SUBJECT, *others):
        store.add_trial(subject, Trial({"a": 2}, "slow"))
    assert at.report(tmp_path / "report.html") == 1
    assert "is not tuned" in (tmp_path / "report.html").read_text()


def test_nothing_is_written_with_nothing_to_show_nor_over_a_database(tmp_path):
    with pytest.raises(at.Error, match="no tuned workload"):
        at.report(tmp_path / "report.html")
    fill(store := Store(), "f")
    with pytest.raises(at.Error, match="is a database"):
        at.report(store.name)
    assert not (tmp_path / "report.html").exists() and store.summaries()
