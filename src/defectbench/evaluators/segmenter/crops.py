"""The crops that the segmenter trains on."""

import cv2
import numpy as np

from defectbench.datasets.geometry import busy_points, warp_mask
from defectbench.datasets.picture import Picture
from defectbench.evaluators.contract import Task
from defectbench.evaluators.feeding import Frame
from defectbench.evaluators.views import Scale, View

ZOOMS = (0.7, 1.15)
MAX_OFFSET = 0.3
"""Of a crop's side."""
MIN_THICKNESS = 16
"""In pixels, which is one cell of the encoder's last level."""


def zoom_for_thin_defects(task: Task, scale: Scale, max_zoom: float) -> float:
    """How much to enlarge the frames, so that the usual type's usual reference is MIN_THICKNESS thick."""

    def thickness(picture: Picture) -> float:
        inside = cv2.distanceTransform(np.pad(picture.mask(), 1).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
        return 2 * float(inside.max()) * scale.factor(picture)

    usual = np.median([np.median([thickness(p) for p in task.support.of_type(label)]) for label in task.support.types])
    return min(max_zoom, max(1.0, round(4 * MIN_THICKNESS / usual) / 4))


def cut(image: np.ndarray, mask: np.ndarray, side: int, view: View) -> Frame:
    """A crop about a point of the defect, or in a normal image mostly about its detail."""
    if mask.any():
        pixels = np.flatnonzero(mask)
        point = np.array(divmod(pixels[int(view.spot * len(pixels))], mask.shape[1])[::-1], float)
    else:
        (point,) = busy_points(image, 1, np.random.default_rng(view.seed))
    matrix = view.matrix(point, MAX_OFFSET * side, mask.shape, side)
    return view.render(image, matrix, side, mirror=True), warp_mask(mask, matrix, (side, side), mirror=True)
