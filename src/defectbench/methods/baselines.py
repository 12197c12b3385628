"""The two halves of `mark-paste` in their plain form: varied pastes, and marks that owe the references nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from defectbench.methods.contract import Draw, Method, MethodConfig, Synthetic
from defectbench.methods.elastic import perturbed
from defectbench.methods.marks import filled, markable, noise_shape
from defectbench.methods.placement.defects import defect_of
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


@dataclass(frozen=True, kw_only=True)
class ProceduralConfig(MethodConfig):
    displaced_share: Share = 0.5
    """Of the marks that are normal texture from elsewhere, as in NSA. The others are noise, as in DRAEM."""

    fits: ClassVar[bool] = False
    typed: ClassVar[bool] = False


class Procedural(Method):
    """Marks of no type, anywhere on the product. They take only their rough size from the references."""

    Config = ProceduralConfig
    config: ProceduralConfig

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        return [self._sample(draw) for draw in draws]

    def _sample(self, draw: Draw) -> Synthetic:
        rng, allowed = draw.rng("mark"), markable(self.support, draw.normal)
        mask = noise_shape(defect_of(draw).drawn.outline.area, allowed, rng)
        return Synthetic(filled(draw.normal.image(), mask, allowed, rng, self.config.displaced_share), mask)
