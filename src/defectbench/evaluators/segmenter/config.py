"""The segmenter's settings. The defaults are the papers'."""

from dataclasses import dataclass
from typing import Literal

from defectbench.evaluators.contract import EvaluatorConfig
from defectbench.runtime.settings import Count, Positive, Whole

_FROZEN = {"model": "resnet18", "crop": 96, "lr": 5e-3}
_CPU = _FROZEN | {"steps": 400, "batch": 64}
PRESETS = {
    "quick": _CPU | {"size": 128, "crop": 64, "views": 128},
    "cpu": _CPU,
    "fast": _FROZEN | {"views": 1536, "max_zoom": 2, "steps": 1000, "batch": 256},
}


@dataclass(frozen=True, kw_only=True)
class SegmenterConfig(EvaluatorConfig):
    model: Literal["draem", "resnet18"] = "draem"
    """DRAEM's U-Net from scratch, or a small decoder on a frozen pretrained encoder."""
    size: Whole = 256
    """Frames are scored at the area of this square: stretched to it for `draem`, and in proportion for `resnet18`.
    0 keeps their own size."""
    crop: Whole = 0
    """Train on augmented crops of this side. With 0, `draem` trains on whole frames as they are."""
    steps: Count = 12600
    """Optimiser steps, the same for every arm."""
    batch: Count = 8
    """Images or crops in a step. Half of them are normal."""
    lr: Positive = 1e-4
    """The highest learning rate."""
    test_picks: Whole = 0
    """Also test this many evenly spaced checkpoints and report the best, as `test-picked`."""
    views: Count = 768
    """With `resnet18`, the number of crops of references over all types. Samples and normal images get as many."""
    max_zoom: Positive = 1.5
    """With `resnet18`, frames are enlarged up to this many times if the references' defects are thin."""

    presets = PRESETS

    @property
    def normals(self) -> int:
        """How many images of a batch are normal."""
        return self.batch // 2

    def networks(self) -> tuple[str, ...]:
        return ("resnet18",) if self.model == "resnet18" else ()
