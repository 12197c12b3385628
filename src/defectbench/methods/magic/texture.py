"""DreamBooth-style fine-tuning of the inpainting U-Net on the references."""

from pathlib import Path

import numpy as np
import torch

from defectbench.datasets.picture import Support
from defectbench.diffusion import (
    ATTENTION,
    CONVOLUTIONS,
    Backbone,
    TrainingViews,
    add_lora,
    cast_frozen_weights,
    cosine_lr,
    make_optimizer,
    optimizer_step,
    randn,
    train,
)
from defectbench.methods.magic.config import MagicConfig
from defectbench.runtime.training import Losses


def make_trainable(backbone: Backbone, config: MagicConfig, seed: int) -> None:
    """Add a LoRA adapter to the U-Net, or free all its weights."""
    if config.lora_rank:
        torch.manual_seed(seed)
        add_lora(backbone.unet, config.lora_rank, ATTENTION + CONVOLUTIONS)
    else:
        backbone.unet.requires_grad_(True)


class TextureTrainer:
    """Encodes every training view once, and then steps on the cached latents."""

    def __init__(self, backbone: Backbone, config: MagicConfig, support: Support, seed: int) -> None:
        self.backbone, self.config, self.seed = backbone, config, seed
        make_trainable(backbone, config, seed)
        cast_frozen_weights(backbone.unet, backbone.vae)
        if config.checkpointing:
            backbone.unet.enable_gradient_checkpointing()
        self.optimizer = make_optimizer(config.optimizer, backbone.unet.parameters())
        self.text = backbone.embed([config.prompt_for(name) for name in support.types])
        self.views = TrainingViews(
            backbone, support, config.window, config.views, seed, upright=config.upright, erase_rim=config.erase_rim
        )

    def step(self, index: int, rng: np.random.Generator) -> Losses:
        """MAGIC Eq. 4."""
        config, batch = self.config, self.views.batch(self.config.batch, rng)
        text = self.text[batch.types]
        perturbation = randn(text.shape, rng)
        if config.gpp_train:
            text = text + config.sigma * perturbation
        loss = self.backbone.denoising_loss(
            batch.latents, batch.condition, text, rng, 1 + config.mask_weight * batch.masks
        )
        lr = cosine_lr(config.lr, index, config.steps) if config.lr_decay else config.lr
        return {"loss": optimizer_step(self.optimizer, loss, lr)}

    def run(self, folder: Path) -> None:
        state = {"unet": self.backbone.unet, "optimizer": self.optimizer}
        train("texture", self.config.steps, self.step, state, folder, self.seed)
