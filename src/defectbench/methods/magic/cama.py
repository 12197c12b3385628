"""Context-aware mask alignment: moves a generated mask to the part where the reference has its defect."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from defectbench.datasets.geometry import bounds, centroid, similarity, square_around
from defectbench.networks.vision import standardise
from defectbench.runtime.compute import autocast, image_tensor

PATCH = 14
POSE_TRUST = 0.015
"""Between aligned views, a match this share of the frame from where the pose puts it loses 0.1 of similarity."""


def keypoints(mask: np.ndarray) -> np.ndarray:
    """Upper, centre and lower point, (3, 2). An arc's centroid lies off it, so the nearest mask pixel is the centre."""
    rows, columns = np.nonzero(mask)
    x, y = centroid(mask)
    nearest = np.argmin((columns - x) ** 2 + (rows - y) ** 2)
    column, row = columns[nearest], rows[nearest]
    gaps = np.concatenate([[-1], np.flatnonzero(~mask[:, column]), [len(mask)]])
    return np.array([[column, gaps[gaps < row].max() + 1], [column, row], [column, gaps[gaps > row].min() - 1]])


def best_centre(similarities: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    """MAGIC Eq. 7, from the (3, H, W) maps of the upper, centre and lower keypoints."""
    upper, centre, lower = similarities
    ends = [tuple(int(v) for v in np.unravel_index(s.argmax(), s.shape)[::-1]) for s in (upper, lower)]
    line = cv2.line(np.zeros(centre.shape, np.uint8), ends[0], ends[1], 1, 2) > 0
    candidates = next(c for c in (line & foreground, foreground, line) if c.any())
    return np.array(np.unravel_index(np.where(candidates, centre, -np.inf).argmax(), centre.shape)[::-1], float)


class Matcher:
    """Semantic correspondence from DINOv2's patch tokens."""

    def __init__(self, network: Any, size: int) -> None:
        self.network, self.cells = network, max(2, size // PATCH)

    def shift(
        self, reference: np.ndarray, mask: np.ndarray, normal: np.ndarray, foreground: np.ndarray, aligned: bool
    ) -> np.ndarray:
        """How far the defect's part in `reference` lies from the same part in `normal`. All are of one size."""
        side = max(max(mask.shape) // 4, round(1.4 * max(bounds(mask)[2:]))) if aligned else max(mask.shape)
        area = square_around(mask, side)
        points = keypoints(mask) - [area[1].start, area[0].start]
        maps = self._similarities(reference[area], normal[area], points)
        if aligned:
            y, x = np.indices(maps.shape[1:])
            away = np.hypot(x - points[:, 0, None, None], y - points[:, 1, None, None])
            maps -= 0.1 * (away / (POSE_TRUST * max(mask.shape))) ** 2
        return best_centre(maps, foreground[area]) - points[1]

    @torch.no_grad()
    def _similarities(self, reference: np.ndarray, normal: np.ndarray, points: np.ndarray) -> np.ndarray:
        side = self.cells * PATCH
        images = F.interpolate(image_tensor([reference, normal]), (side, side), mode="bicubic", antialias=True)
        with autocast():
            tokens = self.network(standardise(images)).last_hidden_state[:, -(self.cells**2) :].float()
        source, target = F.normalize(tokens, dim=2).mT.unflatten(2, (self.cells, self.cells))
        grid = source.new_tensor((points + 0.5) / reference.shape[1::-1] * 2 - 1)[None, None]
        queries = F.grid_sample(source[None], grid, padding_mode="border", align_corners=False)[0, :, 0]
        maps = torch.einsum("ck,chw->khw", F.normalize(queries, dim=0), target)
        return F.interpolate(maps[None], normal.shape[:2], mode="bicubic")[0].cpu().numpy()


def centre_on(shape: np.ndarray, template: np.ndarray) -> np.ndarray:
    """The shift that puts one mask's centroid on the other's."""
    return similarity(centroid(shape), centroid(template))


def best_overlay(shapes: Sequence[np.ndarray], template: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shape that, turned or mirrored about the common centroid, lies most within `template`; and that map."""
    # Compared on a small canvas, since the frame may be megapixels.
    target, at, zoom = centroid(template), np.array([24.0, 24.0]), 24 / max(bounds(template)[2:])

    def small(mask: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(mask.astype(np.float32), similarity(centroid(mask), at, scale=zoom), (48, 48))

    soft = cv2.GaussianBlur(small(template), (0, 0), 1.0)
    poses = [(degrees, flip) for degrees in range(0, 360, 10) for flip in (False, True)]
    turned_back = np.stack(
        [cv2.warpAffine(soft, cv2.invertAffineTransform(similarity(at, at, d, flip=f)), (48, 48)) for d, f in poses]
    )
    within = np.array([(turned_back * small(shape)).sum((1, 2)) / shape.sum() for shape in shapes])
    best, pose = divmod(int(within.argmax()), len(poses))
    degrees, flip = poses[pose]
    return shapes[best], similarity(centroid(shapes[best]), target, degrees, flip=flip)
