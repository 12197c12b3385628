"""`warp-paste`: varied pastes of the references."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defectbench.methods.contract import Draw, Method, MethodConfig, Synthetic
from defectbench.methods.placement.elastic import perturbed
from defectbench.methods.placement.place import Placement, place
from defectbench.methods.window import blend
from defectbench.runtime.settings import Share, Weight


@dataclass(frozen=True, kw_only=True)
class WarpPasteConfig(MethodConfig):
    warp: Weight = 1.5
    """How far the defect is stretched and bent, where 1 is TF-IDG's perturbation."""
    contrast: Share = 0.3
    """Its contrast rises or falls by up to this share."""

    fits: ClassVar[bool] = False


class WarpPaste(Method):
    """The reference, stretched, bent and varied in contrast: all that TF-IDG does to it without a network."""

    Config = WarpPasteConfig
    version = 2
    config: WarpPasteConfig

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        return [varied_paste(draw, place(self.support, draw), self.config) for draw in draws]


def varied_paste(draw: Draw, placement: Placement, config: WarpPasteConfig) -> Synthetic:
    """One sample of `warp-paste`."""
    normal = draw.normal.image()
    warped, mask = perturbed(draw, placement, config.warp)
    # A gap that shows the background has no contrast to vary: the missing part would show through.
    change = np.float32(draw.rng("contrast").uniform(-1, 1) * config.contrast) * ~placement.gap[..., None]
    return placement.sample(blend(normal, warped + change * (warped - normal.astype(np.float32)), mask), mask)
