"""The choice of device and preset, on machines that are made up here."""

import importlib.metadata
import json
import os
from types import SimpleNamespace

import pytest
import torch
from fakes import scores, sets, small

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.engine.scheduler import local_workers
from defectbench.runtime import devices
from defectbench.runtime.devices import CudaReport, DeviceChoice, Gpu, check_cuda
from perf.gpu.random_models import BACKBONE_OF
from perf.gpu.stages import window_of

H100 = Gpu(id="0", name="H100", memory_gib=79.2, has_bf16=True)
T4 = Gpu(id="1", name="T4", memory_gib=14.6, has_bf16=False)
SCREEN_CARD = Gpu(id="2", name="T400", memory_gib=3.8, has_bf16=False)
OLD_DRIVER = "the NVIDIA driver 550.54 is too old"


@pytest.fixture
def machine(monkeypatch):
    def having(*gpus, problem="", processor_has_bf16=False):
        monkeypatch.setattr("defectbench.benchmark.config.hardware.processor_has_bf16", lambda: processor_has_bf16)
        for module in ("config.hardware", "workflows.session", "workflows.doctor"):
            report = CudaReport(gpus=gpus, problem=problem)
            monkeypatch.setattr(f"defectbench.benchmark.{module}.check_cuda", lambda report=report: report)

    return having


@pytest.fixture
def no_downloads(monkeypatch, tmp_path):
    def refuse(*arguments, **options):
        pytest.fail(f"it tried to download {arguments}")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    monkeypatch.setattr("requests.get", refuse)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "gpus, settings, preset, precision, cards",
    [
        ([], {}, "cpu", "fp32", ""),
        ([H100], {}, "fast", "bf16", "0"),
        ([H100, T4], {}, "fast", "fp32", "01"),
        ([SCREEN_CARD, H100], {}, "fast", "bf16", "0"),
        ([SCREEN_CARD], {}, "cpu", "fp32", "2"),
        ([SCREEN_CARD], {"run.device": "cuda"}, "fast", "fp32", "2"),
        ([H100], {"run.device": "cpu"}, "cpu", "fp32", ""),
        ([H100], {"run.precision": "fp32"}, "fast", "fp32", "0"),
    ],
)
def test_the_default_preset_follows_the_cards_that_work(gpus, settings, preset, precision, cards, machine):
    machine(*gpus)
    setup = resolve(Request(methods="sham", dataset="mvtec", settings=settings), with_controls=False)
    assert (setup.preset, "".join(gpu.id for gpu in setup.hardware.gpus)) == (preset, cards)
    assert setup.hardware.choice == DeviceChoice(device="cuda" if cards else "cpu", precision=precision)


@pytest.mark.parametrize("settings, precision", [({}, "bf16"), ({"run.precision": "fp32"}, "fp32")])
def test_a_processor_with_bf16_computes_in_it_unless_told_otherwise(settings, precision, machine):
    machine(processor_has_bf16=True)
    setup = resolve(Request(methods="sham", settings=settings), with_controls=False)
    assert setup.hardware.choice == DeviceChoice(device="cpu", precision=precision)


def test_a_card_that_is_counted_but_runs_no_kernel_gets_the_cpu_preset(cli, vials, tmp_path, monkeypatch):
    """With the real test kernel, in its own process."""
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 550.54\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    check_cuda.cache_clear()
    try:
        said = cli("bench", "--dataset", vials, "--method", "sham", "--dry-run", "--out", tmp_path / "out").err
        assert "Preset cpu" in said and "A GPU is left unused, since" in said
        assert "550.54" in cli("doctor").out
    finally:
        check_cuda.cache_clear()


@pytest.mark.parametrize("command", ["bench", "generate", "augment"])
def test_a_gpu_preset_without_cuda_stops_before_any_download(command, machine, no_downloads, cli, vials, tmp_path):
    machine(problem=OLD_DRIVER)
    data = [vials] if command == "augment" else ["--dataset", "mvtec"]
    to = [] if command == "bench" else ["--to", "set"]
    error = cli(command, *data, *to, "--method", "magic", "--preset", "fast", ok=False).err
    assert OLD_DRIVER in error and "--set run.device=cpu" in error and not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    "gpus, options, cause",
    [
        ([T4], ["--preset", "paper"], "needs 20 GiB of GPU memory, and the T4 has 14.6"),
        ([], ["--preset", "quick", "--set", "run.device=cuda"], f"run.device is cuda, but {OLD_DRIVER}"),
        ([H100], ["--preset", "fast", "--executor", "slurm", "--set", "slurm.gpus=0"], "slurm.gpus is 0"),
    ],
)
def test_other_runs_that_cannot_work_name_the_cause(gpus, options, cause, machine, no_downloads, cli):
    machine(*gpus, problem=OLD_DRIVER)
    assert cause in cli("bench", "--dataset", "mvtec", *options, ok=False).err


