import io
import re
import runpy
from pathlib import Path

import pandas as pd
import pytest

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
