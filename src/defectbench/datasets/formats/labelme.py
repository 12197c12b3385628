"""LabelMe: a JSON file for each image."""

import base64
import io
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from defectbench.datasets.folders import files, fold, subset_of
from defectbench.datasets.masks import Shapes, rectangle
from defectbench.datasets.records import UNTYPED, Category, Region, Sample

STROKE = 5.0
"""Half the width of a line and the radius of a point, as LabelMe itself draws them."""


@dataclass(frozen=True)
class _Drawing:
    shapes: Shapes
    bitmaps: tuple[tuple[int, int, str], ...]
    """Left, top and a base64 PNG."""

    def draw(self, size: tuple[int, int]) -> np.ndarray:
        canvas = Image.fromarray(self.shapes.draw(size))
        for left, top, data in self.bitmaps:
            patch = Image.fromarray(np.asarray(Image.open(io.BytesIO(base64.b64decode(data))).convert("L")) > 0)
            canvas.paste(patch, (left, top), patch)
        return np.asarray(canvas.convert("L")) > 0


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and "shapes" in document


def load(root: Path, documents: dict[Path, Any]) -> Category:
    category, by_stem = Category(root.name, root, []), defaultdict(list)
    for path in files(root):
        by_stem[fold(path.stem)].append(path)
    for source, document in documents.items():
        stated = PurePosixPath(str(document.get("imagePath") or "").replace("\\", "/"))
        found = by_stem.get(fold(source.stem)) or by_stem.get(fold(stated.stem), [])
        found = (
            [p for p in found if p == (source.parent / stated).resolve()]
            or [p for p in found if p.parent == source.parent]
            or found
        )
        if len(found) != 1 and not document.get("imageData"):
            cause = "matches several files" if found else "was not found"
            category.problems.append(
                f"{source.relative_to(root)}: its image {stated.name} {cause}, and none is embedded"
            )
            continue
        try:
            regions = _regions(document)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            category.problems.append(
                f"{source.relative_to(root)}: a shape is not valid ({type(error).__name__}: {error})"
            )
            continue
        path = found[0] if len(found) == 1 else source
        category.samples.append(Sample(path, regions, subset_of(path, root), embedded=path == source))
    return category


def _regions(document: Any) -> tuple[Region, ...]:
    stated = document.get("imageHeight"), document.get("imageWidth")
    size = (int(stated[0]), int(stated[1])) if all(stated) else None
    regions = []
    for shape in document["shapes"] or []:
        points, kind = np.array(shape["points"], float), shape.get("shape_type") or "polygon"
        bitmaps = ((int(points[0, 0]), int(points[0, 1]), shape["mask"]),) if kind == "mask" else ()
        regions.append(
            Region(str(shape["label"] or UNTYPED), _Drawing(Shapes(_outlines(kind, points), size=size), bitmaps))
        )
    return tuple(regions)


def _outlines(kind: str, points: np.ndarray) -> tuple[tuple[float, ...], ...]:
    if kind == "mask":
        return ()
    if kind == "rectangle":
        return (rectangle(*points.min(0), *points.max(0)),)
    if kind in ("circle", "point"):
        radius = np.linalg.norm(points[1] - points[0]) if kind == "circle" else STROKE
        angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
        return (tuple((points[0] + radius * np.column_stack([np.cos(angles), np.sin(angles)])).ravel()),)
    if kind in ("line", "linestrip"):
        sides = [(a, b, STROKE * (b - a)[::-1] * [1, -1] / (np.linalg.norm(b - a) + 1e-9)) for a, b in pairwise(points)]
        return tuple((*(a + n), *(b + n), *(b - n), *(a - n)) for a, b, n in sides)
    if kind not in ("polygon", "oriented_rectangle") or len(points) < 3:
        raise ValueError(f"a '{kind}' of {len(points)} points has no area")
    return (tuple(points.ravel()),)
