"""Puts a generated mask on the normal image: by the paper's CAMA, or from the shared placement's pose."""

from collections.abc import Sequence

import numpy as np

from defectbench.datasets.geometry import random_point, resize_image, resize_mask, similarity, warp_image, warp_mask
from defectbench.datasets.imaging.foreground import foreground, is_texture
from defectbench.datasets.picture import Support
from defectbench.methods.contract import Draw
from defectbench.methods.magic.cama import Matcher, best_overlay, centre_on
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.magic.masks import sized_like
from defectbench.methods.placement.defects import defect_of
from defectbench.methods.placement.place import Placement

MIN_GAP = 0.2
"""The share of a mask from which its defect counts as missing material."""


class MaskPlacer:
    """For one draw. A template is the reference's mask in the normal's frame."""

    def __init__(self, support: Support, draw: Draw, config: MagicConfig, matcher: Matcher) -> None:
        self.support, self.draw, self.config, self.matcher = support, draw, config, matcher
        self.size, self.rng = draw.normal.size, draw.rng("mask placement")
        self.foreground = foreground(support, draw.normal)
        self.cama = config.cama and not is_texture(support)
        # The caller cuts the mask to this, which is part of CAMA.
        self.allowed = self.foreground if config.cama or support.allowed is not None else np.ones(self.size, bool)

    def as_in_paper(self, shape: np.ndarray) -> np.ndarray:
        """CAMA: the mask goes to the part of the normal image that matches the reference's defective part."""
        reference, outline = self.draw.reference, defect_of(self.draw).outline()
        template = resize_mask(outline, *self.size)
        (shape,) = self._sized([shape], template)
        matrix = centre_on(shape, template) if self.cama or self.config.masks.centred else np.eye(2, 3)
        if self.cama:
            matrix[:, 2] += self._shift(resize_image(reference.image(), *self.size), template, aligned=False)
        return self._moved(shape, matrix)

    def by_pose(self, shapes: Sequence[np.ndarray], placement: Placement) -> np.ndarray:
        """Ours: the shape that best covers the placed reference, turned onto it. CAMA then only adjusts it."""
        on_product = placement.mask & self.foreground  # the rest would be cut off in the end
        template = on_product if on_product.any() else placement.mask
        shape, matrix = best_overlay(self._sized(shapes, template), template)
        if self.cama:
            posed = warp_image(self.draw.reference.image(), placement.matrix, self.size)
            matrix[:, 2] += self._shift(posed, template, aligned=True)
        mask = self._moved(shape, matrix)
        if placement.gap.sum() >= MIN_GAP * placement.mask.sum():
            mask |= placement.gap  # or the rest of a broken tip would be left floating
        return mask

    def _moved(self, shape: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """A shape that would miss the allowed area goes to a random point of it."""
        mask = warp_mask(shape, matrix, self.size)
        if (mask & self.allowed).any():
            return mask
        anywhere = similarity(random_point(shape, self.rng), random_point(self.allowed, self.rng))
        return warp_mask(shape, anywhere, self.size)

    def _sized(self, shapes: Sequence[np.ndarray], template: np.ndarray) -> list[np.ndarray]:
        if not self.config.masks.centred:
            return [resize_mask(shape, *self.size) for shape in shapes]
        area = template.sum() * self.rng.uniform(0.8, 1.2)
        return [sized_like(shape, template, area) for shape in shapes]

    def _shift(self, reference: np.ndarray, template: np.ndarray, aligned: bool) -> np.ndarray:
        return self.matcher.shift(reference, template, self.draw.normal.image(), self.foreground, aligned)
