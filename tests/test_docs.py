import io
import re
import runpy
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from fake_records import ACCURACY, write

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_settings_page_is_what_the_code_gives():
    page = runpy.run_path(str(ROOT / "scripts/settings_reference.py"))["page"]
    assert (ROOT / "docs/settings.md").read_text() == page()


def test_the_published_scores_are_what_the_records_give():
    script = runpy.run_path(str(ROOT / "scripts/publish_results.py"))
    records = script["published_records"]()
    tables = script["pooled_tables"](records)
    for page, text in script["pages"](tables).items():
        assert page.read_text() == text
    for path, frame in script["csv_files"](records, tables).items():
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(io.StringIO(frame.to_csv(index=False))), atol=2e-3)
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*.*")) < 10e6


def test_runs_that_do_not_fit_the_published_tables_are_not_copied(tmp_path):
    for folder in ("scripts", "results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    write(tmp_path / "runs", "good", 0, 30, metric=replace(ACCURACY, name="pixel_ap"))
    run = subprocess.run([sys.executable, "scripts/publish_results.py", "runs"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 1 and b"must make one table" in run.stderr
    assert not (tmp_path / "results/set").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
