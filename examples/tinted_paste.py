"""A whole method in one file: it learns how each type changes the light, and applies that under a mask.

defectbench bench --method examples/tinted_paste.py:TintedPaste --set tintedpaste.spread=0.5
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defectbench.datasets.geometry import dilate
from defectbench.methods.contract import Draw, Method, MethodConfig, Synthetic
from defectbench.methods.placement.place import place
from defectbench.methods.window import blend


@dataclass(frozen=True)
class TintConfig(MethodConfig):
    spread: float = 0.3
    """How much the tint's strength varies between samples."""


class TintedPaste(Method):
    Config = TintConfig

    def fit(self, folder: Path) -> None:
        tints = {}
        for reference in self.support.references:
            image, mask = reference.image(), reference.mask()
            around = dilate(mask, 4) & ~mask
            tints[reference.digest] = ((image[mask].mean(0) + 1) / (image[around].mean(0) + 1)).tolist()
        (folder / "tints.json").write_text(json.dumps(tints))

    def load(self, folder: Path) -> None:
        self.tints = json.loads((folder / "tints.json").read_text())

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        samples = []
        for draw in draws:
            normal, mask = draw.normal.image(), place(self.support, draw).mask
            strength = 1 + self.config.spread * draw.rng("strength").uniform(-1, 1)
            tinted = normal * np.array(self.tints[draw.reference.digest]) ** strength
            samples.append(Synthetic(blend(normal, tinted, mask), mask))
        return samples
