"""The one crop sampler and augmentation that every arm of the segmenter trains with."""

import cv2
import numpy as np
from cachetools import LRUCache, cached

from defectbench.datasets.geometry import (
    busy_points,
    middle,
    random_point,
    resize_image,
    resize_mask,
    similarity,
    warp_image,
    warp_mask,
)
from defectbench.datasets.picture import GOOD, Picture


@cached(
    LRUCache(128 * 2**20, getsizeof=lambda pair: pair[0].nbytes + pair[1].nbytes),
    key=lambda picture, size: (picture.digest, size),
)
def frame(picture: Picture, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The image and mask as a judge sees them, in training and in testing alike. Size 0 is their own."""
    shape = (size, size) if size else picture.size
    return resize_image(picture.image(), *shape), resize_mask(picture.mask(), *shape)


@cached(LRUCache(4096), key=lambda picture, size: (picture.digest, size))
def _places(picture: Picture, size: int) -> np.ndarray:
    """Where crops may be centred: on a defect, or in a normal image mostly on its detail."""
    image, mask = frame(picture, size)
    rng = np.random.default_rng(0)
    if picture.label == GOOD:
        return busy_points(image, 256, rng)
    return np.array([random_point(mask, rng) for _ in range(16 if mask.size > 2**18 else 128)])


def crop(
    picture: Picture, size: int, side: int, augment: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    image, mask = frame(picture, size)
    centre, shape = rng.choice(_places(picture, size)), (side, side)
    target = middle(shape) + rng.uniform(-0.45, 0.45, 2) * side
    if not augment:
        matrix = similarity(centre, target).round()
        return warp_image(image, matrix, shape), warp_mask(mask, matrix, shape, mirror=True)
    matrix = similarity(centre, target, rng.uniform(0, 360), np.exp(rng.uniform(-0.15, 0.15)), rng.random() < 0.5)
    pixels = warp_image(image, matrix, shape) * rng.uniform(0.88, 1.12) + rng.uniform(-10, 10)
    if rng.random() < 0.5:  # generators blur a little, which must not be what marks a defect
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 1.2))
    pixels += rng.standard_normal((side, side, 1), dtype=np.float32) * rng.uniform(0, 2)
    return np.clip(pixels, 0, 255).round().astype(np.uint8), warp_mask(mask, matrix, shape, mirror=True)
