"""TF-IDG from end to end: place the reference, then resample its window under guidance."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from defectbench.diffusion import Backbone, paint
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.placement.elastic import perturbed
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.tfidg.config import TfidgConfig
from defectbench.methods.tfidg.sampler import Sampler
from defectbench.methods.window import Window, blend
from defectbench.networks.diffusion import load_controlnet
from defectbench.runtime.compute import image_tensor


class Tfidg(Method):
    Config = TfidgConfig
    config: TfidgConfig

    def load(self, folder: Path) -> None:
        controlnet = load_controlnet(self.weights["controlnet"]) if self.config.controlnet else None
        self.sampler = Sampler(Backbone.load(self.weights["backbone"]), controlnet, self.config)

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        placements = [place(self.support, draw) for draw in draws]
        references, masks = zip(*map(self._template, draws, placements), strict=True)

        def painter(group: list[int], windows: list[Window], normals: Tensor, window_masks: Tensor) -> Tensor:
            views = image_tensor([window.image(references[i]) for i, window in zip(group, windows, strict=True)])
            prompts = [self.config.prompt_for(draws[i].defect_type) for i in group]
            rngs, zooms = [draws[i].rng("noise") for i in group], [window.zoom for window in windows]
            return self.sampler.sample(normals, views, window_masks, prompts, rngs, zooms)

        images = paint(draws, masks, self.config.window, painter)
        return list(map(Placement.sample, placements, images, masks))

    def _template(self, draw: Draw, placement: Placement) -> tuple[np.ndarray, np.ndarray]:
        """The normal image with the reference's defect pasted in, and the mask, which is also the label."""
        carried, mask = placement.carried, placement.mask
        if self.config.esc:
            carried, mask = perturbed(draw, placement, interpolation=cv2.INTER_LANCZOS4)
        return blend(draw.normal.image(), carried, mask), mask
