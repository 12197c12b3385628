"""An image's labels as the instances that trainers read."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from defectbench.datasets.imaging import outlines
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Region

MIN_SIDE = 8
"""Of a box, in pixels. It is the spacing of YOLO's finest anchors."""


@dataclass(frozen=True, kw_only=True)
class Instance:
    """In pixels of the upright image."""

    label: str
    box: tuple[float, ...]
    """Left, top, right and bottom."""
    polygons: list[np.ndarray]
    """(n, 2) each."""
    outline: np.ndarray
    """All its parts as one polygon, for formats that hold only one."""
    area: int
    class_id: int | None = None
    crowd: bool = False
    runs: dict[str, Any] | None = None
    """Its COCO run-length encoding, if it came as one."""


def real_instances(item: CheckedPhoto) -> list[Instance]:
    """As the user drew them. A mask file knows no instances, so each of its connected parts is one."""
    found = []
    for region in item.photo.regions + item.photo.other_regions:
        bitmap = item.bitmap(region)
        if not isinstance(region.source, Shape):
            found += mask_instances(bitmap, region.label, region.class_id)
        elif bitmap.bits or region.source.is_polygons_only:
            found.append(_drawn_instance(item, region, region.source, bitmap))
    return found


def defect_bitmaps(item: CheckedPhoto) -> list[tuple[str, Bitmap]]:
    """The pixels of each of its defective instances, with the class."""
    found = []
    for region in item.photo.regions:
        bitmap = item.bitmap(region)
        parts = [bitmap] if isinstance(region.source, Shape) else outlines.parts(bitmap, min_area=4)
        found += [(region.label, part) for part in parts if part.bits]
    return found


def surviving_size(items: list[CheckedPhoto], share: float = 1.0) -> int:
    """The longer side of a frame at which that share of the defects keep MIN_SIDE pixels, or all that they have."""
    sizes = []
    for item in items:
        with item.unchanged():
            sizes += [max(item.size) * min(1, MIN_SIDE / min(part.size)) for _, part in defect_bitmaps(item)]
    return 32 * math.ceil(np.quantile(sizes, share) / 32)


def mask_instances(mask: Bitmap, label: str, class_id: int | None = None) -> list[Instance]:
    """One for each connected part."""
    found = []
    for part in outlines.parts(mask):
        outline = outlines.polygon((part.left, part.top, *part.size[::-1]), part.pixels())
        found.append(
            Instance(label=label, box=part.box, polygons=[outline], outline=outline, area=part.area, class_id=class_id)
        )
    return found


def as_one_instance(parts: list[Instance], box: tuple[float, ...]) -> Instance:
    """The connected parts of one defect's mask, under one label."""
    polygons = [part.outline for part in parts]
    outline = outlines.joined(polygons)
    return Instance(label=parts[0].label, box=box, polygons=polygons, outline=outline, area=sum(p.area for p in parts))


def _drawn_instance(item: CheckedPhoto, region: Region, shape: Shape, mask: Bitmap) -> Instance:
    from pycocotools import mask as coco

    polygons = [item.upright(region, points) for points in shape.points(item.size)]
    is_one_polygon = shape.is_polygons_only and len(polygons) == 1
    # Parts may overlap, so a single outline of them is traced from the mask.
    traced = polygons if is_one_polygon or not mask.bits else [i.outline for i in mask_instances(mask, region.label)]
    if shape.stated_box:
        extent = item.upright(region, np.reshape(shape.stated_box, (2, 2)))
    elif shape.is_polygons_only:
        extent = np.vstack(polygons)
    else:
        extent = np.reshape(mask.box, (2, 2))
    runs = None
    if shape.runs:
        mask.paint(frame := np.zeros(item.size, bool, order="F"))
        runs = {"size": list(item.size), "counts": coco.encode(frame.view(np.uint8))["counts"].decode()}
    return Instance(
        label=region.label,
        box=(*extent.min(0).tolist(), *extent.max(0).tolist()),
        polygons=polygons if shape.is_polygons_only else traced,
        outline=traced[0] if len(traced) == 1 else outlines.joined(traced),
        area=mask.area,
        class_id=region.class_id,
        crowd=shape.crowd,
        runs=runs,
    )
