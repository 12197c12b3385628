"""The controls that make samples. `real-only` makes none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from defectbench.methods.contract import Draw, Method, MethodConfig, Synthetic
from defectbench.methods.placement.place import place
from defectbench.methods.window import blend


@dataclass(frozen=True)
class ControlConfig(MethodConfig):
    fits: ClassVar[bool] = False
    redraws: ClassVar[bool] = False


class CutPaste(Method):
    """The reference's own pixels, on the same part of a normal image."""

    Config = ControlConfig
    version = 1

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        samples = []
        for draw in draws:
            placement = place(self.support, draw)
            image = blend(draw.normal.image(), placement.carried, placement.mask)
            samples.append(placement.sample(image, placement.mask))
        return samples


class Sham(Method):
    """Masks on untouched normals: the score of a method that does nothing."""

    Config = ControlConfig
    version = 1

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        placements = [place(self.support, draw) for draw in draws]
        return [p.sample(draw.normal.image(), p.mask) for draw, p in zip(draws, placements, strict=True)]
