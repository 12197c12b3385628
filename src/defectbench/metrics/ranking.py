"""How well scores separate defects from good pixels or images."""

from typing import Any

import numpy as np

from defectbench.metrics.curves import Curve, curve, pixel_curve
from defectbench.metrics.inputs import as_labels, as_numbers, as_planes

PIXEL_METRICS = {
    "pixel_auroc": Curve.auroc,
    "pixel_ap": Curve.average_precision,
    "pixel_f1max": Curve.f1_max,
    "pixel_iou": Curve.iou_max,
    "pixel_pro": Curve.pro,
}
IMAGE_METRICS = {"image_auroc": Curve.auroc, "image_ap": Curve.average_precision, "image_f1max": Curve.f1_max}


def pixel_scores(maps: Any, masks: Any) -> dict[str, float]:
    """Exact pixel AUROC, AP, F1-max, IoU and PRO in percent, pooled over all images.

    `maps` holds scores on any scale, where higher means more defective. `masks` is not 0 on defects. Each is
    (N, H, W), (N, 1, H, W), or a list of images of any sizes.

    >>> pixel_scores(np.array([[[0.9, 0.1], [0.2, 0.3]]]), np.array([[[1, 0], [0, 0]]]))["pixel_ap"]
    100.0
    """
    maps = [as_numbers(plane, "maps") for plane in as_planes(maps, "maps")]
    masks = [as_labels(plane, "masks") for plane in as_planes(masks, "masks")]
    if len(maps) != len(masks):
        raise ValueError(f"There are {len(maps)} maps and {len(masks)} masks.")
    for index, (scores, mask) in enumerate(zip(maps, masks, strict=True)):
        if scores.shape != mask.shape:
            raise ValueError(f"Map {index} is {scores.shape} and its mask is {mask.shape}.")
    if not any(mask.any() for mask in masks) or all(mask.all() for mask in masks):
        raise ValueError("The masks must hold both defect pixels and good pixels.")
    pooled = pixel_curve(maps, masks)
    return {name: 100 * float(metric(pooled)) for name, metric in PIXEL_METRICS.items()}


def image_scores(scores: Any, labels: Any) -> dict[str, float]:
    """Exact image AUROC, AP and F1-max in percent, from (N,) scores and (N,) labels that are not 0 for a defect.

    >>> image_scores([0.9, 0.4, 0.6, 0.1], [1, 1, 0, 0])["image_auroc"]
    75.0
    """
    scores, defective = as_numbers(scores, "scores").squeeze(), as_labels(labels, "labels").squeeze()
    if scores.ndim > 1 or scores.shape != defective.shape:
        raise ValueError(f"Give one score and one label for each image, not {scores.shape} and {defective.shape}.")
    if np.all(defective) or not np.any(defective):
        raise ValueError("The labels must hold both defective and good images.")
    ranked = curve(scores[defective], scores[~defective])
    return {name: 100 * float(metric(ranked)) for name, metric in IMAGE_METRICS.items()}
