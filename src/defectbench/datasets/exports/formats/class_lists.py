"""The files that name an export's classes: `data.yaml`, `classes.txt`, `labelmap.txt` and their like."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from defectbench.datasets.exports.formats.files import ExportFiles, shared_depth
from defectbench.datasets.exports.tables import read_table, read_text
from defectbench.datasets.folders import fold
from defectbench.runtime.errors import UserError

NAME_LISTS = ("classes.txt", "class_names.txt", "labels.txt", "predefined_classes.txt")
COLOUR_LISTS = ("labelmap.txt", "label_colors.txt")
VALUE_TABLE = "_classes.csv"


def read_yamls(files: ExportFiles) -> dict[Path, dict[str, Any]]:
    """The YAML files that describe a YOLO dataset."""
    found = {}
    for path in files.with_suffix(".yaml", ".yml"):
        try:  # every scalar as a string: a class may well be called `no` or `01`
            document = yaml.load(path.read_bytes(), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            if re.search(rb"(?mi)^\s*names\s*:", path.read_bytes()):
                raise UserError(f"Cannot read the class names in {path}: {error}") from error
            continue
        if isinstance(document, dict):
            document = {fold(key): value for key, value in document.items()}
            if document.get("names") or ("nc" in document and "train" in document):
                found[path] = document
    return found


@dataclass(frozen=True)
class ClassLists:
    """Class names by id, for each file that gives some."""

    by_file: dict[Path, dict[int, str]]
    has_keypoints: bool = False

    @classmethod
    def read(cls, files: ExportFiles, yamls: dict[Path, dict[str, Any]]) -> "ClassLists":
        """`data.yaml` counts, as for ultralytics, unless folders have class lists that differ from each other."""
        described = {path: _yaml_names(path, document) for path, document in yamls.items()}
        listed = {path: _listed_names(path) for path in files.texts if is_name_list(path)}
        listed = {path: names for path, names in listed.items() if names}
        if described and _agree(list(listed.values())):
            listed = {}
        return cls(described | listed, any("kpt_shape" in document for document in yamls.values()))

    def names_for(self, label: Path) -> dict[int, str]:
        """By the list that is nearest to a label file. Empty if there is none."""
        above = [path for path in self.by_file if label.is_relative_to(path.parent)]
        candidates = above or list(self.by_file)
        depth = max((shared_depth(path, label) for path in candidates), default=0)
        nearest = [self.by_file[path] for path in candidates if shared_depth(path, label) == depth]
        if not above and not _agree(nearest):
            raise ValueError("its folder has no classes.txt, and those of the other folders differ")
        return nearest[0] if not _agree(nearest) else max(nearest, key=len, default={})


def is_name_list(path: Path) -> bool:
    """Whether the file has one class name a line."""
    return fold(path.name) in NAME_LISTS or fold(path.suffix) in (".names", ".labels")


def _agree(lists: list[dict[int, str]]) -> bool:
    """labelImg adds to its list as new classes are typed, so a shorter list may agree with a longer one."""
    longest = max(lists, key=len, default={})
    return all(fold(name) == fold(longest.get(key, "")) for names in lists for key, name in names.items())


def _yaml_names(path: Path, document: dict[str, Any]) -> dict[int, str]:
    try:
        names = document.get("names") or [f"class_{index}" for index in range(min(int(document["nc"]), 10_000))]
        if isinstance(names, str):
            raise ValueError("`names` must be a list, such as [scratch, dent]")
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if not all(isinstance(name, str) for _, name in pairs):  # with aliases, a nested list can be endless
            raise ValueError("each name must be plain text")
        return {int(key): name.strip() for key, name in pairs}
    except (TypeError, ValueError, KeyError) as error:
        raise UserError(f"Cannot read the class names in {path}: {error}") from error


def _listed_names(path: Path) -> dict[int, str]:
    lines = [line.strip() for line in read_text(path).splitlines()]
    if any(re.search(r"\.(png|jpe?g|bmp|tiff?)\b", line, re.IGNORECASE) for line in lines):  # a table of images
        return {}
    # LabelMe's list starts with `__ignore__`, which has the id -1.
    return dict(enumerate(line for line in lines if line and fold(line) != "__ignore__"))


def read_colours(path: Path) -> dict[int, str]:
    """Class names by colour, as 0xRRGGBB, in the order of CVAT's `labelmap.txt` or CamVid's `label_colors.txt`."""
    colour = r"(?P<red>\d+)[,;\s]+(?P<green>\d+)[,;\s]+(?P<blue>\d+)"
    name_first = re.compile(rf"\s*(?P<name>[^#\s].*?)\s*[:;\t]\s*{colour}\s*([:;\t].*)?")
    colour_first = re.compile(rf"\s*{colour}[,;\s]+(?P<name>\S.*?)\s*")
    colours: dict[int, str] = {}
    text = read_text(path).replace('"', "")
    for line in text.splitlines():
        if row := colour_first.fullmatch(line) or name_first.fullmatch(line):
            value = int(row["red"]) << 16 | int(row["green"]) << 8 | int(row["blue"])
            if value in colours:
                raise ValueError(f"'{colours[value]}' and '{row['name']}' have the same colour")
            colours[value] = row["name"]
    if not colours and ":" in text:  # without a colon, it is a plain list of names for some other program
        raise ValueError("no line is like scratch:250,50,83::")
    return colours


def read_pixel_values(path: Path) -> dict[int, str]:
    """Class names by grey level, from Roboflow's `_classes.csv`."""
    rows = read_table(path, ("pixel value", "class"))
    values = [re.fullmatch(r"(\d+)([.,]0*)?", row["pixel value"]) for row in rows]
    return {int(value[1]): row["class"] for value, row in zip(values, rows, strict=True) if value and row["class"]}
