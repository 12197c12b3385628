"""An image's labels as the instances that trainers read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from defectbench.datasets.geometry import bounds
from defectbench.datasets.imaging import outlines
from defectbench.datasets.imaging.shapes import Shape
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Region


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
    for region in item.photo.regions + item.photo.good_regions:
        mask = item.draw(region)
        if not isinstance(region.source, Shape):
            found += mask_instances(mask, region.label, region.class_id)
        elif mask.any() or region.source.is_polygons_only:
            found.append(_drawn_instance(item, region, region.source, mask))
    return found


def mask_instances(mask: np.ndarray, label: str, class_id: int | None = None) -> list[Instance]:
    """One for each connected part."""
    found = []
    for (x, y, width, height), part in outlines.instances(mask):
        outline, box = outlines.polygon((x, y, width, height), part), (x, y, x + width, y + height)
        area = int(part.sum())
        found.append(Instance(label=label, box=box, polygons=[outline], outline=outline, area=area, class_id=class_id))
    return found


def as_one_instance(parts: list[Instance], box: tuple[float, ...]) -> Instance:
    """The connected parts of one defect's mask, under one label."""
    polygons = [part.outline for part in parts]
    outline = outlines.joined(polygons)
    return Instance(label=parts[0].label, box=box, polygons=polygons, outline=outline, area=sum(p.area for p in parts))


def _drawn_instance(item: CheckedPhoto, region: Region, shape: Shape, mask: np.ndarray) -> Instance:
    from pycocotools import mask as coco

    polygons = [item.upright(region, points) for points in shape.points(item.size)]
    is_one_polygon = shape.is_polygons_only and len(polygons) == 1
    # Parts may overlap, so a single outline of them is traced from the mask.
    traced = polygons if is_one_polygon or not mask.any() else [i.outline for i in mask_instances(mask, region.label)]
    if shape.stated_box:
        extent = item.upright(region, np.reshape(shape.stated_box, (2, 2)))
    elif shape.is_polygons_only:
        extent = np.vstack(polygons)
    else:
        x, y, width, height = bounds(mask)
        extent = np.array([[x, y], [x + width, y + height]])
    runs = None
    if shape.runs:
        runs = {"size": list(mask.shape), "counts": coco.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}
    return Instance(
        label=region.label,
        box=(*extent.min(0).tolist(), *extent.max(0).tolist()),
        polygons=polygons if shape.is_polygons_only else traced,
        outline=traced[0] if len(traced) == 1 else outlines.joined(traced),
        area=int(mask.sum()),
        class_id=region.class_id,
        crowd=shape.crowd,
        runs=runs,
    )
