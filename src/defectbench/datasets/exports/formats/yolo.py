"""YOLO: a text file for each image, with rows of boxes, rotated boxes or polygons."""

from pathlib import Path

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.class_lists import ClassLists
from defectbench.datasets.exports.formats.findings import Findings, Statement, number
from defectbench.datasets.exports.tables import read_rows
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.shapes import Shape, rectangle
from defectbench.datasets.records import Classes, Region

NAME = "YOLO"
OVERSHOOT = 0.1
"""Tools let a shape run a little past the border. Further than this, the coordinates are not shares."""

Rows = list[tuple[int, list[str]]]


def read(findings: Findings, paths: list[Path], class_lists: ClassLists) -> list[Path]:
    """Add a statement for each label file among the text files `paths`. Returns the others."""
    others = []
    for source in paths:
        images, in_label_folder = findings.files.owners(source), _in_label_folder(findings, source)
        rows = read_rows(source, errors="strict" if in_label_folder else "replace")
        if not images and any(_is_label_row(cells) for _, cells in rows):
            # Its image may be here under another name, where it would pass for a good one.
            lines = findings.problems if in_label_folder else findings.notes
            lines.append(f"{findings.files.name(source)}: no image has this name")
        elif images and not other_format(rows) and (in_label_folder or _may_be_labels(rows)):
            _add(findings, source, images, rows, class_lists)
        else:
            others.append(source)
    return others


def other_format(rows: Rows) -> str:
    """The name of the format, if the rows are of another that also has a text file for each image."""
    for _, cells in rows:
        numeric = [_is_number(cell) for cell in cells]
        if numeric[:9] == [True] * 8 + [False] and len(cells) <= 10 and max(map(number, cells[:8])) > 2:
            return "DOTA"
        if len(cells) in (15, 16) and not numeric[0] and all(numeric[1:]):
            return "KITTI"
    return ""


def _add(findings: Findings, source: Path, images: list[Path], rows: Rows, class_lists: ClassLists) -> None:
    name, regions, names = findings.files.name(source), [], {}
    # ultralytics gives `a.txt` to both `a.jpg` and `a.png`.
    if len({image.parent for image in images}) > 1 and not findings.one_image(images, source.stem, source):
        return
    with findings.reading(source, NAME):
        names = class_lists.names_for(source)
        if (classes := Classes(names, numbered=True)) not in findings.class_lists:
            findings.class_lists.append(classes)
        for line, cells in rows:
            try:
                regions.append(_region(cells[:5] if class_lists.has_keypoints else cells, names))
            except ValueError as error:
                findings.problems.append(f"{name}, line {line}: {error}")
    doubt = f"{name} could not be read" if rows and not regions else ""
    for image in images:
        said = Statement(
            image=image, source=source, format=NAME, regions=tuple(regions), doubt=doubt, names_classes=bool(names)
        )
        findings.statements.append(said)


def _region(cells: list[str], names: dict[int, str]) -> Region:
    class_id, *values = map(number, cells)
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"a class and {len(values)} numbers are neither a box nor a polygon")
    if not all(-OVERSHOOT <= value <= 1 + OVERSHOOT for value in values):
        raise ValueError("coordinates must be shares of the image's sides, from 0 to 1")
    if not class_id.is_integer() or class_id < 0 or (names and int(class_id) not in names):
        raise ValueError(f"class {cells[0]} is not among the class names")
    if len(values) == 4:
        x, y, w, h = values
        values = list(rectangle(x - w / 2, y - h / 2, x + w / 2, y + h / 2))
    label = names.get(int(class_id), f"class_{int(class_id)}")
    return Region(label, Shape(polygons=(tuple(values),), relative=True), int(class_id))


def _in_label_folder(findings: Findings, path: Path) -> bool:
    folders = path.parent.relative_to(findings.files.root).parts
    return any(fold(folder) in words.LABEL_WORDS for folder in folders)


def _may_be_labels(rows: Rows) -> bool:
    """A camera's notes on an image are not."""
    return not rows or any(_is_label_row(cells) for _, cells in rows)


def _is_label_row(cells: list[str]) -> bool:
    return len(cells) >= 4 and all(map(_is_number, cells[1:])) and (len(cells) >= 5 or _is_number(cells[0]))


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
