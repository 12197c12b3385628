"""What the harness asks of a method, and what it gives it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from defectbench.datasets.picture import Picture, Support
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.settings import Count, Presets


@dataclass(frozen=True)
class MethodConfig:
    """A method's settings. Each field of a subclass can be changed with `--set <method>.<field>=...`."""

    backbone: str = ""
    """`mini`, a hub id or a folder, which arrives as `weights["backbone"]`. Empty for none."""
    per_type: bool = False
    """Fit one model for each defect type, not one for the category."""
    samples_per_batch: Count = 16
    """Samples made in one call of `generate`."""

    presets: ClassVar[Presets] = {}
    """A subclass inherits them, except for a field to which it gives a default of its own."""
    ablations: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """The further runs of `--ablations`, each as changes to the settings."""

    fits: ClassVar[bool] = True
    sampling_only: ClassVar[tuple[str, ...]] = ()
    """Fields that `fit` does not read. Runs that differ only in these share one fit."""

    typed: ClassVar[bool] = True
    """Whether a sample shows its draw's type. If not, only evaluators that need no types use it."""
    when_typed: ClassVar[Mapping[str, Any]] = {}
    """For a method that mixes in marks of no type: the settings that leave them out, for whatever needs types."""
    redraws: ClassVar[bool] = True
    """Whether `augment` draws a sample again if it shows no defect."""
    needs_inpainting: ClassVar[bool] = False
    """Whether the backbone must be an inpainting model."""

    def saves_whole_backbone(self) -> bool:
        """Whether a fit writes a copy of the backbone's U-Net, for the estimate of disk space."""
        return False

    def networks(self) -> tuple[str, ...]:
        """The shared networks needed, by their names under `networks`. For any other, add a `Pretrained` field."""
        return ()


@dataclass(frozen=True)
class Draw:
    """One sample to make. The harness draws it, the same for every method."""

    defect_type: str
    index: int
    seed: int
    normal: Picture
    reference: Picture

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that switching one part leaves the others' draws alone."""
        return np.random.default_rng(derive_seed(self.seed, purpose))


@dataclass(frozen=True)
class Synthetic:
    image: np.ndarray
    """(H, W, 3) uint8, at the size of its normal image."""
    mask: np.ndarray
    """(H, W) bool, not empty."""
    unclipped: np.ndarray | None = None
    """The mask before it was cut to the object, if it was."""
    box: tuple[float, float, float, float] | None = None
    """Left, top, right and bottom. With it the whole mask is one instance, and without it each connected part is."""
    typed: bool = True
    """False for a mark that may not show its draw's type."""
    normal: Picture | None = None
    """The normal image of the support that it was painted on, if that is not its draw's."""


class Method:
    """Makes synthetic defects. `fit` and `generate` run in different processes: only the folder passes between."""

    Config: ClassVar[type[MethodConfig]] = MethodConfig
    version: ClassVar[int | str | None] = None
    """Raise it when the samples change. Without one of its own, a method's results are named by its source code."""

    def __init__(self, config: Any, support: Support, seed: int, weights: Mapping[str, Path]) -> None:
        self.config = config
        self.support = support
        self.seed = seed
        self.weights = weights

    def fit(self, folder: Path) -> None:
        """Learn from `self.support` and write to `folder`, which may hold an interrupted attempt."""

    def load(self, folder: Path) -> None:
        """Prepare to generate from what `fit` wrote."""

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        """One result for each draw. All randomness must come from the draws."""
        raise NotImplementedError
