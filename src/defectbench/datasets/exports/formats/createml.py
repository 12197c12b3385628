"""CreateML's JSON, which is the third of labelImg's formats: boxes by their centres, in pixels."""

from pathlib import Path
from typing import Any

from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, number
from defectbench.datasets.imaging.shapes import Shape, rectangle
from defectbench.datasets.records import Region

NAME = "CreateML"


def recognises(document: Any) -> bool:
    """Whether a JSON document is in this format."""
    first = document[0] if isinstance(document, list) and document else None
    return isinstance(first, dict) and "image" in first and "annotations" in first and "data" not in first


def read(findings: Findings, source: Path, document: Any) -> None:
    """Add a statement for each image that the file lists."""
    for entry in document:
        regions = []
        for annotation in entry["annotations"]:
            x, y, width, height = (number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height"))
            box = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            regions.append(Region(class_name(annotation["label"]), Shape(polygons=(box,))))
        if image := findings.listed_image(entry["image"], source):
            findings.statements.append(Statement(image=image, source=source, format=NAME, regions=tuple(regions)))
