"""A random affine and elastic warp of a defect."""

import cv2
import numpy as np

from defectbench.datasets.geometry import bounds, box_around, count_parts, largest_parts, whole_mask
from defectbench.methods.contract import Draw
from defectbench.methods.placement.place import Placement


def perturbed(
    draw: Draw, placement: Placement, strength: float = 1.0, interpolation: int = cv2.INTER_CUBIC
) -> tuple[np.ndarray, np.ndarray]:
    """The carried reference and its mask after `perturb`. The mask stays on the product, and in as many parts."""
    warped, mask = perturb(placement.carried, placement.mask, draw.rng("elastic"), strength, interpolation)
    mask = (mask & placement.allowed) | placement.gap  # missing material stays missing
    if not mask.any():
        return placement.carried, placement.mask
    return warped, largest_parts(mask, count_parts(placement.mask))


def perturb(
    image: np.ndarray,
    mask: np.ndarray,
    rng: np.random.Generator,
    strength: float = 1.0,
    interpolation: int = cv2.INTER_CUBIC,
) -> tuple[np.ndarray, np.ndarray]:
    """TF-IDG Eq. 21: one small warp of a frame and its mask, about the defect.

    Eq. 22 does not depend on the latent, so it bounds the warp here and is no energy.
    """
    x, y, w, h = bounds(mask)
    extent, margin = max(w, h), max(w, h) // 2 + 4
    area = box_around(mask, margin)
    rows, columns = mask[area].shape
    grid = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).astype(np.float32)
    centred = grid - [x - area[1].start + w / 2, y - area[0].start + h / 2]
    # Bounded by the defect's thickness as well as its length, so that an arc stays on its rim, and by the
    # frame, so that a large defect stays on its edge.
    reach = strength * min(0.08 * extent, 0.12 * mask.sum() / extent + 0.5, 0.015 * max(mask.shape) + 1)
    affine = centred @ rng.uniform(-1, 1, (2, 2)) * reach / extent
    elastic = cv2.resize(rng.uniform(-reach, reach, (6, 6, 2)), (columns, rows), interpolation=cv2.INTER_CUBIC)
    source = (grid + affine + elastic).astype(np.float32)
    warped_image, warped_mask = image.copy(), np.zeros_like(mask)
    warped_image[area] = cv2.remap(image[area], source, None, interpolation, borderMode=cv2.BORDER_REFLECT_101)
    cover = cv2.remap(mask[area] * np.uint8(255), source, None, cv2.INTER_LINEAR)
    warped_mask[area] = whole_mask(cover, count_parts(mask))
    return warped_image, warped_mask
