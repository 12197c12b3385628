"""Matches detections with a test image's labels, by ultralytics' own rule. It runs in YOLO's process."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_iou
from ultralytics.engine.validator import BaseValidator
from ultralytics.utils.metrics import mask_iou

from defectbench.datasets.geometry import resize_mask
from defectbench.datasets.imaging.outlines import parts
from defectbench.datasets.imaging.shapes import Bitmap, painted
from defectbench.datasets.picture import Picture
from defectbench.evaluators.detector.prediction import Detections
from defectbench.evaluators.detector.scoring import Matches

_VALIDATOR: Any = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))


def labels_of(picture: Picture, min_area: int) -> list[tuple[str, Bitmap]]:
    """The user's instances if the picture has them, and else the connected parts of its mask."""
    return [*picture.labels] or [(picture.label, part) for part in parts(Bitmap.pack(picture.mask()), min_area)]


def match(found: Detections, picture: Picture, types: list[str], min_area: int) -> Matches:
    """Of one test image."""
    labels = labels_of(picture, min_area)
    classes = torch.tensor([types.index(label) for label, _ in labels], dtype=torch.long)
    corners = torch.tensor([part.box for _, part in labels]).view(-1, 4)
    overlaps = {"tp": box_iou(corners / torch.tensor(picture.size[::-1] * 2), found.boxes)}
    if found.masks is not None:
        masks = torch.zeros(len(labels), *found.masks.shape[1:])
        for index, (_, part) in enumerate(labels):
            masks[index] = torch.from_numpy(resize_mask(painted([part], picture.size), *masks.shape[1:]))
        overlaps["tp_m"] = mask_iou(masks.flatten(1), found.masks.flatten(1).float())

    def hits(iou: Tensor) -> np.ndarray:
        if not iou.numel():
            return np.zeros((len(found.classes), len(_VALIDATOR.iouv)), bool)
        return BaseValidator.match_predictions(_VALIDATOR, found.classes, classes, iou).numpy()

    return {key: hits(iou) for key, iou in overlaps.items()} | {
        "conf": found.confidences.numpy(),
        "pred_cls": found.classes.numpy(),
        "target_cls": classes.numpy(),
    }
