"""What names a result, and what a rerun may replace."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from fakes import scores, small, tree

import defectbench
from defectbench import api
from defectbench.benchmark.config.settings import DataConfig
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.engine.scheduler import in_order
from defectbench.benchmark.engine.sources import PACKAGE, _sources
from defectbench.benchmark.planning.cases import benchmark_cases, make_case, read_dataset
from defectbench.benchmark.workflows.session import make_planner
from defectbench.datasets.split import SplitRule, benchmark_split

METHOD = """
from defectbench.methods.controls import ControlConfig, Method, Sham

class Mine(Method):
    Config = ControlConfig
    {version}

    def generate(self, draws):
        samples = Sham.generate(self, draws)
        for sample in samples:
            sample.image[sample.mask] = {value}
        return samples
"""


def command(vials, out, method="sham", evaluators="segmenter", **changes):
    return ["bench", "--dataset", vials, "--method", method, "--evaluators", evaluators, *small(out, **changes)]


def board(out):
    return pd.read_csv(out / "leaderboard.csv")


@pytest.fixture
def out(scored_once, tmp_path):
    return shutil.copytree(scored_once, tmp_path / "out")


@pytest.fixture(scope="module")
def scored_once(cli, vials, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("defectbench.benchmark.results.tracking.mirror", lambda records, out: None)
        cli(*command(vials, folder := tmp_path_factory.mktemp("scored"), "cut-paste"))
    return folder


def test_a_harmless_line_in_every_source_file_reruns_everything_and_parts_no_table(out, vials, tmp_path):
    package = shutil.copytree(Path(defectbench.__file__).parent, tmp_path / "edited/defectbench")
    for path in package.rglob("*.py"):
        path.write_text(path.read_text() + "\n_HARMLESS = 1\n")
    before = scores(out)
    script = (
        f"import sys; sys.path.insert(0, {str(package.parent)!r}); from defectbench.cli.app import main;"
        "from defectbench.benchmark.results import tracking; tracking.mirror = lambda *_: None; main()"
    )
    arguments = map(str, command(vials, out, "cut-paste"))
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0 and "4 jobs to run" in done.stderr, done.stderr
    assert scores(out).equals(before) and set(board(out).table) == {1}


def test_local_weights_and_another_evaluators_setting_part_no_table(out, cli, vials, tmp_path, pretrained, no_mlflow):
    (tmp_path / "weights").mkdir()
    shutil.copy(pretrained["resnet18"] / "model.safetensors", tmp_path / "weights")
    cli(*command(vials, out, networks__resnet18=tmp_path / "weights", detector__steps=7))
    assert set(board(out).table) == {1} and set(board(out).method) == {"real-only", "cut-paste", "sham"}


def test_other_weights_or_settings_of_the_evaluator_part_the_tables(out, cli, vials, tmp_path, pretrained, no_mlflow):
    from safetensors.torch import load_file, save_file

    state = load_file(pretrained["resnet18"] / "model.safetensors")
    (tmp_path / "weights").mkdir()
    save_file(state | {"conv1.weight": -state["conv1.weight"]}, tmp_path / "weights/model.safetensors")
    cli(*command(vials, out, "cut-paste", networks__resnet18=tmp_path / "weights"))
    cli(*command(vials, out, "cut-paste", segmenter__steps=2))
    assert board(out).groupby("table").judge.nunique().to_dict() == {1: 1, 2: 1, 3: 1}


def test_a_record_says_where_it_was_made(scored_once):
    environment = json.loads(next(scored_once.glob("records/*-segmenter.json")).read_text())["environment"]
    assert environment["device"] == "cpu" and environment["precision"] in ("fp32", "bf16") and environment["processor"]
    assert environment["version.defectbench"] == defectbench.__version__ and environment["version.torch"][0] == "2"


def test_an_edit_adds_a_row_and_a_failed_rerun_loses_nothing(out, cli, vials, tmp_path, no_mlflow):
    file = tmp_path / "mine.py"

    def run(value, version="", ok=True, evaluators="segmenter"):
        file.write_text(METHOD.format(value=value, version=version))
        cli(*command(vials, out, f"{file}:Mine", evaluators), ok=ok)
        return board(out).query("method.str.startswith('mine')").set_index("method")

    first = run(0, evaluators="segmenter,classifier")
    stored, table = tree(out / "records"), scores(out)
    failed = run("1 / 0", ok=False)
    assert stored.items() <= tree(out / "records").items() and scores(out).equals(table)
    assert failed.score["mine"] == first.score["mine"] and failed.failures.str.contains("failed").sum() == 1

    edited = run(255)
    assert len(edited) == 2 and edited.index.str.match(r"mine@\w{6}").all() and edited.failures.isna().all()
    assert first.score["mine"] in set(edited.score) and not scores(out).drop(columns="value").duplicated().any()

    # With a declared version, the source no longer names it, but the cache still follows the source.
    declared = [run(value, "version = 2").query("method.str.contains('@v2-')").score.item() for value in (0, 255)]
    assert sorted(declared) == sorted(edited.score)


def test_a_failed_rerun_under_the_same_name_keeps_the_good_record(out, cli, vials, monkeypatch, no_mlflow):
    stored = tree(out / "records")
    shutil.rmtree(out / "store/generate")
    shutil.rmtree(out / "store/evaluate")
    monkeypatch.setattr("defectbench.evaluators.segmenter.evaluator.Segmenter.evaluate", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in cli(*command(vials, out, "cut-paste"), ok=False).err
    now = tree(out / "records")
    assert now.keys() == stored.keys() and all(now[name] == stored[name] for name in now if "segmenter" in name)


def test_a_table_says_which_types_have_fewer_references_than_its_shots(cli, vials, tmp_path, no_mlflow):
    run = cli(*command(vials, tmp_path, "real-only", "classifier"), "--shots", 4)
    assert "4-shot" in run.out and "fewer than 4 references: vials/crack has 2, vials/particle has 2." in run.out


def test_one_seed_gives_two_categories_different_draws(cli, vials, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(vials, tmp_path / "data" / name)
    cli(
        "generate",
        "--dataset",
        tmp_path / "data",
        "--method",
        "sham",
        "--to",
        tmp_path / "set",
        *small(tmp_path / "out"),
    )
    samples = json.loads((tmp_path / "set/manifest.json").read_text())["samples"]
    assert len({entry["seed"] for entry in samples}) == len(samples) == 12


def test_a_set_made_from_more_than_the_table_allows_is_refused(cli, vials, tmp_path):
    def refusal(folder, *options, ok=False):
        return cli(*command(vials, tmp_path / "out", f"folder:{folder}"), *options, "--dry-run", ok=ok).err

    def generate(to, *options):
        cli("generate", "--dataset", vials, "--method", "cut-paste", "--to", to, *small(tmp_path / "out"), *options)

    generate(tmp_path / "all")
    refusal(tmp_path / "all", ok=True)
    assert "more references than the table allows" in refusal(tmp_path / "all", "--shots", 1)
    for seed in range(3):
        generate(tmp_path / f"one/seed{seed}", "--shots", 1, "--seed", seed)
    refusal(tmp_path / "one", "--shots", 1, "--seeds", 3, ok=True)

    path = tmp_path / "all/manifest.json"
    manifest = json.loads(path.read_text())
    for key, name in (("reference", "test/crack/005.png"), ("normal", r"D:\Vials\TEST\good\001.png")):
        path.write_text(json.dumps(manifest | {"samples": [manifest["samples"][0] | {key: name}]}))
        assert "made from test images" in refusal(tmp_path / "all")
    path.write_text("[")
    assert "is damaged" in refusal(tmp_path / "all")


def test_a_jobs_key_follows_its_own_code_and_not_the_engines_or_another_methods(vials, tmp_path):
    setup = resolve(api.Request(methods="magic", dataset=vials, preset="quick", out=tmp_path), with_controls=False)
    planner, (case,) = make_planner(setup, setup.evaluators), benchmark_cases(setup, download=False)[1]
    roots = {name for stage in in_order(planner.job(case, setup.methods[0]).goals) for name in stage.code}
    followed = {path.relative_to(PACKAGE).as_posix() for path in _sources(roots)}
    unrelated = ("benchmark/config/presets.py", "benchmark/engine/slurm.py", "methods/tfidg/", "benchmark/results/")
    assert "methods/magic/cama.py" in followed and not [file for file in followed if file.startswith(unrelated)]


def test_the_name_of_the_data_tells_a_declared_surface_from_an_object(vials, tmp_path):
    dataset, items = read_dataset(resolve(api.Request(dataset=vials, out=tmp_path), False), download=False)
    (category,), split = dataset.categories, benchmark_split(items["vials"], SplitRule())

    def name(texture, kind):
        return make_case(replace(category, texture=texture), split, DataConfig(kind=kind), None, 0).data_id

    assert len({name(texture, "auto") for texture in (None, True, False)}) == 3
    assert name(True, "auto") == name(None, "texture")
