"""The segmenter's settings. The defaults are the papers'."""

from dataclasses import dataclass
from typing import Literal

from defectbench.evaluators.contract import EvaluatorConfig
from defectbench.runtime.settings import Count, Positive, Presets, Whole

_FROZEN = {"model": "resnet18", "crop": 96, "lr": 5e-3}
_CPU = _FROZEN | {"steps": 400, "batch": 64}
_UNET = {"model": "unet", "crop": 64, "lr": 4e-3, "steps": 200, "batch": 16}
PRESETS: Presets = {
    "quick": _CPU | {"size": 128, "crop": 64, "views": 128},
    "quick[model=unet]": _UNET | {"steps": 100},
    "cpu": _CPU,
    "cpu[model=unet]": _UNET,
    "fast": _UNET | {"width": 16, "crop": 128, "max_zoom": 2, "steps": 1000, "batch": 32},
    "fast[model=resnet18]": _FROZEN | {"views": 1536, "steps": 1000, "batch": 256},
}


@dataclass(frozen=True, kw_only=True)
class SegmenterConfig(EvaluatorConfig):
    model: Literal["draem", "resnet18", "unet"] = "draem"
    """DRAEM's U-Net from scratch, a small decoder on a frozen ResNet-18, or a U-Net that trains that encoder too."""
    size: Whole = 256
    """Frames are scored at the area of this square: stretched to it for `draem`, and else in proportion.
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
    """Except for `draem`, frames are enlarged up to this many times if the references' defects are thin."""
    width: Count = 8
    """With `unet`, the channels of the decoder's finest level."""

    presets = PRESETS

    @property
    def normals(self) -> int:
        """How many images of a batch are normal."""
        return self.batch // 2

    def networks(self) -> tuple[str, ...]:
        return ("resnet18",) if self.model != "draem" else ()
