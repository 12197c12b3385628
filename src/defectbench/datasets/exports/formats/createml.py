"""CreateML's JSON, which is the third of labelImg's formats: boxes by their centres, in pixels."""

from pathlib import Path
from typing import Any

from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, number
from defectbench.datasets.imaging.shapes import Shape, rectangle
from defectbench.datasets.records import Region

NAME = "CreateML"
IMAGE_KEYS, LABEL_KEYS = ("image", "imagefilename", "imageFilename"), ("annotations", "annotation")
"""labelImg's, and then Apple's own."""


def recognises(document: Any) -> bool:
    """Whether a JSON document is in this format."""
    first = document[0] if isinstance(document, list) and document else None
    keys = set(first) if isinstance(first, dict) else set()
    return bool(keys & set(IMAGE_KEYS) and keys & set(LABEL_KEYS)) and not keys & {"data", "annotation_id"}


def read(findings: Findings, source: Path, document: Any) -> None:
    """Add a statement for each image that the file lists."""
    for entry in document:
        regions = []
        for annotation in _value(entry, LABEL_KEYS):
            x, y, width, height = (number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height"))
            box = rectangle(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            regions.append(Region(class_name(annotation["label"]), Shape(polygons=(box,))))
        if image := findings.listed_image(_value(entry, IMAGE_KEYS), source):
            findings.statements.append(Statement(image=image, source=source, format=NAME, regions=tuple(regions)))


def _value(entry: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return entry[next((key for key in keys if key in entry), keys[0])]
