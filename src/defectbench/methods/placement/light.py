"""Matches a carried reference to the light of the normal image that it lands on.

It is a gain, not an offset, so that a dark crack stays dark by the same share.
"""

import cv2
import numpy as np

from defectbench.datasets.geometry import box_around
from defectbench.methods.placement.looks import on_grid

RING = 6
"""Pixels about the mask in which the two images are compared, at least."""
BLACK = 4.0
"""Grey levels added to both sides, so that noise in the dark makes no large gain."""
MAX_GAIN = 4.0
WORKING_SIDE = 48


def match_light(carried: np.ndarray, normal: np.ndarray, mask: np.ndarray, intact: np.ndarray) -> np.ndarray:
    """A smooth gain that makes the two meet along the seam. `intact` is where `carried` shows no defect."""
    width = max(RING, max(mask[box_around(mask)].shape) // 16)
    near = box_around(mask, 2 * width)
    distance = cv2.distanceTransform((~mask[near]).astype(np.uint8), cv2.DIST_L2, 3)
    ring = (distance > 1.5) & (distance <= 1.5 + width) & intact[near]
    if not ring.any():
        return carried
    ours, theirs = (np.log(cv2.blur(image[near], (3, 3)) + np.float32(BLACK)) for image in (carried, normal))
    usual = np.median((theirs - ours)[ring], axis=0)
    rest = theirs - ours - usual
    # Two parts never align exactly. Where an edge is on one and not on the other, the difference is not one of light.
    trust = ring * np.exp(-np.square(rest.mean(2) / 0.4) - 2 * distance / width)
    gain = np.exp(usual + _spread(rest, trust)).clip(1 / MAX_GAIN, MAX_GAIN)
    # Further away the gain is constant, since a generator's window may be larger than what was compared.
    levels = _times(np.arange(256)[:, None, None], np.exp(usual).clip(1 / MAX_GAIN, MAX_GAIN))
    lit = cv2.LUT(carried, levels)
    lit[near] = _times(carried[near], gain)
    return lit


def _times(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return ((image + np.float32(BLACK)) * gain - BLACK).clip(0, 255).round().astype(np.uint8)


def _spread(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """At each pixel, the weighted mean of the (H, W, 3) values nearby."""
    zoom = min(1.0, WORKING_SIDE / max(weight.shape))
    rows, columns = (max(2, round(side * zoom)) for side in weight.shape)
    small = on_grid(np.dstack([values * weight[..., None], weight]), (rows, columns))
    # Light changes slowly, and a short reach would copy the texture of the ring into the gain.
    near = cv2.GaussianBlur(small, (0, 0), max(24 * zoom, max(rows, columns) / 6), borderType=cv2.BORDER_CONSTANT)
    return cv2.resize(near[..., :3] / (near[..., 3:] + 1e-3), weight.shape[::-1], interpolation=cv2.INTER_LINEAR)
