"""MAGIC from end to end: a mask, its place, and the defect painted into it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from defectbench.datasets.foreground import foreground, is_texture
from defectbench.datasets.geometry import middle, random_point, resize_mask, similarity, warp_image, warp_mask
from defectbench.methods.backbones.adapters import load_trained, merge_lora, save_trained
from defectbench.methods.backbones.backbone import Backbone
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.magic.cama import Matcher, best_overlay, centre_on
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.magic.masks import MaskGenerator, sized_like
from defectbench.methods.magic.sampler import inpaint
from defectbench.methods.magic.texture import TextureTrainer, make_trainable
from defectbench.methods.painting import paint, with_grain
from defectbench.methods.placement.defects import defect_of
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.window import Window
from defectbench.networks.vision import dinov2
from defectbench.runtime.compute import cast_frozen_weights, upload
from defectbench.runtime.devices import release_cuda_memory

TEXTURE, MASKS = "texture.safetensors", "masks.safetensors"
MIN_GAP = 0.2
"""The share of a mask from which its defect counts as missing material."""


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
            placed = [
                self._place(shapes[i :: len(draws)], draw, placements[i] if config.turn else None)
                for i, draw in enumerate(draws)
            ]
            masks, unclipped = [mask for mask, _ in placed], [mask for _, mask in placed]
        text = self.backbone.embed([config.prompt_for(draw.defect_type) for draw in draws])

        def painter(group: list[int], _: list[Window], normals: Tensor, window_masks: Tensor) -> Tensor:
            rngs = [draws[i].rng("texture") for i in group]
            return inpaint(self.backbone, config, normals, window_masks, text[upload(group)], rngs)

        images = paint(draws, masks, config.window, painter, [p.matrix for p in placements if config.upright])
        if config.grain:
            samples = zip(images, (placement.carried for placement in placements), masks, strict=True)
            images = [with_grain(*sample, config.window) for sample in samples]
        return list(map(Placement.sample, placements, images, masks, unclipped))

    def _place(
        self, shapes: Sequence[np.ndarray], draw: Draw, placement: Placement | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mask in the normal's frame: cut to the foreground, and before that cut."""
        config, size, rng = self.config, draw.normal.size, draw.rng("mask placement")
        allowed, texture = foreground(self.support, draw.normal), is_texture(self.support)
        cama = config.cama and not texture
        if placement is not None:
            carry, template = placement.matrix, placement.mask
            if (template & allowed).any():  # the rest would be cut off in the end
                template = template & allowed
        else:
            carry = similarity(middle(draw.reference.size), middle(size), scale=max(size) / max(draw.reference.size))
            template = warp_mask(defect_of(draw).outline(), carry, size)
            if not template.any():
                template = resize_mask(defect_of(draw).outline(), *size)

        if config.masks.centred:
            area = template.sum() * rng.uniform(0.8, 1.2)
            shapes = [sized_like(shape, template, area) for shape in shapes]
        else:
            shapes = [resize_mask(shape, *size) for shape in shapes]
        shape, matrix = best_overlay(shapes, template) if config.turn else (shapes[0], centre_on(shapes[0], template))

        if cama:
            reference = warp_image(draw.reference.image(), carry, size)
            matrix[:, 2] += self.matcher.shift(reference, template, draw.normal.image(), allowed, aligned=config.turn)
        elif not config.masks.centred and not config.turn:
            matrix = np.eye(2, 3)

        unclipped = warp_mask(shape, matrix, size)
        if placement is not None and placement.gap.sum() >= MIN_GAP * placement.mask.sum():
            unclipped |= placement.gap  # or the rest of a broken tip would be left floating
        if not config.cama and self.support.allowed is None:
            allowed = np.ones(size, bool)
        if (unclipped & allowed).any():
            return unclipped & allowed, unclipped
        moved = warp_mask(shape, similarity(random_point(shape, rng), random_point(allowed, rng)), size)
        return moved & allowed, unclipped if unclipped.any() else moved
