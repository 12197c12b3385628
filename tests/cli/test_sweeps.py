"""Sweeps, and labels that are typed back."""

from pathlib import Path

import pytest
from fakes import TINY, scores, sets

from defectbench import api
from defectbench.benchmark.config.setup import resolve

EXAMPLE = Path(__file__).parents[2] / "examples/tinted_paste.py"


def kinds(cli, vials, out, *options):
    run = cli("bench", "--dataset", vials, "--preset", "quick", "--out", out, "--dry-run", *options)
    return [" ".join(line.replace("[", " ").replace(",", " ").split()[2:4]) for line in run.out.splitlines()]


@pytest.mark.parametrize(
    ("sweep", "fits", "real_only"),
    [("magic.min_guidance=1,2,3", 1, 1), ("magic.sigma=0.1,0.3,1", 3, 1), ("run.count=2,4,8", 1, 1)],
)
def test_a_sweep_shares_what_it_can(cli, vials, tmp_path, sweep, fits, real_only):
    jobs = kinds(cli, vials, tmp_path, "--method", "magic", "--evaluators", "segmenter", "--sweep", sweep)
    counted = ("backbone vials", "fit magic", "generate magic", "segmenter real-only")
    assert [jobs.count(job) for job in counted] == [1, fits, 3, real_only]


def test_a_sweep_prints_its_table_and_saves_it_with_its_chart(cli, vials, tmp_path, no_mlflow):
    settings = sets({key: value for key, value in TINY.items() if key != "run.count"} | {"segmenter.steps": 20})
    options = "--dataset", vials, "--preset", "quick", "--out", tmp_path, "--workers", 0, "--evaluators", "segmenter"
    sweeps = "--sweep", "warp-paste.warp=0,1.5", "--sweep", "run.count=2,3"
    run = cli("bench", "--method", "warp-paste", *options, *settings, *sweeps)
    assert "A verdict needs 3 seeds. We recommend 5" in run.err and "real-only has pixel_ap" in run.out
    names = {path.name.partition("-")[2] for path in (tmp_path / "figures").iterdir()}
    assert {"by-run.count.tex", "by-warp-paste.warp.pdf", "side-by-side-vials.pdf"} <= names
    by_count = api.leaderboard(tmp_path, by="run.count", metric="pixel_ap")
    assert by_count["run.count"].tolist() == [2, 3] and by_count["real-only pixel_ap"].nunique() == 1
    assert by_count["warp-paste[warp=0.0] pixel_ap"].nunique() == 2

    labels = ",".join(sorted(set(scores(tmp_path).method)))
    assert "Every job is cached" in cli("bench", "--method", labels, *options, *settings, "--set", "run.count=3").err


@pytest.mark.parametrize(
    "label",
    [
        "magic[window.size=96,sigma=0.3,sag=false,mini.crops=9]",
        "aliaug[prompt=a pit, or a dent + more]",
        "warp-paste[warp=1e+16]+procedural[displaced_share=0.1]",
    ],
)
def test_a_printed_label_can_be_typed_back(label):
    assert [method.label for method in resolve(api.Request(methods=label), False).methods] == [label]


def test_a_plugins_label_can_be_typed_beside_its_file():
    methods = resolve(api.Request(methods=f"{EXAMPLE}:TintedPaste[spread=0.1],tintedpaste[spread=0.5]"), False).methods
    assert [method.label for method in methods] == ["tintedpaste[spread=0.1]", "tintedpaste[spread=0.5]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--sweep", "tfidg.steps=2,3"], "tfidg.steps cannot be swept in this run"),
        (["--sweep", "magic.sigma=1,much"], "cannot be 'much'"),
        (["--sweep", "magic.sigma="], "has no values"),
        (["--sweep", "magic.sigma=1,2", "--set", "magic.sigma=3"], "both set and swept"),
        (["--sweep", f"run.count={','.join(map(str, range(1, 200)))}"], "the limit is 100"),
        (["--method", "magic[sigmo=1]"], "Unknown setting 'magic.sigmo'"),
    ],
)
def test_mistakes_are_named(cli, vials, tmp_path, options, message):
    assert message in cli("bench", "--dataset", vials, "--method", "magic", *options, "--out", tmp_path, ok=False).err
