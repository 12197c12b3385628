"""LabelMe: a JSON file for each image."""

import base64
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.files import looks_like_mask, stated_path
from defectbench.datasets.exports.formats.findings import Findings, Statement, class_name, grouped, number, stated_size
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging import shapes
from defectbench.datasets.imaging.shapes import Bitmap, Shape

NAME = "LabelMe"


def recognises(document: Any) -> bool:
    """Whether a JSON document is in this format."""
    return isinstance(document, dict) and "shapes" in document


def read(findings: Findings, source: Path, document: Any) -> None:
    """Add the statement of one file. If its image is gone, the copy inside the file is used."""
    stated = str(document.get("imagePath") or "")
    found = findings.candidates(source, stated)
    if document.get("imageData"):  # a mask of its name must not pass for its image
        named = source.parent / stated_path(stated).name
        found = [path for path in found if fold(str(path)) == fold(str(named)) or not looks_like_mask(path)]
    embedded = len(found) != 1 and bool(document.get("imageData"))
    image = source if embedded else findings.one_image(found, stated or source.stem, source)
    size = stated_size(document.get("imageHeight"), document.get("imageWidth"))
    drawn = [(class_name(each["label"]), each.get("group_id"), _shape(each, size)) for each in document["shapes"] or []]
    flags = document.get("flags") or {}
    unticked = [name for name, is_set in flags.items() if not is_set and words.says_good(name)]
    said = Statement(
        image=image or source,
        source=source,
        format=NAME,
        regions=grouped(drawn),
        flags=tuple(name for name, is_set in flags.items() if is_set),
        doubt=f"the flag '{unticked[0]}' is not set" if unticked else "",
        embedded=embedded,
    )
    if image:
        findings.statements.append(said)


def _shape(entry: dict[str, Any], size: tuple[int, int] | None) -> Shape:
    kind = str(entry.get("shape_type") or "polygon").lower()
    points = [number(value) for point in entry["points"] for value in point]
    xs, ys = points[::2], points[1::2]
    if kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(entry["mask"]))) as patch:
            return Shape(bitmaps=(Bitmap.pack(np.asarray(patch.convert("L")) > 0, int(xs[0]), int(ys[0])),), size=size)
    polygons: tuple[shapes.Polygon, ...]
    if kind == "rectangle":
        polygons = (shapes.rectangle(min(xs), min(ys), max(xs), max(ys)),)
    elif kind == "circle":
        radius = math.dist(points[:2], points[2:4])
        polygons = (shapes.ellipse(xs[0], ys[0], radius, radius),)
    elif kind in ("point", "points"):
        polygons = shapes.dots(points)
    elif kind in ("line", "linestrip"):
        polygons = shapes.stroke(points)
    elif kind in ("polygon", "oriented_rectangle", "rotation"):  # the last is X-AnyLabeling's rotated box
        polygons = (shapes.polygon(points),)
    else:
        raise ValueError(f"shapes of the type '{kind}' are not read")
    return Shape(polygons=polygons, size=size)
