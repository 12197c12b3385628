"""Files that no reader took. They are named, and an image that they speak of does not pass for a good one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defectbench.datasets.exports.formats import words, yolo
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.exports.tables import read_rows, read_text
from defectbench.datasets.folders import IMAGE_SUFFIXES, fold

TABLE = "a table"

JSON_KEYS = {
    "VGG Image Annotator (VIA)": ({"_via_img_metadata"}, {"filename", "regions"}),
    "Supervisely": ({"objects", "size"},),
    "Datumaro": ({"items", "categories"},),
    "Labelbox": ({"data_row"}, {"Labeled Data"}),
    "V7 Darwin": ({"item", "annotations"},),
    "VoTT": ({"asset", "regions"},),
}
TEXT_MARKS = {
    "TensorFlow Object Detection CSV": r"\A.*\bxmin\b.*\bymax\b",
    "VGG Image Annotator (VIA)": r"\A.*region_shape_attributes",
    "Kaggle's run-length CSV": r"\A.*EncodedPixels",
    "Labelbox": r'\A\{"data_row"',
    "SageMaker Ground Truth": r'\A\{"source-ref"',
}


def format_of(path: Path, document: Any) -> str:
    """The name of a label format that is not read, or nothing for any other file."""
    if isinstance(document, Element):
        return {"annotations": "CVAT for video", "annotation": "LabelMe XML"}.get(document.tag, "")
    if isinstance(document, list | dict):
        values = list(document.values()) if isinstance(document, dict) else document
        tops = [set(each) for each in (document, *values[:1]) if isinstance(each, dict)]
        return next((name for name, sets in JSON_KEYS.items() if any(k <= top for k in sets for top in tops)), "")
    text = read_text(path, errors="replace")
    if marked := [name for name, mark in TEXT_MARKS.items() if re.match(mark, text[:2000])]:
        return marked[0]
    if fold(path.name) == "_classes.csv" and fold(text).startswith("filename"):
        return "Roboflow multi-label classification"
    return yolo.other_format(read_rows(path, errors="replace")) if path.suffix.lower() == ".txt" else ""


def read(findings: Findings, documents: dict[Path, Any], classes: set[str]) -> dict[Path, str]:
    """Add what these files give reason to doubt. Returns the format of those that are known to hold labels."""
    files, formats = findings.files, {}
    has_defects = {said.image for said in findings.statements if said.regions}
    has_statement = {said.image for said in findings.statements}
    for source, document in documents.items():
        name = format_of(source, document)
        if name:
            formats[source] = name
        doubt = f"it may be labelled in {name}, which is not read" if name else "its label file was not read"
        owners = files.owners(source) or files.owners(source, Path(source.stem).stem)  # also `a.png.json`
        doubted = set(owners)
        for image, cells in _mentions(findings, source) if name or document is None else []:
            flags = [cell for cell in cells if words.says_good(cell) or words.mentions_defect(cell, classes)]
            if flags and source.suffix.lower() in (".csv", ".tsv", ".txt"):
                findings.statements.append(Statement(image=image, source=source, format=TABLE, flags=tuple(flags)))
            elif name:
                doubted.add(image)
        # A file of unknown kind may be a camera's, so it outweighs only the lack of any label file.
        for image in sorted(doubted - (has_defects if name and owners else has_statement)):
            findings.statements.append(Statement(image=image, source=source, format=name, doubt=doubt))
    return formats


def _mentions(findings: Findings, source: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each image that the file names, with the other cells of its line."""
    for line in read_text(source, errors="replace").splitlines():
        cells = [cell.strip(" '") for cell in re.split(r'[,;\t|"<>]', line)]
        if not any(map(_is_image_name, cells)):
            cells = line.split()
        names = [cell for cell in cells if _is_image_name(cell)]
        others = [cell for cell in cells if cell not in names] if len(names) == 1 else []
        for name in names:
            for image in findings.files.find(name, source):
                yield image, others


def _is_image_name(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)
