"""`procedural`: marks that owe the references nothing but their size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from defectbench.methods.baselines.marks import filled, markable, noise_shape
from defectbench.methods.contract import Draw, Method, MethodConfig, Synthetic
from defectbench.methods.placement.defects import defect_of
from defectbench.runtime.settings import Share


@dataclass(frozen=True, kw_only=True)
class ProceduralConfig(MethodConfig):
    displaced_share: Share = 0.5
    """Of the marks that are normal texture from elsewhere, as in NSA. The others are noise, as in DRAEM."""

    fits: ClassVar[bool] = False
    typed: ClassVar[bool] = False


class Procedural(Method):
    """Marks of no type, anywhere on the product. They take only their rough size from the references."""

    Config = ProceduralConfig
    version = 2
    config: ProceduralConfig

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        return [self._sample(draw) for draw in draws]

    def _sample(self, draw: Draw) -> Synthetic:
        rng, allowed = draw.rng("mark"), markable(self.support, draw.normal)
        mask = noise_shape(defect_of(draw).drawn.outline.area, allowed, rng)
        return Synthetic(filled(draw.normal.image(), mask, allowed, rng, self.config.displaced_share), mask)
