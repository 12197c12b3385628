"""Methods that tests load by file, most of them wrong on purpose."""

from collections import Counter
from pathlib import Path

import numpy as np

from defectbench.datasets.demo.render import render
from defectbench.methods.contract import Method, Synthetic
from defectbench.methods.placement.place import place

LOOKS = [
    ("cap_dent", (1, 1, 1)),
    ("particle", (0.3, 0.3, 0.3)),
    ("crack", (2.6, 2.6, 2.6)),
    ("stain", (1.1, 0.9, 1.05)),
]
"""A dent, a black speck, a bright crack and a faint pink stain."""


def rendered_look(seed, look, variant=0):
    kind, tint = look or (None, 1)
    image, mask = render(seed, kind, (96, 96), defect_scale=2, variant=variant)
    image[mask] *= tint
    return (image.clip(0, 1) * 255).round().astype(np.uint8), mask


class Renderer(Method):
    """Knows the true distribution of defects."""

    def generate(self, draws):
        samples = []
        for draw in draws:
            normal = self.support.normals[draw.index // 4 % len(self.support.normals)]
            image, mask = rendered_look(int(Path(normal.name).stem), LOOKS[draw.index % 4], draw.seed)
            samples.append(Synthetic(image, mask, normal=normal))
        return samples


class Copier(Method):
    def generate(self, draws):
        return [Synthetic(draw.reference.image(), draw.reference.mask()) for draw in draws]


class Reluctant(Method):
    def load(self, folder):
        self.tries = Counter()

    def generate(self, draws):
        samples = []
        for draw in draws:
            image, mask = draw.normal.image().copy(), place(self.support, draw).mask
            if self.tries[draw.index] == 2 * draw.index:
                image[mask] = 0
            self.tries[draw.index] += 1
            samples.append(Synthetic(image, mask))
        return samples


class Diverges(Method):
    def fit(self, folder):
        import torch

        from defectbench.runtime.training import adamw, optimizer_step, train

        weight = torch.nn.Parameter(torch.ones(1))
        train("fit", 1, lambda *_: {"loss": optimizer_step(adamw([weight]), (weight / 0).sum(), 0.1)}, {}, folder, 0)
