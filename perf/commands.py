"""Times whole commands on rendered data, as a user runs them: each in a new process, on one thread.

The time is processor time, with that of all the processes that a command starts.
"""

import fnmatch
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from defectbench.datasets.demo import write_rendered
from defectbench.runtime.cores import worker_environment
from perf.many_records import multiply_records

SHORT = {
    "mini.unet_steps": 10,
    "mini.crops": 48,
    "magic.steps": 40,
    "magic.views": 64,
    "magic.masks.steps": 20,
    "aliaug.steps": 20,
    "run.count": 8,
}
"""Fits are cut short. The evaluators keep the settings of `quick`."""
TINY_JUDGES = {"quality.size": 56, "classifier.steps_per_type": 2, "segmenter.steps": 2, "detector.steps": 2}
EXPORTS = {"small": {"normals": 12, "defects": 9, "size": 128}, "large": {"normals": 300, "defects": 50, "size": 384}}


@dataclass(frozen=True)
class Checkout:
    """Runs one checkout's code. Its output folders are its own, and the data is shared."""

    root: Path
    work: Path
    data: Path

    def python(self, *arguments: object) -> float:
        """The processor seconds of the command."""
        environment = os.environ | worker_environment(threads=1) | {"PYTHONPATH": str(self.root / "src")}
        with tempfile.TemporaryFile("w+") as log:
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(command, cwd=self.work, env=environment, stdout=log, stderr=log)
            seconds = {}
            while process.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    for each in [parent := psutil.Process(process.pid), *parent.children(recursive=True)]:
                        seconds[each.pid] = sum(each.cpu_times()[:2])
                time.sleep(0.05)
            if process.returncode:
                log.seek(0)
                sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
        return sum(seconds.values())

    def cli(self, *arguments: object) -> float:
        return self.python("-m", "defectbench", *arguments)

    def export(self, size: str = "small") -> Path:
        if not (folder := self.data / size).exists():
            write_rendered(folder, test_normals=6, types=("crack", "particle"), **EXPORTS[size])
        return folder

    def quick(self, out: str, settings: dict[str, int] = SHORT) -> list[object]:
        changes = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
        return ["--preset", "quick", "--workers", 1, "--out", out, *changes]

    def bench(self, out: str, *options: object, settings: dict[str, int] = SHORT) -> float:
        return self.cli("bench", "--dataset", self.export(), "--method", "sham", *self.quick(out, settings), *options)

    def finished_run(self) -> Path:
        if not (self.work / "finished").exists():
            self.bench("finished", settings=SHORT | TINY_JUDGES)
        return self.work / "finished"

    def many_records(self) -> Path:
        if not (self.work / "many").exists():
            multiply_records(self.finished_run(), self.work / "many")
        return self.work / "many"


def evaluator(name: str, checkout: Checkout) -> float:
    """The three controls, which are five arms."""
    return checkout.bench(name, "--evaluators", name)


def method(name: str, checkout: Checkout) -> float:
    """The backbone, the fit and the samples."""
    options = "--dataset", checkout.export(), "--method", name, "--count", 8, "--to", f"{name}-samples"
    return checkout.cli("generate", *options, *checkout.quick(name))


def rerun(checkout: Checkout) -> float:
    return checkout.bench(checkout.finished_run().name, settings=SHORT | TINY_JUDGES)


def api_rerun(checkout: Checkout) -> float:
    request = {"methods": ("sham",), "dataset": str(checkout.export()), "preset": "quick", "workers": 1}
    request["settings"] = SHORT | TINY_JUDGES
    call = f"bench(Request(**{request}, out=Path('{checkout.finished_run().name}'))).scores"
    return checkout.python("-c", f"from pathlib import Path; from defectbench.api import Request, bench; {call}")


def data_check(size: str, checkout: Checkout) -> float:
    return checkout.cli("data", "check", "--dataset", checkout.export(size), "--out", f"check-{size}")


def augment(size: str, checkout: Checkout) -> float:
    options = "--method", "cut-paste", "--count", EXPORTS[size]["defects"], "--format", "coco", "--to", f"new-{size}"
    return checkout.cli("augment", checkout.export(size), *options, *checkout.quick(f"augment-{size}", {}))


def on_many_records(command: str, checkout: Checkout) -> float:
    return checkout.cli(command, "--out", checkout.many_records())


def api_leaderboard(checkout: Checkout) -> float:
    call = f"leaderboard(Path('{checkout.many_records().name}'))"
    return checkout.python("-c", f"from pathlib import Path; from defectbench.api import leaderboard; {call}")


CASES: dict[str, Callable[[Checkout], float]] = {
    **{f"bench-{name}": partial(evaluator, name) for name in ("quality", "classifier", "segmenter", "detector")},
    **{f"generate-{name}": partial(method, name) for name in ("cut-paste", "magic", "tfidg", "aliaug")},
    "rerun": rerun,
    "api-rerun": api_rerun,
    **{f"data-check-{size}": partial(data_check, size) for size in EXPORTS},
    **{f"augment-{size}": partial(augment, size) for size in EXPORTS},
    **{command: partial(on_many_records, command) for command in ("leaderboard", "report")},
    "api-leaderboard": api_leaderboard,
}


def time_commands(patterns: list[str], beside: Path | None) -> None:
    """Print a row for each case that matches."""
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(CASES, pattern)]:
        sys.exit(f"There is no case {', '.join(unknown)}. The cases are: {', '.join(CASES)}.")
    if beside and not (beside / "src/defectbench").is_dir():
        sys.exit(f"{beside} is not a checkout of defectbench.")
    roots = [Path(__file__).resolve().parents[1], *([beside.resolve()] if beside else [])]
    print(f"| command | this checkout | {beside} | ratio |" if beside else "| command | this checkout |")
    with tempfile.TemporaryDirectory() as folder:
        checkouts = [Checkout(root, Path(tempfile.mkdtemp(dir=folder)), Path(folder)) for root in roots]
        for name, case in CASES.items():
            if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                times = [case(checkout) for checkout in checkouts]
                ratio = f" {times[1] / times[0]:.1f}× |" if beside else ""
                print(f"| {name} | " + " ".join(f"{seconds:.1f} s |" for seconds in times) + ratio, flush=True)
