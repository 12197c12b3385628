"""The image quality evaluator's settings. The defaults are the papers'."""

from dataclasses import dataclass
from typing import Literal

from defectbench.evaluators.contract import EvaluatorConfig
from defectbench.runtime.settings import Count, Side, Whole

_CPU = {"network": "dinov2", "classifier": "resnet34", "lpips_size": 96, "max_per_type": 16}
PRESETS = {"quick": _CPU | {"size": 112, "lpips_size": 64, "max_per_type": 12}, "cpu": _CPU}


@dataclass(frozen=True, kw_only=True)
class QualityConfig(EvaluatorConfig):
    network: Literal["inception", "inception_v3", "dinov2"] = "inception"
    """`inception` is FID's, resized as in clean-fid; `inception_v3` is torchvision's, which MAGIC's script uses."""
    size: Count = 224
    """Of frames for DINOv2. Windows and shapes take half of it."""
    classifier: Literal["inception_v3", "resnet34"] = "inception_v3"
    """For Local IS."""
    lpips_size: Side = 256
    """Frames are stretched to this square for LPIPS."""
    max_per_type: Count = 500
    """Only the first samples of each type are measured."""
    against_references: bool = False
    """Count the references among the real images, as MAGIC's script does. This rewards copying."""
    kid_subsets: Whole = 0
    """The mean over this many subsets of 10, as in MAGIC's script. 0 takes every image at once."""

    presets = PRESETS

    def networks(self) -> tuple[str, ...]:
        return tuple(sorted({self.network, self.classifier, "vgg16"}))
