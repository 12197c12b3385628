"""The record of one evaluator's scores for one method, category and seed. Every table is made from these."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from defectbench.evaluators.contract import Metric

COLUMNS = ("dataset", "data_id", "category", "method", "backbone", "judge", "preset", "protocol", "shots", "seed")
"""What the CSV files and MLflow show of a record's name."""


class StoredScore(NamedTuple):
    """An evaluator's `Score` as a row, since a large folder holds hundreds of thousands."""

    metric: str
    value: float | None
    training: str = ""
    defect_type: str = ""
    checkpoint: str = "last"
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Record:
    run: str
    """A digest of the data, protocol, seed and method version. With `judge`, it is the result's name."""
    dataset: str
    data_id: str
    category: str
    preset: str
    protocol: str
    protocol_id: str
    """Of the protocol's version and the number of samples."""
    shots: int | None
    seed: int
    family: str
    """The method's name."""
    method: str
    """As tables show it: the name, and any settings that differ from the preset's."""
    method_version: str
    """Of its declared version, settings and weights."""
    backbone: str
    evaluator: str
    judge: str
    """Of the protocol, and of the evaluator's declared version, settings and weights."""
    metrics: tuple[Metric, ...]
    error: str = ""
    scores: tuple[StoredScore, ...] = ()
    resamples: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each training and metric, its values on the resamplings of the test images, as `pack` writes them."""
    resampling_df: int = 0
    model: str = ""
    """The model that the evaluator trained."""
    provenance: str = ""
    """For a set from elsewhere, how its references are known: `manifest`, `declared` or `unknown`."""
    references: dict[str, int] = field(default_factory=dict)
    """How many each type had."""
    finished: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    """The device, precision, processor and library versions."""
    costs: dict[str, float] = field(default_factory=dict)
    parameters: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, list[list[float]]] = field(default_factory=dict)
    sheet: str = ""
    figures: dict[str, str] = field(default_factory=dict)
    """Paths below the output folder, as `sheet` is, by title."""

    # The rest is not stored, but comes from reading.
    home: Path = field(default=Path(), compare=False)
    """The output folder, which may have been moved."""
    checksum: str = field(default="", compare=False)
    remarks: tuple[str, ...] = field(default=(), compare=False)
    """What a merge did to arrive at this record."""

    @property
    def columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS}

    @property
    def context(self) -> tuple[str, str, str, int, str]:
        """Runs that differ in this are never in one table."""
        return self.dataset, self.preset, self.protocol, self.shots or 0, self.protocol_id

    @property
    def count(self) -> int | None:
        """Samples of each type, if the record says."""
        return self.parameters.get("run.count")

    @cached_property
    def undefined(self) -> list[StoredScore]:
        """The scores of the whole category that have no value."""
        return [score for score in self.scores if score.value is None and not score.defect_type]

    def picture(self, name: str) -> Path | None:
        """The file of its `sheet` or of one of its `figures`, if that is there and inside its folder."""
        path = (self.home / name).resolve()
        return path if path.is_file() and path.is_relative_to(self.home.resolve()) else None

    def resampled(self, training: str, metric: str) -> np.ndarray | None:
        """The score on each resampling of the test images, if the evaluator can give that."""
        text = self.resamples.get(training, {}).get(metric)
        return None if text is None else np.frombuffer(base64.b64decode(text), "<f4").astype(float)


def pack(values: Sequence[float] | np.ndarray) -> str:
    """Little-endian float32 in base64, which is smaller than decimals and faster to read."""
    return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()
