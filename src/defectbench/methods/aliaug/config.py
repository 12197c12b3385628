"""Ali-AUG's settings. The defaults are those of the paper's Table 17."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from defectbench.methods.aliaug.presets import ABLATIONS, PRESETS
from defectbench.methods.diffusion_config import DiffusionConfig
from defectbench.runtime.settings import Count, Positive, Share, Weight, Whole

VERSION = 4
"""Raise it when the same settings give other samples."""


@dataclass(frozen=True)
class AliAugConfig(DiffusionConfig):
    backbone: str = "stabilityai/sd-turbo"
    prompt: str = "add {type}"
    upright: bool = False
    """Turn each window into its reference's pose, and train on views that are only tilted."""
    timestep: Whole = 999
    """Of the single denoising step."""
    unet_rank: Count = 8
    """Of the U-Net's LoRA adapter."""
    vae_rank: Count = 4
    """Of the autoencoder's LoRA adapter."""
    latent_image: bool = True
    """Add the image's latent to the mask's, through a zero convolution."""
    skips: bool = True
    """Pass the image's features from the encoder to the decoder, through zero convolutions."""
    latent_noise: Weight = 0.0
    """Noise on the mask's latent, beyond its posterior's: something for the generator to make texture from."""

    paired: bool = True
    """Train from each reference with its defect erased, not from a normal image."""
    eraser: Literal["telea", "aligned"] = "telea"
    """What fills a reference's defect to make its input: Telea's inpainting, or a normal image in the same pose."""
    dropout: Share = 0.25
    """The share of training inputs whose image is dropped."""
    steps: Count = 10000
    """Training steps."""
    batch: Count = 1
    """Images in a training step."""
    lr: Positive = 5e-4
    """The learning rate."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon learns faster in a few hundred steps."""
    lr_decay: bool = False
    """Cosine decay of the learning rate."""
    joint_step: bool = False
    """One generator update on all losses, in place of pix2pix-turbo's two."""
    checkpointing: bool = True
    """Gradient checkpointing, which trades time for memory."""

    l2_weight: Weight = 10.0
    """Of the squared error."""
    mask_weight: Weight = 0.0
    """Adds this many times the mean L2 loss inside the mask, so that a small defect counts as much as a large one."""
    lpips_weight: Weight = 10.0
    """Of LPIPS."""
    lpips_stages: Count = 5
    """Of VGG's five. On a small crop the last two see a few cells and take most of the time."""
    texture_weight: Weight = 0.0
    """Matches feature histograms inside the mask. A short training is over before a discriminator teaches texture."""
    adversarial_weight: Weight = 2.5
    """Of the discriminator's loss."""
    clip_weight: Weight = 5.0
    """Of the distance from the prompt in CLIP."""
    encoder: Literal["clip", "resnet18"] = "clip"
    """The frozen encoder under the discriminator's heads."""
    loss_size: Whole = 0
    """LPIPS and the discriminator see a central crop of this side. 0 is the whole canvas."""

    mask_only: bool = False
    """Generate from the mask and the prompt, without the normal image."""

    sampling_only: ClassVar[tuple[str, ...]] = ("mask_only",)
    presets = PRESETS
    ablations = ABLATIONS

    def networks(self) -> tuple[str, ...]:
        wanted = [
            ("vgg16", self.lpips_weight + self.texture_weight),
            (self.encoder, self.adversarial_weight),
            ("clip", self.clip_weight),
        ]
        return tuple(sorted({name for name, weight in wanted if weight}))