def test_doctor_shows_the_machine_the_presets_and_the_weights(machine, pretrained, no_downloads, cli, tiny, tmp_path):
    machine(T4)
    settings = {"aliaug.backbone": tiny["turbo"], "networks.clip": tmp_path, "networks.controlnet": "nobody/nothing"}
    shown = cli("doctor", *sets(settings)).out
    lines = {line.split()[0]: " ".join(line.split()) for line in shown.splitlines() if line.strip()}
    assert lines["GPU"] == "GPU 1 T4, 14.6 GiB, without bf16" and lines["default"].startswith("default preset fast")
    assert lines["fast"] == "fast runs on T4, fp32" and "needs 20 GiB" in lines["paper"]
    assert lines["networks.resnet18"].endswith("cached") and lines["aliaug.backbone"].endswith("fast, paper cached")
    assert lines["networks.controlnet"].endswith("not downloaded") and "config.json" in shown


def test_precision_is_in_the_cache_key_and_the_record_but_not_in_the_name(cli, vials, tmp_path, no_mlflow):
    command = "bench", "--dataset", vials, "--method", "real-only", "--evaluators", "segmenter"
    names = []
    for precision in ("fp32", "bf16"):
        assert "Every job is cached" not in cli(*command, *small(tmp_path, run__precision=precision)).err
        records = [json.loads(path.read_text()) for path in tmp_path.glob("records/*segmenter*.json")]
        assert {record["environment"]["precision"] for record in records} == {precision}
        names.append({(record["run"], record["judge"]) for record in records})
    assert names[0] == names[1]


def test_cuda_memory_is_released_after_every_stage(cli, vials, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
    released = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: released.append(True))
    cli("generate", "--dataset", vials, "--method", "sham", "--to", tmp_path / "set", *small(tmp_path / "out"))
    assert len(released) == len(list(tmp_path.glob("out/store/*/*/stage.json"))) > 0


def test_each_worker_sees_its_own_card_or_none(monkeypatch):
    monkeypatch.setattr("defectbench.benchmark.engine.scheduler.LocalWorker", lambda env: env["CUDA_VISIBLE_DEVICES"])
    assert local_workers(None, ["2", "5"]) == ["2", "5"] and local_workers(3, ["2", "5"]) == ["2", "5", "2"]
    assert local_workers(2, []) == ["", ""]


def test_the_fast_preset_runs_through_on_small_models_in_bf16(cli, vials, tiny, tmp_path, no_mlflow):
    settings = {f"{method}.backbone": tiny[name] for method, name in BACKBONE_OF.items()}
    settings |= {f"networks.{name}": tiny[name] for name in ("controlnet", "clip", "dinov2")}
    settings |= {f"{loop}.steps": 2 for loop in (*BACKBONE_OF, "magic.masks")}
    settings |= window_of(64) | {"magic.views": 4, "magic.sample_steps": 2, "magic.match_size": 28}
    settings |= {"magic.masks.sample_steps": 1, "magic.masks.batch": 2, "aliaug.lpips_stages": 2}
    settings |= {"segmenter.size": 64, "segmenter.crop": 32, "segmenter.steps": 1, "segmenter.batch": 2}
    settings |= {"segmenter.views": 4, "magic.masks.size": 64}
    settings |= {"run.count": 1, "run.device": "cpu", "run.precision": "bf16"}
    options = "--dataset", vials, "--preset", "fast", "--out", tmp_path, "--workers", 0, *sets(settings)
    cli("bench", "--method", "magic", "--evaluators", "segmenter", *options)
    table = scores(tmp_path).query("metric == 'pixel_ap'")
    assert table.method.nunique() == 3 and table.value.between(0, 100).all()
    for method in ("tfidg", "aliaug"):
        cli("generate", "--method", method, "--to", tmp_path / method, *options)
        assert len(list((tmp_path / method).glob("*/*/image/*.png"))) == 2
    receipts = [json.loads(path.read_text()) for path in tmp_path.glob("store/fit/*/stage.json")]
    assert [receipt["environment"]["precision"] for receipt in receipts] == ["bf16"] * 3


def test_the_command_names_the_installed_version(cli):
    assert cli("--version").out == f"defectbench {importlib.metadata.version('defectbench')}\n"


def test_windows_stops_with_the_cause(cli, monkeypatch):
    monkeypatch.setattr("defectbench.runtime.environment.sys", SimpleNamespace(platform="win32"))
    assert "WSL" in cli("bench", "--dry-run", ok=False).err


def test_macos_is_named_as_the_reason_that_there_is_no_cuda(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: False)
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform="darwin"))
    assert "macOS" in devices.check_cuda.__wrapped__().problem


def test_each_job_records_its_own_peak_of_gpu_memory(cli, vials, tmp_path, monkeypatch, no_mlflow):
    from defectbench.benchmark.planning.stages.generate import Generate

    card, generate = SimpleNamespace(peak=9e9), Generate.run
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: int(card.peak))
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: setattr(card, "peak", 0))

    def generate_in_two_gigabytes(work, folder):
        generate(work, folder)
        card.peak = max(card.peak, 2e9)

    monkeypatch.setattr(Generate, "run", generate_in_two_gigabytes)
    cli("bench", "--method", "cut-paste", "--dataset", vials, "--evaluators", "diagnostics", *small(tmp_path))
    (record,) = tmp_path.glob("records/*.json")
    assert json.loads(record.read_text())["costs"]["peak_gpu_gb"] == 2
