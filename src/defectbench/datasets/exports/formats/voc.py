"""Pascal VOC: an XML file for each image, as labelImg, roLabelImg, CVAT and Roboflow write it."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, number, stated_size
from defectbench.datasets.exports.tables import read_text
from defectbench.datasets.imaging.shapes import Shape, polygon, rectangle
from defectbench.datasets.records import Region

NAME = "Pascal VOC"


def recognises(document: object) -> bool:
    """Whether an XML document is in this format. The LabelMe web tool's has the same root, with other shapes."""
    if not isinstance(document, Element) or document.tag != "annotation":
        return False
    return document.find("imagesize") is None and document.find("object/polygon/pt") is None


def read(findings: Findings, source: Path, document: Element) -> None:
    """Add the statement of one file."""
    size = stated_size(document.findtext("size/height", "").strip(), document.findtext("size/width", "").strip())
    regions = tuple(
        Region(class_name(item.findtext("name")), _shape(item, size)) for item in document.findall("object")
    )
    stated = document.findtext("filename", "").strip()
    if image := findings.one_image(findings.candidates(source, stated), stated or source.stem, source):
        findings.statements.append(Statement(image=image, source=source, format=NAME, regions=regions))


def read_class_flags(findings: Findings, source: Path) -> None:
    """From a list like `ImageSets/Main/scratch_train.txt`, in which 1 after a name says that it shows a scratch."""
    label = source.stem.rpartition("_")[0]
    for name, flag in re.findall(r"(?m)^\s*(.+?)[\s,;]+(-?[01])\s*$", read_text(source)):
        for image in findings.files.find(name, source) if flag != "-1" and not words.is_background(label) else []:
            findings.statements.append(Statement(image=image, source=source, format=NAME, flags=(label,)))


def _shape(item: Element, size: tuple[int, int] | None) -> Shape:
    if (outline := item.find("polygon")) is not None and len(outline):  # Roboflow's x1, y1, x2, ...
        names = [f"{axis}{index + 1}" for index in range(len(outline) // 2) for axis in "xy"]
        return Shape(polygons=(polygon(_numbers(outline, *names)),), size=size)
    if (box := item.find("robndbox")) is not None:
        x, y, width, height, radians = _numbers(box, "cx", "cy", "w", "h", "angle")
        corners = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2, math.degrees(radians))
        return Shape(polygons=(corners,), size=size)
    if (box := item.find("bndbox")) is None:
        raise KeyError("bndbox")
    attributes = {each.findtext("name"): each.findtext("value") for each in item.findall("attributes/attribute")}
    left, top, right, bottom = _numbers(box, "xmin", "ymin", "xmax", "ymax")
    return Shape(polygons=(rectangle(left, top, right, bottom, number(attributes.get("rotation") or 0)),), size=size)


def _numbers(parent: Element, *names: str) -> list[float]:
    texts = {child.tag: child.text or "" for child in parent}
    return [number(texts[name]) for name in names]
