"""DreamBooth with LoRA: a new word for each defect type, and an adapter on the U-Net.

defectbench bench --method examples/dreambooth.py:DreamBooth --evaluators segmenter
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from defectbench import diffusion
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.placement.place import place

SMALL = {"optimizer": "muon", "lr": 1e-2, "batch": 12, "sample_steps": 10, "guidance": 1}
PRESETS = {"quick": SMALL | {"steps": 200}, "cpu": SMALL}


@dataclass(frozen=True)
class DreamBoothConfig(diffusion.DiffusionConfig):
    rank: int = 16
    steps: int = 600
    batch: int = 4
    optimizer: str = "adamw"
    lr: float = 2e-4
    sample_steps: int = 20
    guidance: float = 3.0

    presets = PRESETS


class DreamBooth(Method):
    Config = DreamBoothConfig

    def build(self) -> torch.nn.Module:
        torch.manual_seed(self.seed)
        self.backbone = diffusion.Backbone.load(self.weights["backbone"])
        self.token = diffusion.Token(self.backbone, len(self.support.types))
        diffusion.add_lora(self.backbone.unet, self.config.rank, diffusion.ATTENTION + diffusion.CONVOLUTIONS)
        return torch.nn.ModuleList([self.token, self.backbone.unet])

    def fit(self, folder: Path) -> None:
        config, trained = self.config, self.build()
        views = diffusion.TrainingViews(self.backbone, self.support, config.window, 256, self.seed)
        optimizer = diffusion.make_optimizer(config.optimizer, trained.parameters())

        def step(index: int, rng: np.random.Generator) -> dict[str, Tensor]:
            batch = views.batch(config.batch, rng)
            text = self.token(self.token.embedding[batch.types], "a photo of {token}")
            loss = self.backbone.denoising_loss(batch.latents, batch.condition, text, rng, 1 + 4 * batch.masks)
            lr = diffusion.cosine_lr(config.lr, index, config.steps)
            return {"loss": diffusion.optimizer_step(optimizer, loss, lr)}

        diffusion.train("lora", config.steps, step, {"trained": trained, "optimizer": optimizer}, folder, self.seed)
        diffusion.save_trained(trained, folder / "lora.safetensors")

    def load(self, folder: Path) -> None:
        diffusion.load_trained(self.build(), folder / "lora.safetensors")

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        config, placements = self.config, [place(self.support, draw) for draw in draws]

        def painter(group: list[int], _windows: object, images: Tensor, masks: Tensor) -> Tensor:
            types = [self.support.types.index(draws[i].defect_type) for i in group]
            text = self.token(self.token.embedding[types], "a photo of {token}")
            rngs = [draws[i].rng("noise") for i in group]
            return diffusion.inpaint(self.backbone, images, masks, text, rngs, config.sample_steps, config.guidance)

        images = diffusion.paint(draws, [placement.mask for placement in placements], config.window, painter)
        return [placement.sample(image, placement.mask) for placement, image in zip(placements, images, strict=True)]
