"""Tables, from records whose scores are known."""

import io
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from defectbench import api
from defectbench.benchmark.results.records import Record, store_arrays, write_record

ODD_NAME = '=1+1 <script>document.title="run"</script> $x_1$ | 50% \\a{b}'
RIGHT = {"real-only": 20, "cut-paste": 20, "good": 36, "bad": 6, ODD_NAME: 21}


def write(out, method, seed, category="nut", **identity):
    """A classifier that gets RIGHT[method] of 40 images right, give or take one by the seed."""
    correct = np.roll(np.arange(40) < RIGHT[method] + seed - 1, 7 * (method == ODD_NAME))
    out.mkdir(exist_ok=True)
    np.savez(out / "arrays.npz", correct=correct)
    training = "real" if method == "real-only" else "real+synthetic"
    score = {
        "metric": "accuracy",
        "value": 100 * correct.mean(),
        "training": training,
        "defect_type": "",
        "checkpoint": "last",
    }
    record = Record(
        "set", "id", category, method, "mini", "judge", "cpu", "fewshot", None, seed, "classifier", scores=[score]
    )
    arrays = {training: store_arrays(out / "arrays.npz", out)}
    write_record(
        replace(
            record, arrays=arrays, units=list(range(40)), strata=["a"] * 40, costs={"seconds_fit": 9.0}, **identity
        ),
        out,
    )


@pytest.fixture
def machines(tmp_path):
    """One seed on each of three machines."""
    for seed in range(3):
        for method in RIGHT:
            write(tmp_path / str(seed), method, seed)
    return [tmp_path / str(seed) for seed in range(3)]


def outs(folders):
    return [part for folder in folders for part in ("--out", folder)]


def test_merged_runs_are_ranked_by_paired_gain_with_verdicts(machines, cli):
    board = (
        pd.read_csv(io.StringIO(cli("leaderboard", *outs(machines), "--format", "csv").out)).astype(object).fillna("")
    )
    assert list(board.method) == ["good", f"'{ODD_NAME}", "cut-paste", "real-only", "bad"]
    assert list(board["rank"]) == [1, 2, 3, 3, 5] and list(board.gain_over_real_only) == [40, 2.5, 0, "", -35]
    assert list(board.verdict_over_real_only) == ["helps", "inconclusive", "inconclusive", "", "harms"]
    # The same 16 images in 40 are gained on each seed: a binomial's spread.
    assert board.gain_over_real_only_high[0] - 40 == pytest.approx(196 * np.sqrt(0.4 * 0.6 / 40), rel=0.15)
    assert set(api.leaderboard(*machines[:2]).verdict_over_real_only) == {""}


@pytest.mark.parametrize(
    "difference",
    [
        {"preset": "fast"},
        {"protocol": "x"},
        {"shots": 1},
        {"judge": "other"},
        {"data_id": "resized"},
        {"category": "bolt"},
    ],
)
def test_runs_that_differ_are_never_ranked_together(difference, tmp_path):
    write(tmp_path, "good", 0)
    write(tmp_path, "bad", 0, **difference)
    board = api.leaderboard(tmp_path)
    assert list(board.table) == [1, 2] and list(board["rank"]) == [1, 1]


def test_a_mean_says_what_it_covers_and_controls_join_each_table(tmp_path):
    for method, categories in (("good", "ab"), ("bad", "a"), ("real-only", "ab")):
        for category in categories:
            write(tmp_path, method, 0, category)
    board = api.leaderboard(tmp_path)
    assert list(zip(board.method, board.categories, strict=True)) == [
        ("real-only", 1),
        ("bad", 1),
        ("good", 2),
        ("real-only", 2),
    ]


def test_scores_of_an_edited_method_are_not_mixed_with_its_earlier_ones(tmp_path):
    write(tmp_path, "good", 0, edition="old", samples="a", evaluator="segmenter")
    write(tmp_path, "good", 1, edition="old", samples="b")
    write(tmp_path, "good", 0, edition="new", samples="c")
    board = api.leaderboard(tmp_path).set_index("method")
    assert board.score.to_dict() == {"good@old": 90, "good@new": 87.5} and set(board.seeds) == {1}


def test_markdown_keeps_names_as_text(machines, cli):
    from markdown_it import MarkdownIt
    from markdown_it.common.utils import escapeHtml

    page = MarkdownIt().enable("table").render(cli("leaderboard", *outs(machines), "--format", "md").out)
    assert f"<td>{escapeHtml(ODD_NAME)}</td>" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles(machines, cli, tmp_path):
    table = cli("leaderboard", *outs(machines), "--format", "latex").out
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and r"+40.0 $\pm$" in table, done.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_in_a_browser(machines, cli):
    from playwright.sync_api import sync_playwright

    for shots in (1, 2):
        for method in ("real-only", "good"):
            write(machines[0], method, 0, shots=shots)
    cli("report", *outs(machines))
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((machines[0] / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert (
            page.locator(".verdict")
            .first.inner_text()
            .startswith("Better than real defects alone in accuracy: good (+40.0")
        )
        assert ODD_NAME in page.locator("td").all_inner_texts() and page.title() == "defectbench report"
        assert page.get_by_alt_text("Gain against shots").count() == 1
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_records_of_format_1_still_open():
    board = api.leaderboard(Path(__file__).parent / "format1").set_index("method")
    assert board.gain_over_real_only["good"] == 40 and board.verdict_over_real_only["good"] == "helps"


def test_the_committed_leaderboard_is_what_its_records_give(cli):
    results = Path(__file__).parents[2] / "results"
    rebuilt = cli("leaderboard", "--out", results / "mvtec", "--format", "csv").out
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(rebuilt)), pd.read_csv(results / "leaderboard.csv"), atol=2e-3
    )
