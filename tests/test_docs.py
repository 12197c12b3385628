import io
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import publish_results
import pytest
import settings_reference
from fake_records import ACCURACY, write
from results_text import references_worth

from defectbench.api import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.identity import judge_id, method_version, protocol_id
from defectbench.benchmark.planning.weights import gather, needed_weights

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_settings_page_is_what_the_code_gives():
    assert (ROOT / "docs/settings.md").read_text() == settings_reference.page()


@pytest.fixture(scope="module")
def records():
    return publish_results.published_records()


def test_the_published_scores_are_what_the_records_give(records):
    csv_files, texts = publish_results.made_from(records)
    for path, text in texts.items():
        if path.suffix == ".svg":  # its coordinates depend on matplotlib's version
            words, stored = (re.findall(r">([^<]+)</text>", svg) for svg in (text, path.read_text()))
            assert words == stored and "real-only" in " ".join(words)
        else:
            assert path.read_text() == text
    for path, frame in csv_files.items():
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(io.StringIO(frame.to_csv(index=False))), atol=2e-3)
    assert sum(path.stat().st_size for path in (ROOT / "results").rglob("*.*")) < 15e6


def test_a_run_of_todays_code_gets_the_names_of_the_published_results(records):
    """Otherwise nobody can join their tables. After a new version or preset, they must be made again."""
    setup = resolve(Request(methods=sorted({record.family for record in records}), preset="cpu"), with_controls=True)
    evaluators = setup.evaluators + setup.sample_evaluators
    found = gather(needed_weights([*setup.members, *evaluators]), download=True)

    assert {record.protocol_id for record in records} == {protocol_id(setup)}
    assert {(r.evaluator, r.judge) for r in records} == {(e.name, judge_id(setup, e, found)) for e in evaluators}
    assert {(r.method, r.method_version) for r in records} == {
        (m.label, method_version(m, found)) for m in setup.methods
    }


def test_a_score_is_worth_the_references_with_which_real_only_reaches_it():
    worth = partial(references_worth, shots=[1, 2, 4], real_scores=[50, 56, 60])
    assert [worth(50), worth(53), worth(59)] == pytest.approx([1, 2**0.5, 2**1.75])
    assert worth(49) is worth(61) is references_worth(55, [1, 2, 4], [50, 61, 60]) is None


def test_runs_that_do_not_fit_the_published_tables_are_not_copied(tmp_path):
    for folder in ("scripts", "results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    write(tmp_path / "runs", "good", 0, 30, metric=replace(ACCURACY, name="pixel_ap"), shots=1, category="screw")
    run = subprocess.run([sys.executable, "scripts/publish_results.py", "runs"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 1 and b"must make one table" in run.stderr
    assert not (tmp_path / "results/set").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
