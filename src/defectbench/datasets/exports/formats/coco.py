"""COCO: polygons, run-length masks and boxes, in one file or one for each split."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, erased, number, stated_size
from defectbench.datasets.imaging.shapes import Shape, polygon, rectangle
from defectbench.datasets.records import Classes, Region

NAME = "COCO"


def recognises(document: Any) -> bool:
    """Whether a JSON document is in this format."""
    return isinstance(document, dict) and "images" in document and "annotations" in document


def read(findings: Findings, source: Path, document: Any) -> None:
    """Add a statement for each image that the file lists."""
    names = {str(entry["id"]): class_name(entry["name"]) for entry in document["categories"]}
    numbered = all(key.isdecimal() for key in names)
    if numbered:
        findings.class_lists.append(Classes({int(key): name for key, name in names.items()}, numbered=True))
    else:
        findings.add_names(names.values())
    annotations = defaultdict(list)
    for annotation in document["annotations"] or []:
        annotations[str(annotation["image_id"])].append(annotation)
    if len({str(entry["id"]) for entry in document["images"]}) < len(document["images"]):
        raise ValueError("several images have the same id, so it is not clear whose the annotations are")
    if any(annotation.get("keypoints") for own in annotations.values() for annotation in own):
        findings.notes.append(f"The keypoints in {findings.files.name(source)} are not read, and will not be written.")
    subset = words.subset_mentioned(source.stem)
    for entry in document["images"]:
        size, regions, flags = stated_size(entry.get("height"), entry.get("width")), list[Region](), []
        for annotation in annotations.pop(str(entry["id"]), []):
            if (key := str(annotation["category_id"])) not in names:
                raise ValueError(f"category {key} is not among the categories")
            if words.is_background(names[key]) and annotation.get("segmentation"):  # a hole, as CVAT exports one
                hole = _shape(annotation, size)
                regions = [replace(r, source=erased(r.source, hole)) for r in regions if isinstance(r.source, Shape)]
            elif annotation.get("segmentation") or annotation.get("bbox"):
                regions.append(Region(names[key], _shape(annotation, size), int(key) if numbered else None))
            else:
                flags.append(names[key])
        if image := findings.listed_image(entry["file_name"], source):
            said = Statement(
                image=image, source=source, format=NAME, regions=tuple(regions), flags=tuple(flags), subset=subset
            )
            findings.statements.append(said)
    if annotations:
        raise ValueError(f"annotations refer to image ids that it does not list: {sorted(annotations)[:10]}")


def _shape(annotation: dict[str, Any], size: tuple[int, int] | None) -> Shape:
    segmentation, crowd, box = annotation.get("segmentation") or [], bool(annotation.get("iscrowd")), None
    if annotation.get("bbox"):
        x, y, width, height = map(number, annotation["bbox"])
        box = x, y, x + width, y + height
    stated_box = box if box and box[2] > box[0] and box[3] > box[1] else None
    if isinstance(segmentation, dict):
        return Shape(runs=_checked_runs(segmentation), size=size, stated_box=stated_box, crowd=crowd)
    if segmentation and not isinstance(segmentation[0], list):  # one outline, without the list about it
        segmentation = [segmentation]
    outlines = tuple(polygon([number(value) for value in outline]) for outline in segmentation if len(outline) >= 6)
    if outlines:
        return Shape(polygons=outlines, size=size, stated_box=stated_box, crowd=crowd)
    if box is None:
        raise ValueError("an annotation has neither an outline nor a box")
    # CVAT gives a rotated box as it was before the rotation.
    rotation = number((annotation.get("attributes") or {}).get("rotation") or 0)
    return Shape(polygons=(rectangle(*box, rotation),), size=size, crowd=crowd)


def _checked_runs(runs: dict[str, Any]) -> dict[str, Any]:
    (height, width), counts = runs["size"], runs["counts"]
    if isinstance(counts, list) and (min(map(number, counts)) < 0 or sum(counts) != height * width):
        raise ValueError("the runs of a mask do not add up to its size")
    return {"size": [height, width], "counts": counts}
