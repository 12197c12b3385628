"""COCO: polygons, run-length masks and boxes, in one file or one for each subset."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

from defectbench.datasets.folders import files, fold, scene_of, subset_of
from defectbench.datasets.masks import Shapes, rectangle
from defectbench.datasets.records import UNTYPED, Category, Region, Sample


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and "images" in document and "annotations" in document


def load(root: Path, documents: dict[Path, Any]) -> Category:
    category, by_name = Category(root.name, root, []), defaultdict(list)
    for path in files(root):
        by_name[fold(path.name)].append(path)
    for source, document in documents.items():
        try:
            _add(category, source, document, by_name)
        except (KeyError, TypeError, ValueError) as error:
            category.problems.append(f"{source.name}: not valid COCO ({type(error).__name__}: {error})")
    return category


def _add(category: Category, source: Path, document: Any, by_name: dict[str, list[Path]]) -> None:
    names = {str(entry["id"]): str(entry["name"] or UNTYPED) for entry in document["categories"]}
    annotations = defaultdict(list)
    for annotation in document["annotations"] or []:
        annotations[str(annotation["image_id"])].append(annotation)
    for entry in document["images"]:
        shapes = defaultdict(list)
        for annotation in annotations.pop(str(entry["id"]), []):
            shapes[names[str(annotation["category_id"])]].append(annotation)
        size = (int(entry["height"]), int(entry["width"])) if entry.get("height") and entry.get("width") else None
        paths = _find(entry["file_name"], source, by_name)
        if len(paths) != 1:
            cause = "matches several files" if paths else "was not found"
            category.problems.append(f"{entry['file_name']}: named in {source.name}, but {cause}")
            continue
        regions = tuple(Region(name, _shapes(group, size)) for name, group in shapes.items())
        category.samples.append(Sample(paths[0], regions, subset_of(paths[0], category.root), scene_of(paths[0])))
    if annotations:
        category.problems.append(
            f"{source.name}: annotations refer to image ids it does not list: {sorted(annotations)}"
        )


def _find(file_name: str, source: Path, by_name: dict[str, list[Path]]) -> list[Path]:
    """Files of that name, narrowed by the stated folders, then by the label file's folder, then by its name."""
    stated = PurePosixPath(fold(file_name).replace("\\", "/"))
    tests = (
        lambda p: fold(p.as_posix()).endswith(f"/{stated}"),
        lambda p: p.is_relative_to(source.parent),
        lambda p: fold(p.parent.name) in re.split(r"[_.-]", fold(source.name)),
    )
    found = by_name.get(stated.name, [])
    for test in tests:
        found = [path for path in found if test(path)] or found
    return found


def _shapes(annotations: list[dict[str, Any]], size: tuple[int, int] | None) -> Shapes:
    polygons, runs = [], []
    for annotation in annotations:
        segmentation = annotation.get("segmentation") or []
        if isinstance(segmentation, dict):
            runs.append(segmentation)
        elif outlines := [tuple(map(float, outline)) for outline in segmentation if len(outline) >= 6]:
            polygons += outlines
        else:
            x, y, w, h = map(float, annotation["bbox"])
            polygons.append(rectangle(x, y, x + w, y + h))
    return Shapes(tuple(polygons), tuple(runs), size)
