"""Tune a few workloads, and take the README's picture of their report. Needs Chromium.

python scripts/report_picture.py
"""

import argparse
import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import autotune as at
from autotune.cli.arguments import parse_workload

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WORKLOADS = ["layer_norm 4096x100 100 100", "matmul 257x509 509x383", "softmax 4096x100"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of tuning for each workload")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        db, report = Path(folder, "autotune.db"), Path(folder, "report.html")
        for line in WORKLOADS:
            at.tune(parse_workload(line.split()), seconds=options.seconds, db=db)
        at.report(report, db=db)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 1200})
        page.goto(report.as_uri())
        top = page.locator("#overview").bounding_box()["y"] - 12
        last = page.locator(".knobs tr").nth(4).bounding_box()
        area = {"x": 0, "y": top, "width": 1100, "height": last["y"] + last["height"] - top}
        shot = page.screenshot(clip=area, full_page=True)
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(128).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
