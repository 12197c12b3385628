"""DefectFill's settings. The defaults are the paper's, as three reimplementations report them."""

from dataclasses import dataclass
from typing import Literal

from defectbench.methods.diffusion_config import DiffusionConfig
from defectbench.runtime.settings import Count, Positive, Presets, Share, Weight, Whole

VERSION = 1
"""Raise it when the same settings give other samples."""

_ON_A_BUDGET = {"lr_decay": True, "erase_rim": True, "adapt_convolutions": True}
_CPU = {
    **_ON_A_BUDGET,
    "per_type": False,
    "prompt": "object with {token}",
    "upright": True,
    "views": 512,
    "rank": 32,
    "steps": 400,
    "batch": 8,
    "optimizer": "muon",
    "lr": 1e-2,
    "checkpointing": False,
    "sample_steps": 8,
    "guidance": 1,
    "candidates": 2,
}
PRESETS: Presets = {
    "quick": _CPU | {"steps": 150, "views": 256},
    "cpu": _CPU,
    "fast": _ON_A_BUDGET | {"views": 128, "steps": 600, "sample_steps": 20, "candidates": 2},
}


@dataclass(frozen=True)
class DefectFillConfig(DiffusionConfig):
    per_type: bool = True
    prompt: str = "a {category} with {token}"
    """For the object loss and for sampling. `{token}` stands for the new word, and `{category}` for the product."""
    upright: bool = False
    """Turn each window into its reference's pose, and train on views that are only tilted."""
    erase_rim: bool = False
    """Hide from the U-Net the pixels about the mask into which a defect blurs, in training and in sampling."""
    views: Whole = 0
    """Turned and jittered views of the references to train on. 0 takes the references as they are."""

    rank: Count = 8
    """Of the LoRA adapters, whose alpha is twice that."""
    adapt_convolutions: bool = False
    """Give the U-Net's convolutions adapters too, and not only its attention."""
    steps: Count = 2000
    """Training steps."""
    batch: Count = 4
    """Images in a training step."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon learns faster in a few hundred steps."""
    lr: Positive = 2e-4
    """The U-Net's learning rate."""
    text_lr_share: Positive = 0.2
    """The learning rate of the text encoder and the new word, as a share of that."""
    lr_decay: bool = False
    """Cosine decay of the learning rate. Without it, the rate is constant after a warm-up."""
    checkpointing: bool = True
    """Gradient checkpointing, which trades time for memory."""

    defect_weight: Weight = 0.5
    """Of the defect loss."""
    object_weight: Weight = 0.2
    """Of the object loss."""
    attention_weight: Weight = 0.05
    """Of the attention loss."""
    background: Share = 0.3
    """The object loss's weight outside the defect, which the paper calls alpha."""

    sample_steps: Count = 50
    """DDIM steps."""
    guidance: Weight = 2.0
    """The scale of classifier-free guidance."""
    candidates: Count = 8
    """Each sample is the one of this many that differs most from its normal image."""

    sampling_only = ("sample_steps", "guidance", "candidates")
    needs_inpainting = True
    presets = PRESETS
    ablations = ({"object_weight": 0}, {"attention_weight": 0}, {"candidates": 1})

    def networks(self) -> tuple[str, ...]:
        return ("vgg16",)
