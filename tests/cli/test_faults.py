"""Interruptions, damage, neighbours and edits: none may change a score."""

import errno
import glob
import multiprocessing
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from fakes import box, noise, save, scores, small

import defectbench
from defectbench.benchmark.engine import sources
from defectbench.cli.app import main
from defectbench.runtime import training

METHODS = Path(__file__).parents[1] / "outside_methods.py"
COMMAND = sys.executable, "-m", "defectbench"


def grid(data, out, workers=0, method="sham"):
    return ["bench", "--dataset", data, "--method", method, "--evaluators", "segmenter", *small(out, workers)]


@pytest.fixture(scope="module")
def serial(cli, vials, tmp_path_factory):
    cli(*grid(vials, out := tmp_path_factory.mktemp("serial")))
    return out


def mlflow_runs(out):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{out}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name("defectbench").experiment_id])


def hear_ctrl_c():
    """A test runner, or a shell that starts it in the background, may have switched it off."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def start(arguments):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=hear_ctrl_c,
    )


def test_two_commands_with_workers_share_one_new_folder(serial, vials, tmp_path):
    both = [start(grid(vials, tmp_path, workers)) for workers in (1, 2)]
    said = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0], said
    worked = [
        line.partition("] ")[2].rpartition(":")[0]
        for text in said
        for line in text.splitlines()
        if line.startswith("[") and line.endswith(" s")
    ]
    assert len(worked) == len(set(worked)) == len(list(tmp_path.glob("store/*/*/stage.json")))
    assert scores(tmp_path).equals(scores(serial)) and len(mlflow_runs(tmp_path)) == 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_goes_on_to_the_same_scores(how, serial, cli, vials, tmp_path, no_mlflow):
    process = start(grid(vials, tmp_path, workers=1))
    while process.poll() is None and not list(tmp_path.glob("store/generate/*/resume/0.json")):
        time.sleep(0.005)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0] and process.returncode
    cli(*grid(vials, tmp_path))
    assert scores(tmp_path).equals(scores(serial))


def test_a_run_stopped_in_each_kind_of_stage_ends_with_the_scores_of_a_whole_one(cli, vials, tmp_path, no_mlflow):
    def command(out):
        steps = {"mini__unet_steps": 12, "magic__steps": 6, "segmenter__steps": 12, "magic__samples_per_batch": 1}
        return ["bench", "--dataset", vials, "--method", "magic", "--evaluators", "segmenter", *small(out, **steps)]

    # Forked from this process to spare the imports, and with a checkpoint after every step.
    def child():
        hear_ctrl_c()
        training.SECONDS_BETWEEN_CHECKPOINTS, training.time = 0, SimpleNamespace(monotonic=float)
        main([str(part) for part in command(tmp_path / "cut")])

    cli(*command(tmp_path / "whole"))
    for pattern, how in (
        ("backbone/*/resume/unet/*.pt", signal.SIGKILL),
        ("fit/*/resume/texture/*.pt", signal.SIGINT),
        ("generate/*/resume/1.json", signal.SIGKILL),
        ("evaluate/*/*/resume/segmenter/*.pt", signal.SIGKILL),
    ):
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        while process.is_alive() and not glob.glob(pattern, root_dir=tmp_path / "cut/store"):  # noqa: PTH207
            time.sleep(0.005)
        os.kill(process.pid, how)
        process.join()
        assert process.exitcode
    assert "resuming at step" in cli(*command(tmp_path / "cut")).err
    assert scores(tmp_path / "cut").equals(scores(tmp_path / "whole"))


def test_a_stopped_run_has_a_leaderboard_of_the_jobs_that_ended(cli, vials, tmp_path, monkeypatch, no_mlflow):
    from defectbench.evaluators.segmenter import training as segmenter

    original = segmenter.evaluate

    def evaluate(task, config, folder):
        if len(list(tmp_path.glob("records/*-segmenter.json"))) == 2:
            raise KeyboardInterrupt
        return original(task, config, folder)

    monkeypatch.setattr(segmenter, "evaluate", evaluate)
    cli(*grid(vials, tmp_path), ok=False)
    assert len(cli("leaderboard", "--out", tmp_path, "--format", "csv").out.splitlines()) == 1 + 2


def test_a_method_edited_during_a_run_is_not_cached_under_its_old_key(cli, vials, tmp_path, no_mlflow):
    lines = "from defectbench.methods.controls import Method, Sham", "class Edits(Method):", " generate = Sham.generate"
    (tmp_path / "edits.py").write_text("\n".join([*lines, " def fit(self, _): open(__file__, 'a').write('x = 1')\n"]))
    run = cli(*grid(vials, tmp_path / "out", method=f"{tmp_path}/edits.py:Edits"), ok=False)
    assert "edited during the run" in run.err


def test_generation_resumes_at_the_next_batch(serial, cli, vials, tmp_path, no_mlflow, monkeypatch):
    from defectbench.methods.controls import Sham

    calls, original = [], Sham.generate

    def generate(self, draws):
        calls.append(draws[0].defect_type)
        if len(calls) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return original(self, draws)

    monkeypatch.setattr(Sham, "generate", generate)
    assert "The disk is full" in cli(*grid(vials, tmp_path), ok=False).err
    assert "sham" not in set(scores(tmp_path).method)
    cli(*grid(vials, tmp_path))
    assert calls == ["crack", "particle", "particle"] and scores(tmp_path).equals(scores(serial))


@pytest.mark.parametrize(
    "pattern", ["store/generate/*/vials/crack/image/0.png", "store/evaluate/*/scores.json", "store/*/*/stage.json"]
)
def test_a_damaged_cache_file_is_made_again(pattern, serial, cli, vials, tmp_path, no_mlflow):
    out = shutil.copytree(serial, tmp_path / "out")
    for path in out.glob(pattern):
        path.write_bytes(path.read_bytes().replace(b"1", b"7") + b" ")
    assert "damaged" in cli(*grid(vials, out)).err
    assert scores(out).equals(scores(serial))


def test_a_run_that_would_not_fit_on_the_disk_does_not_start(cli, vials, tmp_path):
    assert "GB are free" in cli("bench", "--dataset", vials, *small(tmp_path, run__count=10**12), ok=False).err
    assert not list(tmp_path.glob("store/generate/*"))


def test_a_large_fit_is_dropped_after_use_and_not_missed(cli, vials, tmp_path, monkeypatch, no_mlflow):
    monkeypatch.setattr("defectbench.benchmark.engine.scheduler.LARGE_FILE_BYTES", 1)
    command = grid(vials, tmp_path, method=f"{METHODS.parents[1]}/examples/tinted_paste.py:TintedPaste")
    cli(*command)
    assert list(tmp_path.glob("store/fit/*/")) and not list(tmp_path.glob("store/fit/*/tints.json"))
    assert "Every job is cached" in cli(*command).err


def test_a_damaged_record_is_named(serial, cli, tmp_path):
    out = shutil.copytree(serial, tmp_path / "out")
    path = next(out.glob("records/*-segmenter.json"))
    path.write_text(path.read_text().replace('["pixel_ap",', '["pixel_ap",-', 1))
    assert f"{path.name} is damaged" in cli("leaderboard", "--out", out, ok=False).err


def test_a_failed_job_is_listed_and_stops_no_other(serial, cli, vials, tmp_path, no_mlflow):
    out = shutil.copytree(serial, tmp_path / "out")
    run = cli(*grid(vials, out, method=f"{METHODS}:Diverges,sham"), ok=False)
    assert "the training loss is inf" in run.err and "failed" in run.out
    assert scores(out).equals(scores(serial))
    row = pd.read_csv(out / "leaderboard.csv").set_index("method").loc["diverges"]
    assert pd.isna(row["rank"]) and "failed: segmenter on vials" in row.failures


def test_an_unreachable_mlflow_loses_nothing_and_is_filled_in_later(serial, cli, vials, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        assert "MLflow was not updated" in cli(*grid(vials, tmp_path / "out")).err
    assert scores(tmp_path / "out").equals(scores(serial))
    shutil.copy(serial / "mlflow.db", tmp_path)
    with sqlite3.connect(tmp_path / "mlflow.db") as connection:
        connection.execute("UPDATE experiments SET name = 'other' WHERE name = 'defectbench'")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    cli(*grid(vials, tmp_path / "out"))
    assert len(mlflow_runs(tmp_path)) == 3 and not (tmp_path / "out/mlflow.db").exists()


def stage_keys(data, out):
    from defectbench.benchmark.config.request import Request
    from defectbench.benchmark.engine.scheduler import in_order
    from defectbench.benchmark.workflows.bench import plan

    goals = plan(Request(("magic", "tfidg"), str(data), preset="quick", out=out), download=False).goals
    return {stage.title.partition(",")[0]: stage.key for stage in in_order(goals)}


def changed(before, after):
    return {title for title in before if before[title] != after[title]}


def test_an_edit_reruns_exactly_the_stages_that_depend_on_it(vials, tmp_path, monkeypatch, pretrained):
    data = shutil.copytree(vials, tmp_path / "vials")
    package = shutil.copytree(Path(defectbench.__file__).parent, tmp_path / "defectbench")
    monkeypatch.setattr(sources, "PACKAGE", package)
    before, source = stage_keys(data, tmp_path / "out"), package / "methods/magic/cama.py"

    source.write_text(source.read_text() + "\n# a comment\n")
    assert not changed(before, stage_keys(data, tmp_path / "out"))
    source.write_text(source.read_text() + "\nPATCH = 16\n")
    edited = stage_keys(data, tmp_path / "out")
    assert changed(before, edited) == {title for title in before if title.endswith(" magic")}

    save(data / "test/good/000.png", noise(0, (64, 64)))
    retested = stage_keys(data, tmp_path / "out")
    assert changed(edited, retested) == {title for title in before if not title.startswith(("backbone", "fit", "gen"))}
    save(data / "test/crack/000.png", noise(1, (64, 64)))
    assert changed(retested, stage_keys(data, tmp_path / "out")) == set(before) - {"backbone vials"}


def test_a_rerun_decodes_only_the_files_that_changed(serial, cli, vials, tmp_path, monkeypatch, no_mlflow):
    from defectbench.datasets import inspection
    from defectbench.runtime import memo

    data, out = shutil.copytree(vials, tmp_path / "vials"), tmp_path / "out"
    cli(*grid(data, shutil.copytree(serial, out)))
    decoded, original = [], inspection.read_image
    monkeypatch.setattr(inspection, "read_image", lambda path, *rest: decoded.append(path) or original(path, *rest))

    def plan():
        decoded.clear()
        monkeypatch.setattr(memo, "_answers", {})  # as in a new process
        return cli(*grid(data, out), "--dry-run").out

    assert "to run" not in plan() and not decoded
    mask = sorted(data.glob("ground_truth/crack/*"))[-1]
    before = mask.stat()
    save(mask, box((64, 64)))
    os.utime(mask, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "to run" in (changed := plan()) and len(decoded) == 1
    (out / memo.FILE).write_text((out / memo.FILE).read_text().replace("64", "46"))
    assert plan() == changed and len(decoded) == 6 + 3 + 12
