"""Other people's methods and sets, and the diagnostics that watch them."""

import shutil
from importlib.metadata import EntryPoint
from pathlib import Path

import pandas as pd
from fakes import scores, small
from PIL import Image

METHODS = Path(__file__).parents[1] / "outside_methods.py"
EXAMPLE = Path(__file__).parents[2] / "examples/tinted_paste.py"


def bench(cli, vials, out, method, *options, ok=True):
    return cli(
        "bench", "--dataset", vials, "--method", method, "--evaluators", "segmenter", *small(out), *options, ok=ok
    )


def test_diagnostics_catch_copied_references_and_untouched_normals(cli, vials, tmp_path, no_mlflow):
    bench(cli, vials, tmp_path, f"{METHODS}:Copier,sham")
    value = scores(tmp_path).query("training == ''").set_index(["method", "metric"]).value
    # Of a defect of a few pixels, little is left once all that the draw's normal image could explain is taken out.
    assert value["copier", "near_copies"] > 60 and value["copier", "changed_outside"] > 50
    assert value["sham", "invisible"] == 100 and value["sham", "near_copies"] == value["sham", "changed_outside"] == 0
    assert value["cut-paste", "invisible"] < 50 and value["cut-paste", "on_object"] > 90


def test_the_example_and_a_folder_reach_the_leaderboard_unless_it_holds_a_test_image(cli, vials, tmp_path, no_mlflow):
    out, made = tmp_path / "out", tmp_path / "made"
    cli("generate", "--dataset", vials, "--method", "cut-paste", "--to", made, *small(out))
    bench(cli, vials, out, f"{EXAMPLE}:TintedPaste,folder:{made}", "--set", "tintedpaste.spread=0.5")
    board = pd.read_csv(out / "leaderboard.csv").set_index("method")
    assert board.score["folder:made"] == board.score["cut-paste"] and board["rank"]["tintedpaste[spread=0.5]"] >= 1

    (made / "vials/crack/image/1.png").unlink()
    Image.open(vials / "test/crack/004.png").resize((96, 96)).save(made / "vials/crack/image/1.jpg", quality=85)
    Image.open(vials / "ground_truth/crack/004_mask.png").resize((96, 96)).save(made / "vials/crack/mask/1.png")
    assert "1.jpg is test/crack/004.png" in bench(cli, vials, out, f"folder:{made}", ok=False).err


def test_a_method_by_entry_point(cli, vials, tmp_path, monkeypatch, no_mlflow):
    shutil.copy(EXAMPLE, tmp_path / "their_package.py")
    monkeypatch.syspath_prepend(tmp_path)
    point = EntryPoint("tint", "their_package:TintedPaste", "defectbench.methods")
    monkeypatch.setattr(
        "defectbench.benchmark.config.names.entry_points", lambda group: [point] if group == point.group else []
    )
    assert "tint " in cli("list").out
    bench(cli, vials, tmp_path / "out", "tint")
    assert "tint" in set(scores(tmp_path / "out").method)


def test_ablations_share_the_stages_that_they_have_in_common(cli, vials, tmp_path):
    run = cli("bench", "--dataset", vials, "--ablations", "--dry-run", "--preset", "quick", "--out", tmp_path)
    jobs = [tuple(line.replace("[", " ").replace(",", " ").split()[2:4]) for line in run.out.splitlines()]
    counts = {kind: [jobs.count((kind, m)) for m in ("magic", "tfidg", "aliaug")] for kind in ("fit", "generate")}
    assert counts == {"fit": [3, 0, 2], "generate": [7, 7, 2]} and jobs.count(("backbone", "vials")) == 1
