"""The separate defects of a reference. A sample follows one of them."""

from dataclasses import dataclass

import cv2
import numpy as np
from cachetools import LRUCache, cached

from defectbench.datasets.geometry import count_parts
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.picture import DrawnDefect, Picture
from defectbench.methods.contract import Draw

MIN_AREA = 16
"""Pixels. A smaller speck far from a large defect is a slip of the labelling tool."""
MIN_GAP = 33
"""Pixels. Parts of a mask file are separate defects if they lie further apart than this, and than twice the longest."""


@dataclass(frozen=True)
class Defect:
    reference: Picture
    drawn: DrawnDefect
    is_one_instance: bool
    """False for neighbouring parts of a mask file, which move together and keep a label each."""

    def outline(self) -> np.ndarray:
        """(H, W) bool in the reference."""
        return Shape(bitmaps=(self.drawn.outline,)).draw(self.reference.size)

    def labelled(self) -> np.ndarray:
        """(H, W) bool: the user's box if there is one, and else the outline."""
        boxes = (self.drawn.box,) if self.drawn.box else ()
        return Shape(polygons=boxes, bitmaps=(self.drawn.outline,)).draw(self.reference.size)


def all_labelled(picture: Picture) -> np.ndarray:
    """(H, W) bool: every label in the image, of any type."""
    return Shape(bitmaps=(picture.labelled,)).draw(picture.size) if picture.labelled else picture.mask()


@cached(LRUCache(4096))
def defects_of(reference: Picture) -> list[Defect]:
    """The instances that the user drew. A mask file knows none, so there the parts that lie close form one defect."""
    if reference.drawn:
        return [Defect(reference, drawn, is_one_instance=True) for drawn in reference.drawn]
    mask = reference.mask()
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2]
    reach = max(MIN_GAP, 2 * int(stats[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max()))
    count, groups = cv2.connectedComponents(cv2.dilate(mask.astype(np.uint8), np.ones((reach, reach), np.uint8)))
    min_area, defects = min(MIN_AREA, 0.01 * mask.sum(), mask.sum() / count), []
    for group in range(1, count):
        if (outline := mask & (groups == group)).sum() >= min_area:
            defects.append(
                Defect(reference, DrawnDefect(Bitmap.pack(outline)), is_one_instance=count_parts(outline) == 1)
            )
    return defects


def defect_of(draw: Draw) -> Defect:
    """The defect of the draw's reference that the sample follows."""
    defects = defects_of(draw.reference)
    # In a mask file, a speck beside a defect is no second example of the type.
    weights = np.array([1 if draw.reference.drawn else each.drawn.outline.area for each in defects])
    return defects[draw.rng("region").choice(len(defects), p=weights / weights.sum())]
