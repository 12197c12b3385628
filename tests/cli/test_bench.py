import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fakes import TINY, box, checked, noise, read, save, scores, sets, small, tree

METHODS = ["magic", "tfidg", "aliaug", "real-only", "cut-paste", "sham"]
NO_YOLO = "--evaluators", "quality,classifier,segmenter"


@pytest.fixture(scope="module")
def ran(cli, vials, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return out, cli("bench", "--dataset", vials, *NO_YOLO, *small(out))


def test_every_method_is_scored_shown_and_drawn(ran):
    out, run = ran
    table, board = scores(out), pd.read_csv(out / "leaderboard.csv")
    columns = (
        "dataset,data_id,category,defect_type,method,backbone,judge,preset,protocol,shots,seed,training,checkpoint"
    )
    assert list(table) == [*columns.split(","), "metric", "value"]
    table["method"] = table.method.str.partition("[")[0]
    assert set(table.method) == set(board.method.str.partition("[")[0]) == set(METHODS) and all(
        name in run.out for name in METHODS
    )
    magic = table[(table.method == "magic") & (table.defect_type == "")]
    trained = {
        "accuracy",
        "pixel_pro",
        "pixel_iou",
        *(f"{a}_{b}" for a in ("image", "pixel") for b in ("auroc", "ap", "f1max")),
    }
    assert all(set(magic[magic.training == t].metric) == trained for t in ("synthetic", "real+synthetic"))
    assert {"kid_dinov2", "fid_dinov2", "ic_lpips", "local_is_resnet34", "shape_kid_dinov2"} < set(magic.metric)
    assert {"local_is_resnet34", "pixel_iou"} <= set(table[table.defect_type != ""].metric)
    assert set(magic.backbone) == {"mini"} and np.isfinite(table.value).all()
    assert len(list(out.glob("sheets/vials/vials/*.png"))) == 5


def test_bare_make_bench_in_short_form(tmp_path):
    short = " ".join([*sets(TINY), "--workers", "0"])
    installed = "--assume-old=.venv/.installed", f"BIN={Path(sys.executable).parent}"
    command = ["make", "bench", *installed, f"OUT={tmp_path / 'my runs'}", f"ARGS={short}"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    table = scores(tmp_path / "my runs")
    assert set(table.dataset) == {"demo (rendered)"} and set(table.preset) == {"quick"}
    for name in METHODS:
        own = table[table.method.str.partition("[")[0] == name]
        assert name in run.stdout and {"kid_dinov2", "accuracy", "pixel_ap", "box_map50"} <= set(own.metric)


def test_mlflow_has_one_run_a_method_even_after_a_rerun_and_a_move(ran, cli, vials, tmp_path):
    from mlflow import MlflowClient

    moved = shutil.copytree(ran[0], tmp_path / "moved")
    assert "Every job is cached" in cli("bench", "--dataset", vials, *NO_YOLO, *small(moved)).err
    assert scores(moved).equals(scores(ran[0]))
    client = MlflowClient(f"sqlite:///{moved}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("defectbench").experiment_id], run_view_type=3)
    assert sorted(run.data.params["method"].partition("[")[0] for run in runs) == sorted(METHODS)
    magic = next(run for run in runs if run.data.params["method"].startswith("magic"))
    expected = (
        scores(moved)
        .query("method.str.startswith('magic') and metric == 'pixel_ap' and training == 'real+synthetic'")
        .query("defect_type == ''")
    )
    assert magic.data.metrics["pixel_ap"] == pytest.approx(expected.value.item())
    assert magic.data.params["magic.steps"] == "2" and "version.torch" in magic.data.params
    assert len(client.get_metric_history(magic.info.run_id, "loss/fit/texture/loss")) == 2
    assert str(moved) in magic.info.artifact_uri and len(client.list_artifacts(magic.info.run_id)) == 3


def test_a_dry_run_shows_what_an_override_reruns(ran, cli, vials):
    run = cli("bench", "--dataset", vials, "--method", "magic", *NO_YOLO, *small(ran[0], magic__sag=False), "--dry-run")
    to_run = [line.split()[2] for line in run.out.splitlines() if line.startswith("to run")]
    assert to_run == ["generate", "quality", "classifier", "segmenter", "diagnostics"]
    assert "cached  fit magic[" in run.out and "sag=false" in run.out


@pytest.mark.parametrize("method", ["magic", "tfidg", "aliaug"])
def test_generate_repeats_exactly_and_never_sees_the_test_set(method, ran, cli, vials, tmp_path, tmp_path_factory):
    other = shutil.copytree(vials, tmp_path / "vials")
    for i, (name, row) in enumerate(checked(cli, tmp_path, vials).items()):
        if row["role"] == "test":
            save(other / name, noise(i, (64, 64)))
            if row["label"] != "good":
                save(other / name.replace("test", "ground_truth").replace(".png", "_mask.png"), box((64, 64)))
    fresh = tmp_path_factory.getbasetemp() / "second cache"  # so that nothing is answered from the first
    for name, data, out, seed in (("a", vials, ran[0], 0), ("b", other, fresh, 0), ("c", vials, ran[0], 1)):
        cli("generate", "--dataset", data, "--method", method, "--seed", seed, "--to", tmp_path / name, *small(out))
    first, replaced, reseeded = (tree(tmp_path / name) for name in "abc")
    assert first == replaced and len(first) == 2 * 3 * 2 + 1
    assert all(first[name] != reseeded[name] for name in first if "/image/" in name)
    assert set(np.unique(read(tmp_path / "a/vials/crack/mask/2.png"))) <= {0, 255}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--method", "magik"], "Did you mean 'magic'?"),
        (["--dataset", "mvtek"], "Did you mean 'mvtec'?"),
        (["--dataset", "mvtec", "--data", "nowhere"], "defectbench data fetch mvtec"),
        (["--category", "bottel"], "Choose from: vials"),
        (["--preset", "cup"], "Unknown preset"),
        (["--protocol", "magic"], "Unknown protocol"),
        (["--evaluators", "unet"], "Unknown evaluator"),
        (["--shots", "two"], "whole numbers"),
        (["--set", "magic.sagg=false"], "Did you mean 'magic.sag'?"),
        (["--set", "magick.sag=false"], "Did you mean 'magic'?"),
        (["--set", "magic.steps=0"], "magic.steps cannot be '0'"),
        (["--set", "magic.lr=nan"], "must be finite"),
        (["--set", "sag"], "section.name=value"),
        (["--set", "magic.backbone=/no/such/model"], "--set magic.backbone=FOLDER"),
        (["--set", "networks.dinov2=/no/such/model"], "--set networks.dinov2=FOLDER"),
        (["--set", "detector.model=mine.pt"], "--set detector.model="),
        (["--method", "missing.py:Mine"], "Cannot load Mine"),
    ],
)
def test_a_mistake_stops_the_run_before_any_training(options, message, cli, vials, tmp_path):
    assert message in cli("bench", "--dataset", vials, "--out", tmp_path / "out", *options, ok=False).err
    assert not (tmp_path / "out").exists()


def test_help_and_list_import_nothing_heavy():
    script = (
        "import sys; from defectbench.cli.app import app; app(['list'], standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "aliaug-paper" in words and not {"torch", "numpy", "pandas", "mlflow"} & set(words)


def test_the_paper_preset_runs_through_on_small_models(cli, vials, tiny, tmp_path, no_mlflow):
    models = {f"{m}.backbone": tiny["turbo" if m == "aliaug" else "inpaint"] for m in ("magic", "tfidg", "aliaug")}
    models |= {f"networks.{name}": tiny[name] for name in ("controlnet", "clip")}
    shorter = {
        f"{m}.{k}": v
        for m in ("magic", "tfidg", "aliaug")
        for k, v in (("steps", 2), ("window.size", 64), ("window.largest_size", 64))
    }
    shorter |= {
        "magic.masks.steps": 2,
        "magic.masks.size": 64,
        "magic.masks.sample_steps": 2,
        "magic.masks.threshold": 0,
    }
    shorter |= {"magic.sample_steps": 2, "magic.match_size": 56, "run.count": 2, "run.device": "cpu"}
    shorter |= {
        "classifier.size": 64,
        "classifier.steps_per_type": 1,
        "classifier.batch": 2,
        "classifier.test_picks": 2,
    }
    shorter |= {"segmenter.size": 32, "segmenter.steps": 2, "segmenter.batch": 2, "segmenter.test_picks": 2}
    options = "--dataset", vials, "--preset", "paper", "--protocol", "magic-paper", "--out", tmp_path, "--workers", 0
    run = cli(
        "bench",
        *options,
        "--method",
        "magic,tfidg,aliaug",
        "--evaluators",
        "classifier,segmenter",
        *sets(models | shorter),
    )
    table = scores(tmp_path).query("metric == 'accuracy' and defect_type == ''")
    picked = table.pivot(index="method", columns="checkpoint", values="value")
    assert len(picked) == 5 and (picked["test-picked"] >= picked["last"]).all() and "picked on test" in run.out
    assert len(list(tmp_path.glob("store/fit/*/texture.safetensors"))) == 2  # MAGIC fits each type


def test_aliaugs_protocol_has_its_four_arms_with_boxes_and_masks(cli, vials, tmp_path, no_mlflow):
    options = "--method", "cut-paste", "--protocol", "aliaug-paper", "--evaluators", "detector"
    cli("bench", "--dataset", vials, *options, *small(tmp_path))
    table = scores(tmp_path).query("metric in ('box_map50', 'mask_map50') and defect_type == ''")
    assert sorted(table.training) == sorted(["real-unaugmented", "real", "synthetic", "real+synthetic"] * 2)
