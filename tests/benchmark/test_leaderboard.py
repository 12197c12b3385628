"""Tables, from records whose scores are known."""

import io
import itertools
import re
import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fake_records import record_of, write
from matplotlib.colors import to_hex

from defectbench import api
from defectbench.benchmark.results import charts, tracking
from defectbench.benchmark.results.breakdown import break_down
from defectbench.benchmark.results.leaderboard import View
from defectbench.benchmark.results.records import StoredScore
from defectbench.benchmark.results.storage import write_record
from defectbench.benchmark.results.views import read_tables
from defectbench.evaluators.contract import Metric

ODD_NAME = '=1+1 <script>document.title="run"</script> $x_1$ | 50% \\a{b}'
RIGHT = {"real-only": 20, "cut-paste": 20, "good": 36, "bad": 6, ODD_NAME: 21}
ERROR = Metric("error", unit="%", higher_is_better=False)


@pytest.fixture
def machines(tmp_path):
    """One seed on each of three machines."""
    for seed in range(3):
        for method, right in RIGHT.items():
            write(tmp_path / str(seed), method, seed, right)
    return [tmp_path / str(seed) for seed in range(3)]


@pytest.fixture
def two_categories(tmp_path):
    """`good` is best on nut and `bad` on bolt, by both metrics."""
    for seed, (method, right) in itertools.product(range(3), RIGHT.items()):
        for category, own in (("nut", right), ("bolt", 30 - right // 2)):
            write(tmp_path, method, seed, own, category=category)
            write(tmp_path, method, seed, 40 - own, category=category, metric=ERROR)
    return tmp_path


def outs(folders):
    return [part for folder in folders for part in ("--out", folder)]


def csv(cli, *options):
    return pd.read_csv(io.StringIO(cli("leaderboard", *options, "--format", "csv").out))


def test_merged_runs_are_ranked_by_paired_gain_with_verdicts(machines, cli):
    board = csv(cli, *outs(machines)).astype(object).fillna("")
    assert list(board.method) == ["good", f"'{ODD_NAME}", "cut-paste", "real-only", "bad"]
    assert list(board["rank"]) == [1, 2, 3, 3, 5] and list(board.gain_over_real_only) == [40, 2.5, 0, "", -35]
    assert list(board.verdict_over_real_only) == ["helps", "inconclusive", "no gain above 2", "", "harms"]
    assert board.p_corrected_over_real_only[0] < 0.001 and board.p_corrected_over_real_only[2] == 1
    # The same 16 images in 40 are gained on each seed: a binomial's spread.
    assert board.gain_over_real_only_high[0] - 40 == pytest.approx(260 * np.sqrt(0.4 * 0.6 / 40), rel=0.15)
    assert set(api.leaderboard(*machines[:2]).verdict_over_real_only) == {""}


def test_intervals_widen_with_the_methods_of_their_own_table_alone(tmp_path):
    def width():
        best = api.leaderboard(tmp_path).iloc[0]
        return best.gain_over_real_only_high - best.gain_over_real_only_low

    def add(*methods, **changes):
        for seed, method in itertools.product(range(3), methods):
            write(tmp_path, method, seed, 25 if method == "good" else 20, **changes)

    add("real-only", "good")
    alone = width()
    add("sham")
    add("real-only", "good", metric=ERROR)
    assert width() == alone
    add("cut-paste", "other")
    assert width() > 1.15 * alone


def test_the_main_table_asks_one_question_and_says_what_it_covers(two_categories, cli):
    for seed, category in itertools.product(range(3), ("nut", "bolt")):
        write(two_categories, "sham", seed, 10, category=category, model="a tiny model")
    main, over_cut_paste, sham, _ = cli("leaderboard", "--out", two_categories, "--format", "md").out.split("\n\n**")
    assert (
        "over cut-paste" not in main
        and "(p " not in main
        and "harms" not in main.partition("| sham")[2].splitlines()[0]
    )
    assert "-20.0 to +40.0" in main and "no gain above 2" in main and "these products only" in main
    assert "a verdict needs more categories or test images" in main and "we recommend 5" in main
    assert "| good |" in over_cut_paste and "| sham |" not in over_cut_paste and "| real-only |" not in over_cut_paste
    assert "harms" in sham and "The model for accuracy is a tiny model" in sham


def test_an_inconclusive_table_says_how_many_seeds_would_do(tmp_path, cli):
    def run(seeds):
        for seed in range(seeds):
            write_record(record_of("real-only", seed, np.full(40, 50.0)), tmp_path)
            write_record(record_of("good", seed, np.full(40, 53.0 + 3 * (-1, 0, 1)[seed % 3])), tmp_path)
        return cli("leaderboard", "--out", tmp_path).out

    # Tables of the t-test's power give 10 pairs for a gain of one standard deviation.
    assert re.search(r"a verdict needs about (9|10|11) seeds", run(3)) and "helps" in run(9)


@pytest.mark.parametrize(
    "difference",
    [
        {"preset": "fast"},
        {"protocol": "x"},
        {"protocol_id": "x"},
        {"shots": 1},
        {"judge": "other"},
        {"data_id": "resized"},
        {"category": "bolt"},
        {"seed": 1},
    ],
)
@pytest.mark.filterwarnings("ignore:The data of nut")
def test_runs_that_differ_are_never_ranked_together(difference, tmp_path):
    write(tmp_path, "good", 0, 30)
    write(tmp_path, "bad", **{"seed": 0, "right": 10} | difference)
    board = api.leaderboard(tmp_path)
    assert list(board.table) == [1, 2] and list(board["rank"]) == [1, 1]


def test_categories_of_several_datasets_share_a_table_only_when_they_are_named(tmp_path):
    write(tmp_path, "good", 1, 30, dataset="one")
    write(tmp_path, "good", 1, 10, dataset="two", category="bolt")
    assert list(api.leaderboard(tmp_path).score) == [75, 25]
    assert api.leaderboard(tmp_path, category="nut,bolt")[["dataset", "score"]].values.tolist() == [["one + two", 50]]
    write(tmp_path, "good", 1, 20, dataset="three")
    assert list(api.leaderboard(tmp_path, category="nut,bolt").dataset) == ["one", "three", "two"]


def test_a_table_names_only_the_datasets_that_it_holds(tmp_path):
    write(tmp_path, "good", 1, 30, dataset="one")
    write(tmp_path, "good", 1, 30, dataset="one", shots=1)
    write(tmp_path, "good", 1, 10, dataset="two", shots=1, category="bolt")
    assert list(api.leaderboard(tmp_path, category="nut,bolt").dataset) == ["one", "one + two"]


def test_two_versions_of_a_method_are_not_averaged_over_datasets(tmp_path):
    write(tmp_path, "good", 1, 30, dataset="one")
    write(tmp_path, "good", 1, 10, dataset="two", category="bolt", method_version="v2")
    assert sorted(api.leaderboard(tmp_path, category="nut,bolt").method) == ["good@v1", "good@v2"]


def test_another_evaluators_judge_parts_no_table(tmp_path):
    for method in ("good", "bad"):
        write(tmp_path, method, 0, RIGHT[method])
        write(tmp_path, method, 0, 10, metric=ERROR, judge=f"of-{method}")
    board = api.leaderboard(tmp_path).set_index("method")
    assert set(board.table) == {1} and board["error@of-good"].notna().to_dict() == {"good": True, "bad": False}


def test_a_mean_says_what_it_covers_and_controls_join_each_table(tmp_path):
    for method, categories, seeds in (("good", "ab", 2), ("bad", "a", 2), ("new", "ab", 1), ("real-only", "ab", 2)):
        for category, seed in itertools.product(categories, range(seeds)):
            write(tmp_path, method, seed, 20, category=category)
    tables = api.leaderboard(tmp_path).groupby(["categories", "seeds"]).method.agg(set).to_dict()
    assert tables == {(1, 2): {"bad", "real-only"}, (2, 1): {"new", "real-only"}, (2, 2): {"good", "real-only"}}


def test_scores_that_the_leading_metrics_table_lacks_get_a_table_of_their_own(tmp_path):
    write(tmp_path, "good", 0, 30)
    for seed in range(3):
        write(tmp_path, "good", seed, 10, metric=ERROR)
    assert api.leaderboard(tmp_path)[["metric", "seeds"]].values.tolist() == [["accuracy", 1], ["error", 3]]


def test_a_merge_of_two_results_for_one_run_says_what_it_did_in_any_order(tmp_path, cli):
    folders = [tmp_path / name for name in "abc"]
    write(folders[0], "good", 0, 11, finished="2026-01-01")
    write(folders[1], "good", 0, 21, finished="2026-03-01")
    write(folders[2], "good", 0, 31, finished="2026-02-01")
    runs = [cli("leaderboard", *outs(order), "--format", "csv") for order in itertools.permutations(folders)]
    assert len({run.out for run in runs}) == 1 and pd.read_csv(io.StringIO(runs[0].out)).score[0] == 50
    assert f"The one in {folders[1]} is used (it is newer), and the one in {folders[0]} is left out" in runs[0].err
    with pytest.warns(UserWarning, match="two results"):
        api.leaderboard(*folders)


def test_controls_that_were_run_again_elsewhere_make_one_note(tmp_path, cli):
    for method, seed in itertools.product(("real-only", "cut-paste"), range(3)):
        write(tmp_path / "ours", method, seed, 20, finished="2026-01-01")
        write(tmp_path / "yours", method, seed, 21, finished="2026-02-01")
    shown = cli("leaderboard", *outs(tmp_path.iterdir())).out
    assert shown.count("two results") == 1 and "(6 such pairs, of cut-paste and real-only)" in shown


def test_data_that_differ_are_named_and_the_table_of_both_categories_stays(tmp_path, cli):
    for method in ("real-only", "good"):
        for category in ("nut", "bolt"):
            write(tmp_path / "a", method, 0, RIGHT[method], category=category)
        write(tmp_path / "b", method, 0, 5, data_id="resized")
    first, second = (cli("leaderboard", *outs(order)).out for order in itertools.permutations(tmp_path.iterdir()))
    assert first == second and "2 categories (bolt, nut id)" in first and "nut resized" in first
    assert "The data of nut differ between runs. This table has the copy id" in first


def test_a_record_that_lacks_only_its_main_score_starts_no_second_table(tmp_path, cli):
    recall = Metric("recall", unit="%", higher_is_better=True, priority=5)
    minor = Metric("error", unit="%", higher_is_better=False, priority=0)
    partial = StoredScore("recall", None, reason="one reference"), StoredScore("error", 1.0)
    for method, changes in (("good", {}), ("real-only", {"scores": partial})):
        write(tmp_path, method, 0, RIGHT[method])
        write(tmp_path, method, 0, RIGHT[method], metric=recall, metrics=(recall, minor), **changes)
    assert set(csv(cli, "--out", tmp_path).table) == {1}


def test_missing_headline_scores_with_one_cause_share_a_sentence(tmp_path, cli):
    recall = Metric("recall", unit="%", higher_is_better=True, priority=5)
    minor = Metric("error", unit="%", higher_is_better=False, priority=0)
    names = {"evaluator": "second", "judge": "second", "metrics": (recall, minor)}
    missing = tuple(StoredScore(name, None, reason="no boxes") for name in ("recall", "error"))
    for category, method in itertools.product(("bolt", "nut"), ("good", "bad")):
        write(tmp_path, method, 0, RIGHT[method], category=category)
        changes = {"scores": missing} if method == "bad" else {}
        write(tmp_path, method, 0, RIGHT[method], category=category, metric=recall, **names, **changes)
    shown = cli("leaderboard", "--out", tmp_path).out
    assert "No recall on bolt, nut for bad: no boxes." in shown and "error" not in shown


def test_a_metric_that_is_undefined_on_one_category_is_the_mean_of_the_others(tmp_path, cli):
    undefined = (StoredScore("accuracy", None, "real+synthetic", reason="one defect type"),)
    write(tmp_path, "good", 0, 11, category="brush", scores=undefined, resamples={})
    assert "no accuracy on brush: one defect type" in cli("leaderboard", "--out", tmp_path, ok=False).err
    write(tmp_path, "good", 0, 11)
    shown = cli("leaderboard", "--out", tmp_path).out
    assert "25.0" in shown and "The mean accuracy leaves out brush." in shown


@pytest.mark.parametrize("format", ["table", "csv", "md", "latex"])
def test_no_format_prints_a_table_with_no_scores(format, tmp_path, cli):
    write_record(record_of("good", 0, np.zeros(40), error="it broke", scores=(), resamples={}), tmp_path)
    run = cli("leaderboard", "--out", tmp_path, "--format", format, ok=False)
    assert not run.out and "There is no score to show" in run.err and "it broke" in run.err


def test_several_metrics_one_category_and_any_rival(two_categories, cli):
    options = "--metric", "ERROR,accuracy", "--category", "Nut", "--against", "bad"
    board = csv(cli, "--out", two_categories, *options).set_index(["method", "metric"])
    assert board["rank"]["good", "error"] == 1 and board.score["good", "error"] == 10
    assert board.gain_over_bad["good"].to_dict() == {"error": 75, "accuracy": 75}
    assert set(board.verdict_over_bad["good"]) == {"helps"} and "gain_over_real_only" not in board
    for option, kind in (
        ("--against", "method"),
        ("--category", "category"),
        ("--metric", "metric"),
        ("--by", "layout"),
    ):
        assert f"Unknown {kind} 'x'" in cli("leaderboard", "--out", two_categories, option, "x", ok=False).err


def test_by_category_has_a_mean_row_and_the_best_in_bold(two_categories, cli):
    options = "--out", two_categories, "--by", "category", "--metric", "accuracy,error"
    board = csv(cli, *options).set_index("category")
    assert board["good (mini) accuracy"].to_dict() == {"bolt": 30, "nut": 90, "mean": 60}
    header, _, *rows = (
        line[2:-2].split(" | ") for line in cli("leaderboard", *options, "--format", "md").out.splitlines()[2:7]
    )
    bold = {row[0]: [name for name, cell in zip(header, row, strict=True) if cell.startswith("**")] for row in rows}
    assert bold["bolt"] == ["bad (mini) accuracy", "bad (mini) error"]
    assert bold["nut"] == bold["mean"] == ["good (mini) accuracy", "good (mini) error"]
    gains = csv(cli, *options, "--against", "real-only").set_index("category")
    assert gains["good (mini) error"].to_dict() == {"bolt": -20, "nut": 40, "mean": 10}
    assert gains["good (mini) error verdict"]["nut"] == "helps"


def test_markdown_keeps_names_as_text(machines, cli):
    from markdown_it import MarkdownIt
    from markdown_it.common.utils import escapeHtml

    page = MarkdownIt().enable("table").render(cli("leaderboard", *outs(machines), "--format", "md").out)
    assert f"<td>{escapeHtml(ODD_NAME)}</td>" in page


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_compile(two_categories, cli, tmp_path):
    options = "leaderboard", "--out", two_categories, "--format", "latex"
    tables = cli(*options).out + cli(*options, "--by", "category", "--metric", "accuracy,error").out
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{tables}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and r"+10.0 $\pm$" in tables and r"\textbf{90.0}" in tables, done.stdout
    assert "Overfull" not in done.stdout and "multiply defined" not in done.stdout


def test_latex_has_a_papers_names_arrows_a_label_and_one_tabular(tmp_path, cli):
    metrics = [Metric(name, unit="%", higher_is_better=name != "kid_dinov2") for name in ("pixel_ap", "kid_dinov2")]
    for method, metric in itertools.product(("magic", "tfidg", "aliaug", "real-only", "cut-paste"), metrics):
        write(tmp_path, method, 0, 20, metric=metric)
    options = "--format", "latex", "--by", "category", "--metric", "pixel_ap,kid_dinov2"
    text = cli("leaderboard", "--out", tmp_path, *options).out
    assert text.count(r"\begin{tabular}") == text.count(r"\label{tab:") == 1
    assert all(name in text for name in (r"Pixel AP $\uparrow$", r"KID DINOv2 $\downarrow$", "TF-IDG (mini)"))


def test_tables_that_differ_only_in_the_number_of_samples_say_it(tmp_path, cli):
    for count in (8, 16):
        write(tmp_path, "good", 0, 30, protocol_id=f"v-{count}", parameters={"run.count": count})
    lines = cli("leaderboard", "--out", tmp_path, "--format", "md").out.splitlines()
    titles = [line for line in lines if "set," in line]
    assert len(titles) == 2 and "16 samples a type" in titles[0] and "8 samples a type" in titles[1]


def test_mlflow_names_the_number_of_samples_and_files_the_cost_of_making_them_apart(tmp_path):
    from mlflow import MlflowClient

    record = record_of("good", 0, np.ones(40), parameters={"run.count": 8})
    scored = replace(record, evaluator="other", judge="other", costs={"seconds_other": 2.0})
    (tmp_path / "store").mkdir()
    experiment = tracking.mirror([record, scored], tmp_path)
    (run,) = MlflowClient(tracking.local_uri(tmp_path)).search_runs([experiment])
    assert run.info.run_name == "good nut seed 0, 8 samples"
    assert run.data.metrics["cost/making/seconds_fit"] == 9 and run.data.metrics["cost/other/seconds_other"] == 2


def test_a_method_keeps_its_colour_and_no_legend_lies_on_a_chart(tmp_path):
    for shots, right in ((1, {"a": 30, "b": 25}), (2, {"a": 25, "b": 30})):
        for method, score in (right | {"real-only": 20}).items():
            write(tmp_path, method, 0, score, shots=shots)
    tables, found = read_tables([tmp_path], View()), defaultdict(set)
    (by_shots,), colours = break_down(tables, View(by="shots")), charts.colours_of(tables)
    for table in tables:
        for figure in [*charts.of_table(table, colours).values(), charts.of_breakdown(by_shots, colours)]:
            figure.draw_without_rendering()
            if legend := (axes := figure.axes[0]).get_legend() or next(iter(figure.legends), None):
                assert not legend.get_window_extent().overlaps(axes.get_window_extent())
                for handle, name in zip(*axes.get_legend_handles_labels(), strict=True):
                    colour = handle[0].get_color() if isinstance(handle, tuple) else handle.get_facecolor()[0]
                    found[name].add(to_hex(colour))
    assert [len(colours) for colours in found.values()] == [1, 1, 1] and len(set.union(*found.values())) == 3


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_report_in_a_browser(machines, cli):
    from playwright.sync_api import sync_playwright

    for shots, method in itertools.product((1, 2), ("real-only", "good")):
        write(machines[0], method, 0, RIGHT[method], shots=shots)
    cli("report", *outs(machines))
    assert (machines[0] / "figures/table1-gains.pdf").read_bytes().startswith(b"%PDF")
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((machines[0] / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        verdict = page.locator(".verdict").first.inner_text()
        assert verdict.startswith("Better than real defects alone in accuracy: good (+40.0")
        assert ODD_NAME in page.locator("td").all_inner_texts() and page.title() == "defectbench report"
        assert page.get_by_alt_text("By shots").count() == 1
        both = page.locator("table", has=page.get_by_role("columnheader", name="shots"))
        assert both.count() == 1 and both.locator("td:first-child").all_inner_texts() == ["1", "1", "2", "2"]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_mlflow_keeps_apart_types_that_differ_only_in_punctuation():
    from defectbench.benchmark.results.tracking import _metrics

    types = ["a b", "a_b", "a/b", "a+b", "a_and_b"]
    by_type = tuple(StoredScore("accuracy", float(i), "real", name) for i, name in enumerate(types))
    metrics = _metrics(record_of("real-only", 0, np.zeros(40), scores=by_type, costs={}))
    assert sorted(metrics.values()) == [0, 1, 2, 3, 4]
