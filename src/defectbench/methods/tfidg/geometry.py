"""Shape priors: distance maps, soft masks and the elastic perturbation. Tensors are (B, 1, H, W)."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torchvision.transforms.functional import gaussian_blur

from defectbench.datasets.geometry import bounds


def grow(mask: Tensor, radius: int) -> Tensor:
    return F.max_pool2d(mask, 2 * radius + 1, 1, radius)


def shrink(mask: Tensor, radius: int) -> Tensor:
    return -grow(-mask, radius)


def fusion_mask(mask: Tensor) -> Tensor:
    """The soft mask of Eq. 12: closed and blurred, and never below the mask, so that a thin one survives."""
    return torch.maximum(mask, gaussian_blur(shrink(grow(mask, 1), 1), [5, 5], [1.0, 1.0]))


def distance_prior(masks: Tensor) -> Tensor:
    """Eq. 16, squashed to (-1, 1) by the largest distance inside: g of the attention bias G = g gᵀ."""
    maps = []
    for mask in masks[:, 0].cpu().numpy() > 0.5:
        inside = distance_transform_edt(mask)
        maps.append(np.tanh((inside - distance_transform_edt(~mask)) / max(1.0, inside.max())))
    return masks.new_tensor(np.stack(maps))[:, None]


def soft_distance(mask: Tensor, depth: int = 8) -> Tensor:
    """A differentiable Eq. 16: how many erosions each cell survives, inside less outside, over `depth`."""
    inside, outside, total = mask, 1 - mask, torch.zeros_like(mask)
    for _ in range(depth):
        total = total + inside - outside
        inside, outside = shrink(inside, 1), shrink(outside, 1)
    return total / depth


def soft_response(
    image: Tensor, normal: Tensor, reference: Tensor, mask: Tensor, slope: float = 10.0, threshold: float = 0.3
) -> Tensor:
    """Eqs. 18 and 19: a soft mask of where `image` departs from `normal`, on the scale of the reference's defect."""
    difference, wanted = (
        gaussian_blur((x - normal).abs().mean(1, keepdim=True), [5, 5], [1.0, 1.0]) for x in (image, reference)
    )
    peak = (wanted * mask).amax((2, 3), keepdim=True).clamp(0.1, 0.5)
    return torch.sigmoid(slope * (difference / peak - threshold))


def perturb(image: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 21: one small affine and elastic warp of a frame and its mask, about the defect.

    Eq. 22 does not depend on the latent, so it bounds the warp here and is no energy.
    """
    x, y, w, h = bounds(mask)
    extent, margin = max(w, h), max(w, h) // 2 + 4
    area = slice(max(0, y - margin), y + h + margin), slice(max(0, x - margin), x + w + margin)
    rows, columns = mask[area].shape
    grid = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1).astype(np.float32)
    centred = grid - [x - area[1].start + w / 2, y - area[0].start + h / 2]
    # Bounded by the defect's thickness as well as its length, so that an arc stays on its rim.
    reach = min(0.08 * extent, 0.12 * mask.sum() / extent + 0.5)
    affine = centred @ rng.uniform(-1, 1, (2, 2)) * reach / extent
    elastic = cv2.resize(rng.uniform(-reach, reach, (6, 6, 2)), (columns, rows), interpolation=cv2.INTER_CUBIC)
    source = (grid + affine + elastic).astype(np.float32)
    warped_image, warped_mask = image.copy(), np.zeros_like(mask)
    warped_image[area] = cv2.remap(image[area], source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT_101)
    warped_mask[area] = cv2.remap(mask[area].astype(np.float32), source, None, cv2.INTER_LINEAR) >= 0.5
    return warped_image, warped_mask
