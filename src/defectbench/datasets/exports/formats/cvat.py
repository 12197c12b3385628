"""CVAT for images 1.1: one XML file for a task, a job or a project."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, grouped, number, stated_size
from defectbench.datasets.imaging import shapes
from defectbench.datasets.imaging.shapes import Bitmap, Shape

NAME = "CVAT XML"


def recognises(document: object) -> bool:
    """Whether an XML document is in this format. One with tracks is CVAT for video."""
    return isinstance(document, Element) and document.tag == "annotations" and document.find("track") is None


def read(findings: Findings, source: Path, document: Element) -> None:
    """Add a statement for each image that the file lists."""
    findings.add_names(class_name(name.text) for name in document.findall("meta/*/labels/label/name"))
    common_subset = document.findtext("meta/*/subset", "")
    for entry in document.findall("image"):
        size, subset = stated_size(entry.get("height"), entry.get("width")), entry.get("subset", common_subset)
        drawn = [child for child in entry if child.tag != "tag" and child.get("outside") != "1"]
        drawn.sort(key=lambda child: number(child.get("z_order", 0)))
        regions = grouped((class_name(child.get("label")), _group(child), _shape(child, size)) for child in drawn)
        if image := findings.listed_image(entry.attrib["name"], source, subset):
            said = Statement(
                image=image,
                source=source,
                format=NAME,
                regions=regions,
                flags=tuple(class_name(tag.get("label")) for tag in entry.findall("tag")),
                subset=words.subset_mentioned(subset),
            )
            findings.statements.append(said)


def _group(element: Element) -> str | None:
    """Grouped boxes stay apart, as in CVAT's own YOLO and VOC exports."""
    group = element.get("group_id", "0")
    return None if group == "0" or element.tag == "box" else group


def _shape(element: Element, size: tuple[int, int] | None) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [number(element.attrib[name]) for name in names]

    rotation = number(element.get("rotation", 0))
    if element.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return Shape(polygons=(shapes.rectangle(left, top, right, bottom, rotation),), size=size)
    if element.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return Shape(polygons=(shapes.ellipse(x, y, radius_x, radius_y, rotation),), size=size)
    if element.tag == "mask":
        x, y, width, height = map(int, numbers("left", "top", "width", "height"))
        return Shape(bitmaps=(Bitmap.pack(_unrolled(_values(element, "rle"), height, width), x, y),), size=size)
    if element.tag == "polygon":
        return Shape(polygons=(shapes.polygon(_values(element, "points")),), size=size)
    if element.tag == "polyline":
        return Shape(polygons=shapes.stroke(_values(element, "points")), size=size)
    if element.tag == "points":
        return Shape(polygons=shapes.dots(_values(element, "points")), size=size)
    raise ValueError(f"shapes of the type '{element.tag}' are not read")


def _values(element: Element, name: str) -> list[float]:
    return [number(text) for text in re.split(r"[,;\s]+", element.attrib[name]) if text]


def _unrolled(runs: list[float], height: int, width: int) -> np.ndarray:
    """Runs of background and object in turn, row by row."""
    shapes.require_drawable(height, width)
    if sum(runs) != height * width or min(runs) < 0:
        raise ValueError("the runs of a mask do not add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, np.array(runs, int)).reshape(height, width)
