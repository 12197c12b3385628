"""The baselines, and mixtures of methods."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from fakes import read, save, scores, small, tree

from defectbench.benchmark.engine.store import RECEIPT


def test_untyped_marks_train_the_unet_only_and_a_mixture_has_equal_shares(cli, vials, tmp_path, no_mlflow):
    options = "--dataset", vials, *small(tmp_path / "out", run__count=4)
    for name in ("cut-paste", "procedural", "cut-paste+procedural"):
        run = cli("generate", "--method", name, "--to", tmp_path / name, *options)
    assert "(1 mix)" in run.err
    pasted, marks, mixed = (tree(tmp_path / name) for name in ("cut-paste", "procedural", "cut-paste+procedural"))
    images = {name: content for name, content in mixed.items() if "/image/" in name}
    assert len(images.items() & pasted.items()) == len(images.items() & marks.items()) == len(images) / 2 == 4

    methods = f"procedural,cut-paste+procedural,folder:{tmp_path / 'cut-paste+procedural'}"
    run = cli("bench", "--method", methods, "--evaluators", "segmenter,classifier", *options)
    has = scores(tmp_path / "out").groupby("method").metric.agg(set)
    assert "pixel_ap" in has["procedural"] and "accuracy" not in has["procedural"]
    assert {"pixel_ap", "accuracy"} <= has["cut-paste+procedural"] & has["folder:cut-paste+procedural"]
    assert "No accuracy on vials for procedural: the samples have no type." in run.out
    assert set(pd.read_csv(tmp_path / "out/leaderboard.csv").table) == {1}


def test_augment_gives_untyped_marks_a_class_of_their_own(cli, vials, tmp_path):
    made = tmp_path / "set"
    cli("augment", vials, "--method", "warp-paste+procedural", "--count", 2, "--to", made, *small(tmp_path / "out"))
    assert yaml.safe_load((made / "data.yaml").read_text())["names"] == {0: "crack", 1: "particle", 2: "untyped_mark"}
    samples = [entry for entry in json.loads((made / "manifest.json").read_text())["samples"] if "seed" in entry]
    assert sorted(entry["type"] for entry in samples) == ["crack", "particle", "untyped_mark", "untyped_mark"]
    for entry in samples:
        rows = (made / entry["image"].replace("images", "labels")).with_suffix(".txt").read_text().splitlines()
        assert {row[0] for row in rows} == {str(["crack", "particle", "untyped_mark"].index(entry["type"]))}


def test_a_mixture_of_something_that_makes_no_samples_is_refused(cli, vials, tmp_path):
    for method, message in (("sham+real-only", "makes samples"), ("sham+", "Unknown method ''")):
        assert message in cli("bench", "--dataset", vials, "--method", method, *small(tmp_path), ok=False).err


def test_data_check_draws_the_foreground_and_says_the_kind(cli, vials, tmp_path):
    run = cli("data", "check", "--dataset", vials, "--out", tmp_path)
    assert "taken for one or more objects" in run.err and (tmp_path / "sheets/vials/vials/foreground.png").is_file()
    assert (
        "taken for a surface"
        in cli("data", "check", "--dataset", vials, "--out", tmp_path, "--set", "data.kind=texture").err
    )


def test_mark_paste_gives_marks_to_the_segmenter_and_its_full_count_as_pastes_to_the_classifier(
    cli, vials, tmp_path, no_mlflow
):
    options = "--dataset", vials, "--shots", 1, *small(tmp_path, run__count=8)
    cli("bench", "--method", "mark-paste,warp-paste", "--evaluators", "segmenter,classifier", *options)
    sets = {}
    for folder in (tmp_path / "store/generate").glob("*/"):
        title = json.loads((folder / RECEIPT).read_text())["title"].removeprefix("generate ")
        samples = json.loads((folder / "manifest.json").read_text())["samples"]
        sets[title.replace(", vials, 1-shot, seed 0", "")] = [(entry["type"], entry["digest"]) for entry in samples]
    labels = [label for label, _ in sets["mark-paste"]]
    assert len(labels) == 16 and 8 <= labels.count("untyped_mark") <= 12
    assert sets["mark-paste, typed samples"] == sets["warp-paste"] and len(sets["warp-paste"]) == 16
    alone = scores(tmp_path).query("training == 'synthetic' and defect_type == ''")
    value = alone.set_index(["metric", "method"]).value
    assert value["accuracy", "mark-paste"] == value["accuracy", "warp-paste"]
    assert value["pixel_ap", "mark-paste"] != value["pixel_ap", "warp-paste"]


@pytest.mark.parametrize("unplaceable", [("crack",), ("crack", "particle")])
def test_a_bench_goes_on_where_a_type_fits_nowhere_and_says_so(unplaceable, cli, vials, tmp_path, no_mlflow):
    data = shutil.copytree(vials, tmp_path / "vials")
    for path in (path for label in unplaceable for path in data.glob(f"test/{label}/*")):
        save(path, read(path) * np.array([1, 0, 0], np.uint8))  # no good vial is red
    run = cli("bench", "--method", "cut-paste", "--dataset", data, *small(tmp_path / "out"))
    assert [label for label in ("crack", "particle") if f"{label}: 3 of 3 samples found no" in run.err] == [
        *unplaceable
    ]
    pasted = set(scores(tmp_path / "out").query("method == 'cut-paste'").metric)
    if len(unplaceable) == 1:
        assert {"pixel_ap", "accuracy", "box_map50"} <= pasted
    else:
        assert not pasted and "every sample was dropped" in run.out
