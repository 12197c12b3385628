"""Procedural marks. They are all that `mini` knows of anything that is not a normal image."""

import cv2
import numpy as np

from defectbench.datasets.geometry import smooth_noise

KINDS = ("dark stain", "bright stain", "rough patch", "displaced patch")


def random_shape(size: int, rng: np.random.Generator) -> np.ndarray:
    """A ragged blob or a stroke near the middle of a square."""
    centre = size * rng.uniform(0.35, 0.65, 2)
    canvas = np.zeros((size, size), np.uint8)
    if rng.random() < 0.3:
        points = centre + np.cumsum(rng.normal(0, size / 8, (4, 2)), 0)
        cv2.polylines(canvas, [np.vstack([centre, points]).astype(np.int32)], False, 1, int(rng.integers(2, 8)))
    else:
        angles = np.linspace(0, 2 * np.pi, 10, endpoint=False) + rng.uniform(0, 1)
        radii = size * rng.uniform(0.08, 0.4) * rng.uniform(0.6, 1.1, (10, 1))
        points = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.5, 1, 2)
        cv2.fillPoly(canvas, [points.astype(np.int32)], 1)
    return canvas > 0


def add_blemish(image: np.ndarray, mask: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """A square image with a mark of one of KINDS under the mask."""
    size = len(image)
    pixels = image.astype(np.float32)
    texture = sum(smooth_noise(size, int(cells), rng) * rng.uniform(0.2, 1) for cells in (5, 12, 28))
    tint = rng.normal(0, 14, 3) * (rng.random() < 0.5)
    displaced = np.rot90(np.roll(pixels, rng.integers(-size // 3, size // 3, 2).tolist(), (0, 1)), int(rng.integers(4)))
    if kind == "displaced patch":
        mark = displaced
    elif kind == "rough patch":
        mark = displaced * 0.5 + rng.uniform(10, 110) + tint + np.asarray(texture)[..., None] * rng.uniform(15, 55)
    else:
        level = rng.uniform(0, 70) if kind == "dark stain" else rng.uniform(140, 255)
        opacity = rng.uniform(0.4, 1)
        structure = (displaced - displaced.mean()) * rng.uniform(-1, 1)
        stain = level + tint + structure + np.asarray(texture)[..., None] * rng.uniform(3, 20)
        mark = (1 - opacity) * pixels + opacity * stain
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), rng.uniform(0.5, 1.2))[..., None]
    return np.clip(pixels + alpha * (mark - pixels), 0, 255).round().astype(np.uint8)
