"""TF-IDG's settings. The weights are those of the paper's Table 4."""

from dataclasses import dataclass
from typing import ClassVar

from defectbench.methods.diffusion_config import DiffusionConfig
from defectbench.methods.tfidg.presets import ABLATIONS, PRESETS
from defectbench.methods.window import WindowConfig
from defectbench.runtime.settings import Count, Positive, Share, Weight

VERSION = 4
"""Raise it when the same settings give other samples."""


@dataclass(frozen=True)
class Table4:
    consistency: Weight = 0.44
    """The weight of FDG and CAF together."""
    structure: Weight = 0.56
    """The weight of ESC and SRA together."""
    frequency: Weight = 0.35
    """The weight of Eq. 9."""
    content: Weight = 0.20
    """The weight of Eq. 10."""
    context: Weight = 0.30
    """The weight of Eq. 13."""
    style: Weight = 0.15
    """The weight of Eq. 14."""
    shape: Weight = 0.60
    """The weight of ESC."""
    semantic: Weight = 0.40
    """The weight of SRA."""
    gradient: Weight = 0.30
    """The weight of the second term of Eq. 20."""
    anchor: Weight = 0.15
    """The weight of the anchor in Eq. 27."""
    roi: Weight = 0.35
    """The weight of Eq. 26."""


@dataclass(frozen=True)
class TfidgConfig(DiffusionConfig):
    backbone: str = "stable-diffusion-v1-5/stable-diffusion-inpainting"
    samples_per_batch: Count = 1
    controlnet: bool = True
    """Condition on the edges of the pasted reference."""
    prompt: str = "a close-up photo of a {type} defect"
    window: WindowConfig = WindowConfig(size=512, largest_size=512, min_side=128, context=2.0)

    steps: Count = 50
    """DDIM steps."""
    strength: Share = 0.5
    """How far the pasted reference is noised at the start. 1 starts from pure noise."""
    temperature: Share = 1.0
    """Scales that noise. A small U-Net leaves some of it behind, which mottles an even defect."""
    guidance: Weight = 3.5
    """The scale of classifier-free guidance."""
    guided_share: Share = 0.6
    """Energies guide this first share of the steps; the rest refine texture."""
    step_size: Weight = 0.05
    """The root mean square of the guidance gradient."""
    checkpointing: bool = True
    """Gradient checkpointing, which trades time for memory."""

    sinkhorn: bool = True
    """Align features with the reference's (Eq. 5)."""
    points: Count = 1024
    """The most feature vectors that Sinkhorn compares."""
    epsilon: Positive = 0.05
    """Sinkhorn's entropy weight."""
    adaptive_mask: bool = True
    """Guide harder where the mask still looks normal."""
    reference_attention: bool = True
    """Let the decoder attend to the reference's defect."""
    adain: Share = 0.5
    """How far the texture steps move to the normal image's statistics."""
    shared_attention: bool = True
    """Let the texture steps attend to the normal image."""

    fdg: bool = True
    """The frequency and content energies (Eqs. 6 to 11)."""
    caf: bool = True
    """Soft fusion, and the context and style energies (Eqs. 12 to 15)."""
    esc: bool = True
    """The shape prior, its energies and the elastic warp (Eqs. 16 to 23)."""
    sra: bool = True
    """The region gate, and the anchor and ROI energies (Eqs. 24 to 27)."""
    weights: Table4 = Table4()

    fits: ClassVar[bool] = False
    presets = PRESETS
    ablations = ABLATIONS

    def networks(self) -> tuple[str, ...]:
        return ("controlnet",) if self.controlnet else ()

    def energy_weights(self) -> dict[str, float]:
        """Eqs. 11, 15, 23, 27 and 28 multiplied out, without the modules that are off."""
        w = self.weights
        modules = [
            (self.sinkhorn, 1.0, {"sinkhorn": 1.0}),
            (self.fdg, w.consistency, {"frequency": w.frequency, "content": w.content}),
            (self.caf, w.consistency, {"context": w.context, "style": w.style}),
            (self.esc, w.structure * w.shape, {"contour": 1.0, "gradient": w.gradient}),
            (self.sra, w.structure * w.semantic, {"anchor": w.anchor, "roi": w.roi}),
        ]
        return {
            name: outer * inner for on, outer, terms in modules if on for name, inner in terms.items() if outer * inner
        }
