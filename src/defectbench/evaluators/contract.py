"""What the harness gives an evaluator, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from defectbench.datasets.picture import Picture, Support
from defectbench.networks.config import NetworkSources
from defectbench.networks.hub import Weights
from defectbench.runtime.settings import Presets

PER_IMAGE = "per_image.npz"
"""What `rescore` needs of each test image. An evaluator saves it in each arm's folder."""
SHEET = "sheet.png"
"""A contact sheet in an evaluator's folder, which the harness copies to `sheets/`."""
SAMPLES = "Samples"
"""The title of a figure with a reference and a sample of each type, which the report joins for all methods."""


@dataclass(frozen=True)
class Metric:
    """What a score means. Records carry this, so a table needs no evaluator's code."""

    name: str
    _: KW_ONLY
    unit: str
    higher_is_better: bool
    priority: int = 10
    """A table ranks by the metric with the highest priority, and shows the others above 0 in that order."""


@dataclass(frozen=True)
class Score:
    metric: str
    value: float | None
    """None where the score is undefined, with the `reason`."""
    _: KW_ONLY
    training: str = ""
    """The arm. Empty for a score of the samples themselves."""
    defect_type: str = ""
    """Empty for the whole category."""
    checkpoint: str = "last"
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a synthetic sample was made from, as far as that is known."""

    typed: bool = True
    normal: Picture | None = None
    reference: Picture | None = None
    unclipped: Picture | None = None
    """The sample with its mask as it was before it was cut to the object."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """One method's samples on one category and seed, with the real images to train and test on."""

    support: Support
    synthetic: tuple[Picture, ...] = ()
    """Empty for `real-only`."""
    origins: tuple[Origin, ...] = ()
    """One for each synthetic sample."""
    test_normals: tuple[Picture, ...] = ()
    test_defects: tuple[Picture, ...] = ()
    trainings: tuple[str, ...] = ()
    """Of `real`, `real-unaugmented`, `synthetic` and `real+synthetic`."""
    seed: int = 0
    """The same for every method, so that arms start from the same weights."""
    weights: Mapping[str, Path] = field(default_factory=dict)
    prepared: Path | None = None
    """What the evaluator's `prepare` wrote: work on real images that all methods share."""

    @property
    def normals(self) -> tuple[Picture, ...]:
        return self.support.normals

    @property
    def references(self) -> tuple[Picture, ...]:
        return self.support.references

    @property
    def types(self) -> list[str]:
        return sorted({picture.label for picture in (*self.references, *self.test_defects)})

    @property
    def test(self) -> tuple[Picture, ...]:
        """Defects first, then normals."""
        return self.test_defects + self.test_normals

    def with_tested_types(self) -> "Task":
        """Without the references of a type that has no test image."""
        tested = {picture.label for picture in self.test_defects}
        references = tuple(picture for picture in self.references if picture.label in tested)
        return replace(self, support=replace(self.support, references=references))


@dataclass(frozen=True)
class EvaluatorConfig:
    """An evaluator's settings. Each field of a subclass can be changed with `--set <evaluator>.<field>=...`."""

    presets: ClassVar[Presets] = {}
    """A subclass inherits them, except for a field to which it gives a default of its own."""

    def networks(self) -> tuple[str, ...]:
        """The shared networks needed, by their names under `networks`. For any other, add a `Pretrained` field."""
        return ()

    def weights(self, sources: NetworkSources) -> dict[str, Weights]:
        """All the weights needed. Their paths arrive in `Task.weights` under the same names."""
        return {name: sources.weights(name) for name in self.networks()}


class Evaluator:
    """Scores a synthetic set. The class is imported to plan a run, so import torch only where it is used."""

    Config: ClassVar[type[EvaluatorConfig]] = EvaluatorConfig
    version: ClassVar[int | str | None] = None
    """Raise it when the scores change. Without one, results are named by the evaluator's source code."""
    needs_types: ClassVar[bool] = True
    """It is given only samples that show their type. Otherwise untyped ones come too, labelled as each type in turn."""
    figures: ClassVar[Mapping[str, str]] = {}
    """PNG files that `evaluate` writes into its folder for the report, each with its title."""

    def __init__(self, config: Any) -> None:
        self.config = config

    def metrics(self) -> Sequence[Metric]:
        """Every metric that `evaluate` may return."""
        raise NotImplementedError

    def model_name(self) -> str:
        """The model that it trains with these settings, as tables name it."""
        return ""

    def prepare(self, task: Task, folder: Path) -> None:
        """Work on the real images that all methods and seeds share. This task has no samples, arms or seed."""

    def evaluate(self, task: Task, folder: Path) -> list[Score]:
        """The scores. `folder` is the evaluator's own, and may hold an interrupted attempt."""
        raise NotImplementedError

    @staticmethod
    def rescore(arrays: Mapping[str, np.ndarray], metric: str, counts: np.ndarray) -> np.ndarray | None:
        """The metric on each resampling of the test images, from an arm's `per_image.npz`.

        `counts` is (resamplings, images): how often each image of `task.test` is drawn. The result is (resamplings,),
        in the metric's unit. A metric for which this returns None gets no verdict.
        """
        return None
