"""MAGIC's settings. The defaults are the paper's."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from defectbench.methods.diffusion_config import DiffusionConfig
from defectbench.methods.magic.presets import ABLATIONS, PRESETS
from defectbench.runtime.settings import Count, Positive, Side, Weight, Whole

VERSION = 4
"""Raise it when the same settings give other samples."""


@dataclass(frozen=True)
class MaskConfig:
    steps: Count = 30001
    """Training steps."""
    batch: Count = 4
    """Images in a training step."""
    lr: Positive = 0.02
    """The learning rate."""
    vectors: Count = 16
    """Learned vectors in a type's mask prompt."""
    size: Side = 256
    """The side at which masks are learned and drawn."""
    adapter_rank: Whole = 0
    """Above 0, a LoRA adapter trains along with the embedding."""
    centred: bool = False
    """Learn shapes that fill the canvas, and size each by its reference, in place of whole-frame masks."""
    sample_steps: Count = 100
    """DDIM steps."""
    guidance: Weight = 5.0
    """The scale of classifier-free guidance."""
    threshold: float = 0.8
    """On the decoded image's scale of -1 to 1."""


@dataclass(frozen=True)
class MagicConfig(DiffusionConfig):
    per_type: bool = True
    prompt: str = "a photo of sks defect"
    upright: bool = False
    """Turn each window into its reference's pose, and train on views that are only tilted."""

    steps: Count = 5000
    """Training steps."""
    batch: Count = 4
    """Images in a training step."""
    lr: Positive = 5e-6
    """The learning rate."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon learns faster in a few hundred steps."""
    lr_decay: bool = False
    """Cosine decay of the learning rate."""
    lora_rank: Whole = 0
    """0 fine-tunes the whole U-Net."""
    views: Whole = 0
    """Turned and jittered views of the references to train on. 0 takes the references as they are."""
    erase_rim: bool = False
    """Hide from the U-Net the pixels about the mask into which a defect blurs, in training and in sampling."""
    mask_weight: Weight = 0.0
    """Extra weight of the loss inside the mask."""
    checkpointing: bool = True
    """Gradient checkpointing, which trades time for memory."""

    gpp_train: bool = True
    """Gaussian prompt perturbation in fine-tuning (Eq. 3)."""
    gpp_sample: bool = True
    """Gaussian prompt perturbation in sampling."""
    sigma: Weight = 1.0
    """The standard deviation of that perturbation."""
    mask_gpp_train: bool = True
    """The same perturbation while the mask generator trains."""
    mask_gpp_sample: bool = True
    """The same perturbation while masks are drawn."""
    mask_sigma: Weight = 0.1
    """Its standard deviation for masks."""
    masks: MaskConfig = MaskConfig()

    sample_steps: Count = 50
    """DDIM steps."""
    guidance: Weight = 7.5
    """The scale of classifier-free guidance."""
    sag: bool = True
    """Spatially adaptive guidance (Eq. 6)."""
    min_guidance: Weight = 4.0
    """Where the guidance inside the mask starts."""

    placement: Literal["magic", "shared"] = "magic"
    """`shared` replaces both the mask generator and CAMA."""
    candidates: Count = 1
    """With `turn`, draw this many masks and keep the one that best fits the reference's part."""
    cama: bool = True
    """Context-aware mask alignment (Eq. 7)."""
    turn: bool = False
    """Start from the place and direction that the shared placement gives, and match keypoints between aligned views."""
    match_size: Count = 840
    """The side at which CAMA matches keypoints."""

    sampling_only: ClassVar[tuple[str, ...]] = (
        "gpp_sample",
        "mask_gpp_sample",
        "sample_steps",
        "guidance",
        "sag",
        "min_guidance",
        "candidates",
        "cama",
        "turn",
        "match_size",
    )

    needs_inpainting: ClassVar[bool] = True
    presets = PRESETS
    ablations = ABLATIONS

    def saves_whole_backbone(self) -> bool:
        return self.lora_rank == 0

    def networks(self) -> tuple[str, ...]:
        return ("dinov2",) if self.placement == "magic" else ()
