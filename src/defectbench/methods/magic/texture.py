"""DreamBooth-style fine-tuning of the inpainting U-Net on the references."""

from pathlib import Path

import numpy as np
import torch

from defectbench.datasets.picture import Support
from defectbench.methods.backbones.adapters import ATTENTION, CONVOLUTIONS, add_lora
from defectbench.methods.backbones.backbone import Backbone
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.patches import Patch
from defectbench.methods.placement.defects import defects_of
from defectbench.methods.window import with_rim
from defectbench.runtime.compute import cast_frozen_weights, image_tensor, mask_tensor, randn, upload
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.progress import track
from defectbench.runtime.training import Losses, cosine_lr, make_optimizer, optimizer_step, train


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
        self._encode_views(support)

    def _encode_views(self, support: Support) -> None:
        config, patches, types = self.config, [], []
        for reference in support.references:
            image, mask = reference.image(), reference.mask()
            hole = with_rim(mask) if config.erase_rim else mask
            for region in [mask] if config.window.whole_frame else [each.outline() for each in defects_of(reference)]:
                patches.append(Patch.cut([image], hole, region, config.window))
                types.append(support.types.index(reference.label))
        rng = np.random.default_rng(derive_seed(self.seed, "views")) if config.views else None
        order = np.arange(max(config.views, len(patches))) % len(patches)
        at_once = max(1, 2**17 // config.window.size**2)
        encoded = []
        for start in track(range(0, len(order), at_once), "encoding"):
            views = [patches[i].view(rng, config.upright) for i in order[start : start + at_once]]
            images = image_tensor([image for (image,), _ in views])
            masks = mask_tensor([mask for _, mask in views])
            condition = self.backbone.condition(images, masks, nearest=config.window.whole_frame)
            encoded.append((*self.backbone.posterior(images), condition))
        self.mean, self.std, self.condition = (torch.cat(part) for part in zip(*encoded, strict=True))
        self.types = upload(np.array(types)[order])

    def step(self, index: int, rng: np.random.Generator) -> Losses:
        """MAGIC Eq. 4."""
        config = self.config
        picks = upload(rng.choice(len(self.mean), config.batch, replace=len(self.mean) < config.batch))
        clean = self.mean[picks] + self.std[picks] * randn(self.mean[picks].shape, rng)
        text, condition = self.text[self.types[picks]], self.condition[picks]
        perturbation = randn(text.shape, rng)
        if config.gpp_train:
            text = text + config.sigma * perturbation
        loss = self.backbone.denoising_loss(clean, condition, text, rng, 1 + config.mask_weight * condition[:, :1])
        lr = cosine_lr(config.lr, index, config.steps) if config.lr_decay else config.lr
        return {"loss": optimizer_step(self.optimizer, loss, lr)}

    def run(self, folder: Path) -> None:
        state = {"unet": self.backbone.unet, "optimizer": self.optimizer}
        train("texture", self.config.steps, self.step, state, folder, self.seed)
