"""MAGIC from end to end: a mask, its place, and the defect painted into it."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from defectbench.diffusion import Backbone, load_trained, merge_lora, paint, save_trained
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.magic.cama import Matcher
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.magic.masks import MaskGenerator
from defectbench.methods.magic.placing import MaskPlacer
from defectbench.methods.magic.sampler import inpaint
from defectbench.methods.magic.texture import TextureTrainer, make_trainable
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.window import Window, with_rim
from defectbench.networks.vision import dinov2
from defectbench.runtime.compute import cast_frozen_weights, mask_tensor, upload
from defectbench.runtime.devices import release_cuda_memory

TEXTURE, MASKS = "texture.safetensors", "masks.safetensors"


class Magic(Method):
    Config = MagicConfig
    config: MagicConfig

    def fit(self, folder: Path) -> None:
        if self.config.placement == "magic":
            self._fit_masks(folder)
            release_cuda_memory()
        backbone = Backbone.load(self.weights["backbone"])
        TextureTrainer(backbone, self.config, self.support, self.seed).run(folder)
        save_trained(backbone.unet, folder / TEXTURE)

    def _fit_masks(self, folder: Path) -> None:
        generator = MaskGenerator(Backbone.load(self.weights["backbone"]), self.config, self.support.types, self.seed)
        generator.fit(self.support, folder)
        save_trained(generator, folder / MASKS)

    def load(self, folder: Path) -> None:
        self.backbone = Backbone.load(self.weights["backbone"])
        if self.config.placement == "magic":
            self.masks = MaskGenerator(self.backbone.with_own_unet(), self.config, self.support.types, self.seed)
            load_trained(self.masks, folder / MASKS)
            merge_lora(self.masks.unet)
            cast_frozen_weights(self.masks.unet)
            self.matcher = Matcher(dinov2(self.weights["dinov2"]), self.config.match_size)
        make_trainable(self.backbone, self.config, self.seed)
        load_trained(self.backbone.unet, folder / TEXTURE)
        merge_lora(self.backbone.unet)
        cast_frozen_weights(self.backbone.unet, self.backbone.vae)

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        config = self.config
        placements = [place(self.support, draw) for draw in draws]
        if config.placement == "shared":
            masks = unclipped = [placement.mask for placement in placements]
        else:
            rngs = [draw.rng(f"mask {k}") for k in range(config.candidates) for draw in draws]
            shapes = self.masks.sample(draws[0].defect_type, rngs)
            masks, unclipped = [], []
            for index, (draw, placement) in enumerate(zip(draws, placements, strict=True)):
                placer, own = MaskPlacer(self.support, draw, config, self.matcher), shapes[index :: len(draws)]
                unclipped.append(placer.by_pose(own, placement) if config.turn else placer.as_in_paper(own[0]))
                masks.append(unclipped[-1] & placer.allowed)
        text = self.backbone.embed([config.prompt_for(draw.defect_type) for draw in draws])

        def painter(group: list[int], windows: list[Window], normals: Tensor, window_masks: Tensor) -> Tensor:
            if config.erase_rim:
                window_masks = mask_tensor([w.mask(with_rim(masks[i])) for i, w in zip(group, windows, strict=True)])
            rngs = [draws[i].rng("texture") for i in group]
            return inpaint(self.backbone, config, normals, window_masks, text[upload(group)], rngs)

        images = paint(draws, masks, config.window, painter, [p.matrix for p in placements if config.upright])
        return list(map(Placement.sample, placements, images, masks, unclipped))
