"""Training views of reference defects, at the zoom that generation will use."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from defectbench.datasets.geometry import middle, random_point, similarity, warp_mask
from defectbench.datasets.imaging.resampling import move, to_bytes
from defectbench.methods.window import MAX_TILT, Window, WindowConfig


@dataclass(frozen=True)
class Patch:
    """A defect's window with a margin to turn it in."""

    images: tuple[np.ndarray, ...]
    mask: np.ndarray
    is_large: bool
    """Whether its canvas is larger than the training size."""
    config: WindowConfig

    @classmethod
    def cut(cls, frames: Sequence[np.ndarray], mask: np.ndarray, region: np.ndarray, config: WindowConfig) -> "Patch":
        """From aligned `frames`, about `region`, which is all or part of `mask`."""
        window = Window.around(region, config)
        wide = window if config.whole_frame else window.widened(config.size // 2)
        return cls(tuple(map(wide.image, frames)), wide.mask(mask), max(window.canvas) > config.size, config)

    def view(self, rng: np.random.Generator | None, upright: bool = False) -> tuple[list[np.ndarray], np.ndarray]:
        """The images and the mask at the training size: turned, mirrored and jittered unless `rng` is None.

        An `upright` view is only tilted a little.
        """
        size = self.config.size
        shape, centre = (size, size), middle(self.mask.shape)
        matrix, gain = similarity(centre, middle(shape)), 1.0
        if self.is_large:  # it is learnt piece by piece, at its own zoom
            point = random_point(self.mask, rng or np.random.default_rng(0))
            centre, matrix = point, similarity(point, middle(shape).round())
        if rng is not None:
            if self.config.whole_frame:
                if not upright:
                    matrix = similarity(centre, middle(shape), 90.0 * rng.integers(4), flip=rng.random() < 0.5)
            elif upright:
                # A window's side follows the mask's box, which changes as the mask turns.
                target = middle(shape) + rng.uniform(-0.015, 0.015, 2) * size
                matrix = similarity(centre, target, rng.uniform(-MAX_TILT, MAX_TILT), rng.uniform(0.95, 1.06))
            else:
                target = middle(shape) + rng.uniform(-0.08, 0.08, 2) * size
                matrix = similarity(centre, target, rng.uniform(0, 360), rng.uniform(0.9, 1.1), rng.random() < 0.5)
            gain = rng.uniform(0.94, 1.06)
        images = [to_bytes(move(image, matrix, shape) * np.float32(gain)) for image in self.images]
        return images, warp_mask(self.mask, matrix, shape, mirror=True)
