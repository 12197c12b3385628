"""Calls an evaluator of whichever defectbench is imported: this one, or 0.1 with PYTHONPATH set to its `src`."""

import importlib
import importlib.util
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from defectbench.datasets.catalog import find_dataset, read_all
from defectbench.datasets.picture import Picture, Support
from defectbench.datasets.split import SplitRule, benchmark_split, draw_shots
from defectbench.evaluators.contract import Task
from defectbench.networks.config import NetworkSources

IS_FIRST = importlib.util.find_spec("defectbench.evaluators.registry") is None
RELEASE = "0.1" if IS_FIRST else "0.2"
_FIRST_MODULES = {"quality": "quality.evaluator", "detector": "detector.evaluator"}


def processor_seconds() -> float:
    """Of this process and all that it has started, whether they have ended or not."""
    own = psutil.Process()
    ended = own.cpu_times().children_user + own.cpu_times().children_system
    return time.process_time() + ended + sum(sum(child.cpu_times()[:4]) for child in own.children(recursive=True))


def make_task(support: Support, **others: Any) -> Task:
    fields = {"synthetic": (), "test_normals": (), "test_defects": (), "trainings": ("real",), "seed": 0, "weights": {}}
    if IS_FIRST:
        return Task(normals=support.normals, references=support.references, **fields | others)
    return Task(support=support, **fields | others)


def read_tasks(data: Path, shots: int | None = None) -> dict[str, Task]:
    """For each category of a dataset. With `shots`, the references are always those of one draw."""

    def pictures(items: list) -> tuple[Picture, ...]:
        return tuple(item.picture(None) for item in items)

    tasks = {}
    for category, items in read_all(find_dataset(str(data), None, data))[0].items():
        split = benchmark_split(items, SplitRule())
        references = draw_shots(split.references, shots, 0) if shots else split.references
        tasks[category] = make_task(
            Support(category, pictures(split.normals), pictures(references)),
            test_normals=pictures(split.test_normals),
            test_defects=pictures(split.test_defects),
        )
    return tasks


def preset_config(name: str, preset: str) -> Any:
    configs = importlib.import_module("defectbench.evaluators" + (".config" if IS_FIRST else f".{name}.config"))
    kind = getattr(configs, f"{name.title()}Config")
    if not IS_FIRST:
        return kind(**kind.presets.get(preset, {}))
    values = importlib.import_module("defectbench.benchmark.presets").PRESETS[preset]
    return kind(**{key.partition(".")[2]: value for key, value in values.items() if key.startswith(f"{name}.")})


def evaluator_module(name: str) -> Any:
    """The one with the evaluator's `evaluate` function."""
    inner = _FIRST_MODULES.get(name, name) if IS_FIRST else f"{name}.{'scoring' if name == 'quality' else 'training'}"
    return importlib.import_module(f"defectbench.evaluators.{inner}")


def prepared(name: str, config: Any, task: Task, folder: Path) -> Task:
    """The task with its weights, and with the work on real images done in `folder` unless that exists."""
    task = replace(task, weights={network: NetworkSources().weights(network).fetch() for network in config.networks()})
    module = evaluator_module(name)
    if not hasattr(module, "prepare"):
        return task
    if not folder.exists():
        folder.mkdir(parents=True)
        module.prepare(replace(task, synthetic=()), config, folder)
    return replace(task, prepared=folder)
