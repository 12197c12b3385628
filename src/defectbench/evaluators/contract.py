"""What the harness gives an evaluator, and what it gets back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from defectbench.datasets.picture import Picture


@dataclass(frozen=True)
class Task:
    normals: tuple[Picture, ...]
    references: tuple[Picture, ...]
    synthetic: tuple[Picture, ...]
    """Empty for `real-only`."""
    test_normals: tuple[Picture, ...]
    test_defects: tuple[Picture, ...]
    trainings: tuple[str, ...]
    """Of `real`, `real-unaugmented`, `synthetic` and `real+synthetic`."""
    seed: int
    """The same for every method, so that arms start from the same weights."""
    weights: Mapping[str, Path]
    prepared: Path | None = None
    """What the evaluator's `prepare` wrote: work on real images that all methods share."""

    @property
    def types(self) -> list[str]:
        return sorted({picture.label for picture in (*self.references, *self.test_defects)})

    @property
    def test(self) -> tuple[Picture, ...]:
        return self.test_defects + self.test_normals


@dataclass(frozen=True)
class Score:
    metric: str
    value: float | None
    """None where the score is undefined, with the `reason`."""
    training: str = ""
    defect_type: str = ""
    checkpoint: str = "last"
    reason: str = ""
