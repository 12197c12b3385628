"""One method's scores in a table: its means over seeds and categories, and its gains over a rival."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from defectbench.benchmark.results.records import Record
from defectbench.benchmark.results.statistics import Estimate, seed_mean
from defectbench.evaluators.contract import Metric

MAIN_TRAININGS = ("real+synthetic", "synthetic", "real", "")
"""The first of these that a method has stands for it. The empty one is a score of the samples themselves."""


class Part(NamedTuple):
    category: str
    data_id: str


class Cell(NamedTuple):
    """What one run covers."""

    part: Part
    seed: int


def cell_of(record: Record) -> Cell:
    """The category, copy of the data and seed of a record."""
    return Cell(Part(record.category, record.data_id), record.seed)


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A metric under one judge: a column of a table."""

    metric: Metric
    judge: str
    label: str
    cells: tuple[Cell, ...]
    """The table's cells, without those of a category on which the metric is undefined."""
    model: str = ""
    defect_type: str = ""
    """Empty for whole categories."""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.judge, self.metric.name, self.defect_type


@dataclass(frozen=True, kw_only=True)
class Entry:
    method: str
    family: str
    backbone: str
    records: list[Record]

    @property
    def name(self) -> str:
        return f"{self.method} ({self.backbone})" if self.backbone else self.method

    @cached_property
    def is_ranked(self) -> bool:
        """A set whose references are unknown may have had more of them than a table with shots allows."""
        return not any(record.shots and record.provenance == "unknown" for record in self.records)

    @cached_property
    def _values(self) -> dict[tuple[str, str, str], dict[tuple[str, str], dict[Cell, tuple[float, Record]]]]:
        """By `Measure.key`, then by training and checkpoint, then by cell."""
        values: dict = defaultdict(lambda: defaultdict(dict))
        for record in self.records:
            cell = cell_of(record)
            for metric, value, training, defect_type, checkpoint, _ in record.scores:
                if value is not None:
                    values[record.judge, metric, defect_type][training, checkpoint][cell] = value, record
        return values

    def arms(self, measure: Measure) -> list[tuple[str, str]]:
        """The (training, checkpoint) pairs for which it has the measure on every cell."""
        by_arm = self._values.get(measure.key, {})
        return sorted(arm for arm, values in by_arm.items() if measure.cells and values.keys() >= set(measure.cells))

    def defect_types(self, measure: Measure) -> list[str]:
        """Those for which it has the measure."""
        keys = [key for key in self._values if key[2] and key[:2] == measure.key[:2]]
        return sorted(name for *_, name in keys if self.arms(replace(measure, defect_type=name)))

    def training(self, measure: Measure) -> str | None:
        """The training that stands for the method. None if it lacks the measure."""
        arms = self.arms(measure)
        return next((training for training in MAIN_TRAININGS if (training, "last") in arms), None)

    def score(self, measure: Measure, training: str | None = None, checkpoint: str = "last") -> Estimate | None:
        """Of the training that stands for the method, unless another is named. None if a cell is missing."""
        training = self.training(measure) if training is None else training
        if training is None or (training, checkpoint) not in self.arms(measure):
            return None
        values = self._values[measure.key][training, checkpoint]
        return seed_mean(by_category({cell: values[cell][0] for cell in measure.cells}))

    def runs(self, measure: Measure) -> dict[Cell, tuple[float, Record]]:
        """Each cell's value and record, for the training that stands for the method."""
        if (training := self.training(measure)) is None:
            return {}
        values = self._values[measure.key][training, "last"]
        return {cell: values[cell] for cell in measure.cells}

    def cost(self, *names: str) -> float | None:
        """The mean over categories and seeds of the sum of these."""
        costs = [record.costs for record in self.records if any(name in record.costs for name in names)]
        return float(np.mean([sum(each.get(name, 0) for name in names) for each in costs])) if costs else None

    @property
    def failures(self) -> list[str]:
        return [f"failed: {r.evaluator} on {r.category}, seed {r.seed}" for r in self.records if r.error]


def by_category(values: dict[Cell, float]) -> list[np.ndarray]:
    """Each category's values, by seed."""
    by_part = defaultdict(list)
    for cell, value in values.items():
        by_part[cell.part].append(value)
    return list(map(np.array, by_part.values()))


def parts_of(cells: Iterable[Cell]) -> list[Part]:
    """The categories, each with its copy of the data, in order."""
    return sorted({cell.part for cell in cells})
