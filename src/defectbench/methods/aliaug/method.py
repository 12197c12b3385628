"""Ali-AUG from end to end."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from defectbench.diffusion import Backbone, load_trained, paint, save_trained
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.aliaug.generator import Generator
from defectbench.methods.aliaug.trainer import Trainer
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.window import Window
from defectbench.runtime.compute import randn_each, upload

ADAPTER = "adapter.safetensors"


class AliAug(Method):
    Config = AliAugConfig
    config: AliAugConfig

    def fit(self, folder: Path) -> None:
        self.generator = Generator(Backbone.load(self.weights["backbone"]), self.config, self.seed)
        Trainer(self.generator, self.support, self.weights, self.seed).run(folder)
        save_trained(self.generator, folder / ADAPTER)

    def load(self, folder: Path) -> None:
        self.generator = Generator(Backbone.load(self.weights["backbone"]), self.config, self.seed)
        load_trained(self.generator, folder / ADAPTER)

    @torch.no_grad()
    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        backbone, config = self.generator.backbone, self.config
        placements = [place(self.support, draw) for draw in draws]
        masks = [placement.mask for placement in placements]
        text = backbone.embed([self.config.prompt_for(draw.defect_type) for draw in draws])

        def painter(group: list[int], _: list[Window], normals: Tensor, window_masks: Tensor) -> Tensor:
            cells = [side // backbone.factor for side in normals.shape[2:]]
            noise = randn_each((2, backbone.channels, *cells), [draws[i].rng("noise") for i in group])
            keep = normals.new_full((len(group), 1, 1, 1), float(not self.config.mask_only))
            return self.generator(normals, window_masks, text[upload(group)], keep, noise)

        images = paint(draws, masks, config.window, painter, [p.matrix for p in placements if config.upright])
        return list(map(Placement.sample, placements, images, masks))
