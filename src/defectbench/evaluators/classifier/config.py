"""The classifier's settings. The defaults are the papers'."""

from dataclasses import dataclass

from defectbench.evaluators.contract import EvaluatorConfig
from defectbench.runtime.settings import Count, Positive, Presets, Share, Side, Whole

_FROZEN = {"frozen": True, "rotation": True, "batch": 32, "lr": 2e-3}
_TUNED = {"rotation": True, "max_pooling": True, "fixed_statistics": True, "batch": 8, "lr": 3e-4}
PRESETS: Presets = {
    "quick": _FROZEN | {"size": 128, "views": 32, "heads": 4, "steps_per_type": 40},
    "cpu": _FROZEN | {"size": 192, "heads": 16, "steps_per_type": 45},
    "quick[frozen=false]": _TUNED | {"size": 128, "steps_per_type": 10},
    "cpu[frozen=false]": _TUNED | {"size": 128, "steps_per_type": 15},
    "fast": _TUNED | {"batch": 32, "lr": 1e-4, "steps_per_type": 100},
    "fast[frozen=true]": _FROZEN | {"views": 128, "heads": 32, "steps_per_type": 150},
}


@dataclass(frozen=True, kw_only=True)
class ClassifierConfig(EvaluatorConfig):
    size: Side = 256
    """Frames are stretched to this square."""
    frozen: bool = False
    """Train small heads on the first three stages, not the whole network."""
    heads: Count = 8
    """With `frozen`, this many heads train side by side, and their mean is tested."""
    max_pooling: bool = False
    """Without `frozen`, take each feature's peak over the frame. Its mean hardly shows a small defect."""
    fixed_statistics: bool = False
    """Without `frozen`, keep ImageNet's statistics for the input and the batch norms. A few images give poor ones."""
    rotation: bool = False
    """Augment by any rotation, mirroring and a small shift."""
    views: Count = 64
    """With `frozen` and `rotation`, a type's references share this many augmented views, and so do its samples."""
    steps_per_type: Count = 9375
    """Optimiser steps for each defect type."""
    batch: Count = 8
    """Defective images in a step."""
    normal_share: Share = 0.5
    """Normal images in a step, as a share of those. Without them, a model learns each reference's background."""
    lr: Positive = 1e-4
    """The highest learning rate."""
    test_picks: Whole = 0
    """Also test this many evenly spaced checkpoints and report the best, as `test-picked`."""

    presets = PRESETS

    @property
    def normals(self) -> int:
        """How many normal images a step has."""
        return round(self.normal_share * self.batch)

    def networks(self) -> tuple[str, ...]:
        return ("resnet34",)
