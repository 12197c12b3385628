"""Procedural marks: a shape on the product, filled with noise or with normal texture from elsewhere."""

import cv2
import numpy as np

from defectbench.datasets.geometry import (
    bounds,
    dilate,
    largest_parts,
    middle,
    random_point,
    similarity,
    smooth_noise,
    square_around,
    warp_image,
)
from defectbench.datasets.imaging.foreground import foreground
from defectbench.datasets.picture import Picture, Support
from defectbench.methods.placement.place import free_area
from defectbench.methods.window import FEATHER, blend

NOISE_SIDE = 96


def markable(support: Support, normal: Picture) -> np.ndarray:
    """Where a mark may lie. It is empty only if real labels leave no room."""
    free = free_area(support, normal)
    allowed = foreground(support, normal) & free
    inner = allowed & ~dilate(~allowed, 2)  # the estimate takes in the blur about an outline
    return next((area for area in (inner, allowed) if area.any()), free)


def noise_shape(rough_area: float, allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A ragged blob or streak of half to twice `rough_area` pixels, cut to `allowed`."""
    area = np.clip(rough_area * np.exp(rng.uniform(-0.7, 0.7)), 12, 0.25 * allowed.sum() + 12)
    y, x = np.mgrid[-1 : 1 : NOISE_SIDE * 1j, -1 : 1 : NOISE_SIDE * 1j]
    ragged = smooth_noise(NOISE_SIDE, 6, rng) + 0.5 * smooth_noise(NOISE_SIDE, 16, rng)
    blob = (np.hypot(x, y) + 0.13 * ragged < 0.55).astype(np.uint8) * 255
    stretch = np.exp(rng.uniform(0, 1.1))
    centre = random_point(allowed, rng)
    rotation = similarity(np.zeros(2), np.zeros(2), rng.uniform(0, 180), np.sqrt(area / np.count_nonzero(blob)))
    linear = rotation[:, :2] @ np.diag([stretch, 1 / stretch])
    matrix = np.column_stack([linear, centre - linear @ middle(blob.shape)])
    mask = cv2.warpAffine(blob, matrix, allowed.shape[::-1]) > 127
    mask[int(centre[1]), int(centre[0])] = True
    return largest_parts(mask & allowed, 1)


def filled(
    normal: np.ndarray, mask: np.ndarray, allowed: np.ndarray, rng: np.random.Generator, displaced_share: float = 0.5
) -> np.ndarray:
    """The image with the mask filled by texture from elsewhere in `allowed`, as in NSA, or by noise, as in DRAEM."""
    near = square_around(mask, max(bounds(mask)[2:]) + 2 * FEATHER + 2)
    patch = normal[near].astype(np.float32)
    if rng.random() < displaced_share:
        motion = similarity(random_point(allowed, rng), middle(patch.shape), rng.uniform(0, 360), rng.uniform(1, 2))
        patch = warp_image(normal, motion, patch.shape[:2]).astype(np.float32)
        # On an even surface, the same texture in another place would be no defect at all.
        patch *= np.exp(rng.choice([-1, 1]) * rng.uniform(0.15, 0.5))
    else:
        noise = sum(smooth_noise(NOISE_SIDE, cells, rng) for cells in (4, 12, 36))
        texture = cv2.resize(np.asarray(noise), patch.shape[1::-1])[..., None] * rng.uniform(4, 25)
        level = (patch[mask[near]].mean() + rng.uniform(50, 205)) % 255
        is_grey = (normal[..., :1] == normal).all()
        tint = 0 if is_grey else rng.normal(0, 20, 3)
        patch += rng.uniform(0.4, 1) * (level + tint + texture - patch)
    image = normal.copy()
    image[near] = blend(normal[near], patch, mask[near])
    return image
