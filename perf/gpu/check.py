"""Checks the GPU path with random weights, and writes gpu-check.json. Exits with 1 if anything failed or missed."""

import argparse
import importlib.util
import math
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from defectbench.benchmark.config.presets import PRESETS, Changes
from defectbench.benchmark.planning.stages.fit import Fit
from defectbench.benchmark.planning.stages.generate import Generate
from defectbench.evaluators.registry import EVALUATORS
from defectbench.runtime.compute import device, uses_bf16
from defectbench.runtime.devices import GIB, DeviceChoice, driver_version, release_cuda_memory, using
from defectbench.runtime.environment import describe_environment
from defectbench.runtime.files import write_json
from defectbench.runtime.kernel_check import kernel_problem
from perf.gpu.evaluators import evaluate, evaluator, typical_task
from perf.gpu.measure import Measurement, measure
from perf.gpu.parity import compare, method_outputs
from perf.gpu.random_models import BACKBONE_OF, save_checkpoints, save_models
from perf.gpu.stages import LIMIT_GIB, recipe, rendered_support, window_of
from perf.magic_work import fine_tuning_race, layout_race, sampling_race
from perf.race import Race, run_race

FORMAT_VERSION = 1
MVTEC_CATEGORIES, MVTEC_TYPES, TARGET_HOURS = 15, 73, 5
SETS, ARMS = 2, 5
"""`bench` scores a method and cut-paste. Each has two arms, and real-only has one."""
TRAINED = ("classifier", "segmenter", "detector")
SHARES = 0.04, 0.16
"""Of a typical category. Two sizes tell an evaluator's time for each image from its time to start."""
RACE_GIB = 48
"""A race holds our networks and the peer's at once."""
FEW_SAMPLING_STEPS: Changes = {
    "magic.sample_steps": 4,
    "magic.masks.sample_steps": 4,
    "tfidg.steps": 5,
    "defectfill.sample_steps": 4,
}
SMALL: Changes = window_of(64) | FEW_SAMPLING_STEPS | {"magic.views": 8, "defectfill.views": 8, "magic.match_size": 28}

Result = dict[str, Any]


class Check:
    """Each part goes on if another fails, and the file is rewritten after each."""

    def __init__(self, full: bool, scratch: Path, report: Path) -> None:
        self.full, self.scratch, self.report_path, self.start = full, scratch, report, time.monotonic()
        self.side = 1024 if full else 128
        self.results: dict[str, Result] = {}
        self.models = save_models(scratch, full, str(device())) | save_checkpoints(scratch)
        self.support = rendered_support(self.side, references=6)

    def run(self, parts: list[str]) -> None:
        if "generators" in parts:
            for preset in LIMIT_GIB:
                for name in BACKBONE_OF:
                    self._record(f"{name} on {preset}", partial(self._method, name, preset))
            self._record("cut-paste on fast", partial(self._method, "cut-paste", "fast"))
        if "parity" in parts:
            for name in BACKBONE_OF:
                self._record(f"{name} beside the CPU", partial(self._parity, name))
        if "races" in parts:
            for build in (fine_tuning_race, sampling_race, layout_race):
                self._record(build.__name__.replace("_", " "), partial(self._race, build))
        if "evaluators" in parts:
            for name in EVALUATORS:
                for preset in ("paper", "fast"):  # `fast` is projected, so it runs on warm kernels
                    self._record(f"{name} on {preset}", partial(self._evaluator, name, preset))
        if {"generators", "evaluators"} <= set(parts):
            self._record("MVTec AD on fast", self._projection)

    def _record(self, title: str, part: Callable[[], Result]) -> None:
        try:
            result = part()
        except Exception as error:
            result = {"met": False, "error": f"{type(error).__name__}: {error}", "traceback": traceback.format_exc()}
        release_cuda_memory()
        self.results[title] = result
        self._publish(title)

    def _publish(self, title: str) -> None:
        results = self.results
        if not self.full:  # hours projected from small models would mislead
            results = {name: {k: v for k, v in part.items() if "hours" not in k} for name, part in results.items()}
        state = {True: "ok", False: "FAILED", None: "not run"}[results[title]["met"]]
        print(f"{state:8}{title}: {_one_line(results[title])}", flush=True)
        about = {"format_version": FORMAT_VERSION, "models": "full size" if self.full else "small"}
        machine = {"driver": driver_version(), **describe_environment()}
        write_json(self.report_path, about | machine | {"seconds": time.monotonic() - self.start, "results": results})

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def _method(self, name: str, preset: str) -> Result:
        changes = SMALL if not self.full else FEW_SAMPLING_STEPS if preset == "paper" else {}
        method, fit = recipe(name, preset, changes, self.support, self.models), self._new_folder()
        stages = {}
        if method.method.fits:
            stages["fit"] = measure(partial(Fit(recipe=method).run, fit), steps=8 if self.full else 2)
        # A stage makes the samples of one type, or of all of a category's.
        stage_count = MVTEC_TYPES if method.method.per_type else MVTEC_CATEGORIES
        count = round(PRESETS["fast"]["run.count"] * MVTEC_TYPES / stage_count)
        work = partial(Generate(recipe=method, fit=fit, count=count, redraws=0).run, self._new_folder())
        stages["generate"] = measure(work, steps=0, batches=2 if preset == "fast" else 1)
        seconds = stage_count * sum(stage.seconds + stage.seconds_left for stage in stages.values())
        return _summary(stages, preset) | ({"mvtec_hours": seconds / 3600} if preset == "fast" else {})

    def _evaluator(self, name: str, preset: str) -> Result:
        if name == "detector" and not importlib.util.find_spec("ultralytics"):
            return {"met": None, "reason": "ultralytics is not installed"}
        steps, yolo_steps = (40, (10, 50)) if self.full else (2, (1, 2))
        shares = SHARES if self.full else (0.01, 0.02)

        def run(share: float, detector_steps: int) -> Measurement:
            changes = {"detector.steps": detector_steps} | ({} if self.full else _small_evaluator(name, preset))
            task = typical_task(share, PRESETS["fast"]["run.count"], self.side, self.scratch / "images")
            work = partial(evaluate, evaluator(name, preset, changes), task, self.models, self._new_folder())
            return measure(work, steps)

        stages = {"smaller set": run(shares[0], yolo_steps[0])}
        if preset != "fast":
            return _summary(stages, preset)
        smaller, larger = stages["smaller set"], stages.setdefault("larger set", run(shares[1], yolo_steps[0]))
        a_share = max(0.0, larger.seconds_outside_loops - smaller.seconds_outside_loops) / (shares[1] - shares[0])
        seconds = larger.seconds + larger.seconds_left + a_share * (1 - shares[1])
        if name == "detector":  # its loop is in another process, so a longer run gives the time of a step
            stages["more steps"] = run(shares[0], yolo_steps[1])
            a_step = max(0.0, stages["more steps"].seconds - smaller.seconds) / (yolo_steps[1] - yolo_steps[0])
            seconds += a_step * (evaluator(name, preset, {}).settings["steps"] - yolo_steps[0])
        runs = MVTEC_CATEGORIES * (ARMS if name in TRAINED else SETS)
        return _summary(stages, preset) | {"mvtec_hours": runs * seconds / 3600}

    def _parity(self, name: str) -> Result:
        def outputs(choice: DeviceChoice) -> Any:
            return method_outputs(name, choice, 128 if self.full else 64, self.models, self._new_folder())

        precisions = ["fp32", "bf16"] if uses_bf16() else ["fp32"]
        choices = [DeviceChoice(device=device().type, precision=precision) for precision in precisions]
        reference = outputs(DeviceChoice(device="cpu", precision="fp32"))
        found = {choice.precision: compare(outputs(choice), reference, choice.precision) for choice in choices}
        flat = {f"{precision}_{key}": value for precision, part in found.items() for key, value in part.items()}
        return flat | {"met": all(part["met"] for part in found.values())}

    def _race(self, build: Callable[[bool], Race]) -> Result:
        if self.full and torch.cuda.get_device_properties(0).total_memory < RACE_GIB * GIB:
            return {"met": None, "reason": f"it needs a card with {RACE_GIB} GiB"}
        race = build(self.full)
        # The speed targets are for the full size. A single repeat would time the loading of kernels.
        result = run_race(race if self.full else replace(race, target=None), seconds=0, repeats=3 if self.full else 1)
        if not math.isfinite(result.difference):
            raise FloatingPointError(f"{race.work}: one side's result is not finite")
        about = {"work": race.work, "peer": race.peer_name, "target": race.target if self.full else None}
        return about | {"ratio": result.peer_seconds / result.our_seconds, **asdict(result)}

    def _projection(self) -> Result:
        """`make bench METHOD=magic DATASET=mvtec` on this device, with one worker."""
        names = "magic", "cut-paste", *EVALUATORS
        hours = {name: self.results[f"{name} on fast"].get("mvtec_hours") for name in names}
        total = sum(value or 0 for value in hours.values())
        missing = [name for name, value in hours.items() if value is None]
        result = {"hours": total, "target_hours": TARGET_HOURS, "left_out": ", ".join(missing) or None}
        if not self.full:
            return result | {"met": None, "reason": "small models say nothing about the real time"}
        return result | {"met": False if total > TARGET_HOURS else None if missing else True}


