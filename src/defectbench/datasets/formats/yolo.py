"""YOLO: a text file for each image, with rows of boxes, polygons or both."""

from collections import defaultdict
from pathlib import Path

import yaml

from defectbench.datasets.folders import files, fold, scene_of, subset_of
from defectbench.datasets.masks import Shapes, rectangle
from defectbench.datasets.records import Category, Region, Sample
from defectbench.datasets.tables import read_rows, read_text
from defectbench.runtime.errors import UserError

OVERSHOOT = 0.1
"""Tools let a shape run a little past the border. Further than this, the coordinates are not shares."""


def _key(path: Path, root: Path) -> tuple[str, ...]:
    """The same for `images/val/a.jpg`, `labels/val/a.txt` and `val/a.txt`."""
    parts = [fold(part) for part in path.relative_to(root).with_suffix("").parts]
    return (*(part for part in parts[:-1] if part not in ("images", "labels")), parts[-1])


def is_yolo(root: Path) -> bool:
    return bool({_key(p, root) for p in files(root, [".txt"])} & {_key(p, root) for p in files(root)})


def load(root: Path) -> Category:
    category, names = Category(root.name, root, []), _class_names(root)
    labels = {_key(path, root): path for path in files(root, [".txt"])}
    images = files(root)
    for image in images:
        source, shapes = labels.get(_key(image, root)), defaultdict(list)
        for number, cells in read_rows(source) if source else []:
            try:
                name, outline = _row(cells, names)
                shapes[name].append(outline)
            except ValueError as error:
                category.problems.append(f"{source and source.relative_to(root)}, line {number}: {error}")
        regions = tuple(Region(name, Shapes(tuple(group), relative=True)) for name, group in shapes.items())
        category.samples.append(Sample(image, regions, subset_of(image, root), scene_of(image)))
    for key in sorted(labels.keys() - {_key(image, root) for image in images}):
        # Its image may be here under another name, where it would pass for a normal one.
        if fold(labels[key].parent.name) == "labels" and key[-1] != "classes" and read_rows(labels[key]):
            category.problems.append(f"{labels[key].relative_to(root)}: no image has this name")
    return category


def _row(cells: list[str], names: dict[int, str]) -> tuple[str, tuple[float, ...]]:
    class_id, *values = (float(cell.replace(",", ".")) for cell in cells)
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"a class and {len(values)} numbers are neither a box nor a polygon")
    if not all(-OVERSHOOT <= value <= 1 + OVERSHOOT for value in values):
        raise ValueError("coordinates must be shares of the image's sides, from 0 to 1")
    if not class_id.is_integer() or class_id < 0 or (names and int(class_id) not in names):
        raise ValueError(f"class {cells[0]} is not among the class names")
    if len(values) == 4:
        x, y, w, h = values
        values = list(rectangle(x - w / 2, y - h / 2, x + w / 2, y + h / 2))
    return names.get(int(class_id), f"class_{int(class_id)}"), tuple(values)


def _class_names(root: Path) -> dict[int, str]:
    for path in files(root, [".yaml", ".yml"]):
        try:  # every scalar as a string: a class may well be called `no` or `01`
            document = yaml.load(path.read_bytes(), yaml.BaseLoader)
            if names := isinstance(document, dict) and document.get("names"):
                return {int(k): str(v) for k, v in (names.items() if isinstance(names, dict) else enumerate(names))}
        except (yaml.YAMLError, ValueError) as error:
            raise UserError(f"Cannot read the class names in {path}: {error}") from error
    lists = [path for path in files(root, [".txt", ".names"]) if fold(path.name) in ("classes.txt", "obj.names")]
    return dict(enumerate(filter(None, map(str.strip, read_text(lists[0]).splitlines())))) if lists else {}
