"""One label for a defect that several files mark."""

from dataclasses import replace

import numpy as np

from defectbench.datasets.exports.formats import coco, createml, cvat, label_studio, labelme, mask_files, voc, yolo
from defectbench.datasets.exports.formats.findings import Statement
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.images import upright_size
from defectbench.datasets.imaging.outlines import parts
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.inspection import UNREADABLE
from defectbench.datasets.records import Region

PRECEDENCE = [reader.NAME for reader in (coco, cvat, label_studio, labelme, yolo, voc, createml, mask_files)]
"""Of two formats that mark the same defect, the earlier gives its label."""
SAME_BOX, SAME_DEFECT = 0.9, 0.5
"""The IoU of two boxes that are copies of one, and of two that were drawn round one defect."""
INSIDE = 0.8
"""The share of a mask's part that lies in the box of its defect."""

Label = tuple[Statement, Region, tuple[int, int, int, int]]


def merged(statements: list[Statement]) -> tuple[tuple[Region, ...], tuple[Region, ...]]:
    """An image's instances, each once, and the regions that repeat one of them."""
    marking = sorted((said for said in statements if said.regions), key=lambda said: PRECEDENCE.index(said.format))
    if len(marking) < 2:
        return marking[0].regions if marking else (), ()
    try:
        size = upright_size(marking[0].image, any(said.embedded for said in statements))
        labels = [[label for region in said.regions for label in _instances(said, region, size)] for said in marking]
    except UNREADABLE:  # reading the image and its labels will name the fault
        return tuple(region for said in marking for region in said.regions), ()
    kept: list[Label] = []
    repeats = []
    for own in labels:
        earlier, boxes = list(kept), np.reshape([box for _, _, box in kept], (-1, 4))
        for label in own:
            sides = np.minimum(boxes[:, 2:], label[2][2:]) - np.maximum(boxes[:, :2], label[2][:2])
            shared = sides.clip(0).prod(1)
            if any(_repeats(label, earlier[index], shared[index]) for index in np.flatnonzero(shared)):
                repeats.append(label[1])
            else:
                kept.append(label)
    return tuple(region for _, region, _ in kept), tuple(repeats)


def _instances(said: Statement, region: Region, size: tuple[int, int]) -> list[Label]:
    """A mask file's parts are taken one by one, since another file may mark only some of them."""
    assert region.source is not None
    if isinstance(region.source, Shape):
        return [(said, region, region.source.bitmap(size).box)]
    mask = region.source.draw(size)
    shapes = [Shape(bitmaps=(part,), size=mask.shape) for part in parts(Bitmap.pack(mask))]
    return [(said, replace(region, source=shape), shape.bitmaps[0].box) for shape in shapes]


def _repeats(label: Label, earlier: Label, shared: int) -> bool:
    """`shared` is the area that their boxes have in common."""
    (said, region, _), (other, other_region, _) = label, earlier
    area, other_area = ((right - left) * (bottom - top) for _, _, (left, top, right, bottom) in (label, earlier))
    iou, is_same_class = shared / (area + other_area - shared), fold(region.label) == fold(other_region.label)
    if said.format == other.format:
        return iou >= SAME_BOX and (is_same_class or said.names_classes != other.names_classes)
    if not is_same_class and said.names_classes and other.names_classes:
        return iou >= SAME_BOX
    return iou >= SAME_DEFECT or (said.format == mask_files.NAME and shared >= INSIDE * area)