def _summary(stages: dict[str, Measurement], preset: str) -> Result:
    peaks = [stage.tensor_gib for stage in stages.values() if stage.tensor_gib is not None]
    return {
        "met": max(peaks, default=0) <= LIMIT_GIB[preset],
        "seconds": sum(stage.seconds for stage in stages.values()),
        "tensor_gib": max(peaks, default=None),
        "stages": {name: asdict(stage) for name, stage in stages.items()},
    }


def _small_evaluator(name: str, preset: str) -> Changes:
    small = {"size": 64, "crop": 32, "lpips_size": 32, "batch": 2, "views": 10}
    settings = evaluator(name, preset, {}).settings
    return {f"{name}.{key}": value for key, value in small.items() if settings.get(key)}


def _one_line(result: Result) -> str:
    shown = {key: value for key, value in result.items() if isinstance(value, float | str) and key != "traceback"}
    return ", ".join(f"{k} {v:.3g}" if isinstance(v, float) else f"{k} {v}" for k, v in shown.items())


def main() -> None:
    all_parts = ["generators", "parity", "races", "evaluators"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="small models, which also run without a GPU")
    parser.add_argument("--only", nargs="+", choices=all_parts, default=all_parts)
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], default="auto")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="the folder for gpu-check.json")
    options = parser.parse_args()
    if not options.small and (problem := kernel_problem()):
        sys.exit(f"The check needs a CUDA GPU, but {problem}. With --small it runs small models on the CPU.")
    warnings.simplefilter("ignore")
    options.out.mkdir(parents=True, exist_ok=True)
    report = options.out / "gpu-check.json"
    # Not in the system's temporary folder, which may be in memory: the random weights take 21 GB.
    scratch = tempfile.TemporaryDirectory(prefix="gpu-check-", dir=options.out.resolve())
    with using(DeviceChoice(precision=options.precision)), scratch:
        check = Check(not options.small, Path(scratch.name), report)
        check.run(options.only)
    print(f"Wrote {report} after {time.monotonic() - check.start:.0f} s.")
    sys.exit(any(result["met"] is False for result in check.results.values()))


if __name__ == "__main__":
    main()
