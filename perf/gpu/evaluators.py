"""Runs an evaluator through its contract, on a share of a typical MVTec AD category."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from defectbench.benchmark.config.components import EvaluatorSpec
from defectbench.benchmark.config.presets import Changes
from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import evaluator_spec, resolve
from defectbench.datasets.picture import GOOD, Picture, Support
from defectbench.datasets.synthetic import as_picture, write_sample
from defectbench.evaluators.contract import Origin, Score, Task
from perf.gpu.stages import DEFECT, rendered

TYPES = [f"type{number}" for number in range(5)]
NORMALS, TEST_NORMALS, REFERENCES_A_TYPE, TESTS_A_TYPE = 242, 31, 6, 11
"""MVTec AD's means, with a third of each type as references."""
DISTINCT_FILES = 4

NO_DOWNLOAD: Changes = {"quality.network": "inception_v3", "detector.model": "yolo11n.yaml"}
"""clean-fid's Inception exists only as a trained file. torchvision's has the same size."""


def evaluator(name: str, preset: str, changes: Changes) -> EvaluatorSpec:
    """With its preset's settings."""
    setup = resolve(Request(methods="real-only", evaluators="segmenter", preset=preset), with_controls=False)
    return evaluator_spec(setup, name, NO_DOWNLOAD | changes)


@cache
def _files(label: str, side: int, folder: Path) -> list[Picture]:
    pictures = [rendered(seed, label, side) for seed in range(DISTINCT_FILES)]
    entries = [write_sample(folder, str(side), label, i, p.image(), p.mask()) for i, p in enumerate(pictures)]
    return [as_picture(folder, entry) for entry in entries]


def typical_task(share: float, samples_a_type: int, side: int, folder: Path) -> Task:
    """The pictures share a few PNG files in `folder`. Each has a digest of its own, so each is decoded."""

    def pictures(role: str, labels: list[str], count: int) -> tuple[Picture, ...]:
        files = _files(GOOD if labels == [GOOD] else DEFECT, side, folder)
        numbers = range(max(2, round(share * count)))
        names = [(label, i, f"{role}-{label}-{i}-{share}") for label in labels for i in numbers]
        return tuple(replace(files[i % len(files)], name=name, label=label, digest=name) for label, i, name in names)

    support = Support("vials", pictures("normal", [GOOD], NORMALS), pictures("reference", TYPES, REFERENCES_A_TYPE))
    samples = pictures("sample", TYPES, samples_a_type)
    return Task(
        support=support,
        synthetic=samples,
        origins=tuple(Origin(normal=support.normals[0], reference=support.of_type(p.label)[0]) for p in samples),
        test_normals=pictures("test", [GOOD], TEST_NORMALS),
        test_defects=pictures("test", TYPES, TESTS_A_TYPE),
        trainings=("real+synthetic",),
    )


def evaluate(spec: EvaluatorSpec, task: Task, models: Mapping[str, Path], folder: Path) -> list[Score]:
    """Prepare, and score one arm."""
    built = spec.build()
    task = replace(task, weights={name: models[name] for name in spec.weights})
    if spec.prepares:
        (folder / "prepared").mkdir()
        built.prepare(replace(task, synthetic=(), origins=(), trainings=()), folder / "prepared")
        task = replace(task, prepared=folder / "prepared")
    return built.evaluate(task, folder)
