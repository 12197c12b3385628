"""The detector's settings. The defaults are the papers'."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from defectbench.evaluators.contract import EvaluatorConfig
from defectbench.networks.config import NetworkSources
from defectbench.networks.hub import Weights
from defectbench.runtime.settings import Count, Positive, Presets, Side

_CPU = {"model": "resnet18", "size": 288, "steps": 350, "batch": 20, "lr": 8e-3, "mosaic": False, "rotation": True}
PRESETS: Presets = {
    "quick": _CPU | {"size": 160, "crop": 64, "views": 256, "steps": 120, "lr": 1.2e-2},
    "cpu": _CPU,
    "fast": {"steps": 1500},
}


@dataclass(frozen=True, kw_only=True)
class DetectorConfig(EvaluatorConfig):
    model: str = "yolo11n.pt"
    """`resnet18`, `resnet18-seg`, an ultralytics architecture (`yolo26n.yaml`), or weights (`yolov8n-seg.pt`)."""
    size: Side = 640
    """The longer side of a frame. With `resnet18`, the side of a square with the frame's area."""
    steps: Count = 6000
    """Optimiser steps, the same for every arm."""
    batch: Count = 24
    """Images in a step."""
    lr: Positive = 0.01
    """The highest learning rate."""
    rotation: bool = False
    """Augment by any rotation. Boxes stay tight, as they are taken from the turned masks."""
    min_area: Count = 4
    """Smaller parts of a mask get no box, unless they are its largest."""
    optimizer: Literal["SGD", "AdamW"] = "SGD"
    """For ultralytics' own models. `resnet18` trains with Muon."""
    mosaic: bool = True
    """For ultralytics' own models."""
    crop: Side = 96
    """With `resnet18`, the side of the crops that it trains on."""
    views: Count = 768
    """With `resnet18`, the number of crops of references, and of samples, over all types."""

    presets = PRESETS

    @property
    def frozen(self) -> bool:
        """Whether the model is YOLO's head on a frozen ResNet-18."""
        return self.model in ("resnet18", "resnet18-seg")

    @property
    def segments(self) -> bool:
        """Whether the model gives masks as well as boxes."""
        return "seg" in Path(self.model).stem

    @property
    def normals(self) -> int:
        """How many images of a batch are normal: about an eighth."""
        return (self.batch + 4) // 8

    def networks(self) -> tuple[str, ...]:
        return ("resnet18",) if self.frozen else ()

    def weights(self, sources: NetworkSources) -> dict[str, Weights]:
        if self.frozen:
            return super().weights(sources)
        from defectbench.networks.yolo import yolo_weights

        return yolo_weights(self.model)
