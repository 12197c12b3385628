"""What an export's label files state, before any conflict between them is settled."""

import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.files import ExportFiles
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.shapes import Shape
from defectbench.datasets.records import UNTYPED, Classes, Declarations, Region, Subset


@dataclass(frozen=True, kw_only=True)
class Statement:
    """What one file says of one image. With no regions and no doubt, it says that the image is good."""

    image: Path
    source: Path
    format: str
    regions: tuple[Region, ...] = ()
    flags: tuple[str, ...] = ()
    """Tags of the whole image."""
    doubt: str = ""
    """Why the lack of regions does not show that the image is good."""
    subset: Subset = ""
    embedded: bool = False
    names_classes: bool = True
    """False where the classes' names are ours, as for a plain mask."""


@dataclass
class Findings:
    files: ExportFiles
    declarations: Declarations
    statements: list[Statement] = field(default_factory=list)
    class_lists: list[Classes] = field(default_factory=list)
    declared: dict[Path, Subset] = field(default_factory=dict)
    """The images that `data.yaml` or a list of names takes in, each with its split."""
    has_yolo_yaml: bool = False
    used: set[Path] = field(default_factory=set)
    """Files that were read, though they may have given no statement."""
    unread: dict[Path, str] = field(default_factory=dict)
    """Files that were not, where there is more to say than that."""
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def reading(self, source: Path, format: str) -> Iterator[None]:
        """Turns whatever a malformed file raises into a problem that names it."""
        try:
            yield
        except KeyError as error:
            self.problems.append(f"{self.files.name(source)}: not valid {format}: {error} is missing")
        except (TypeError, ValueError, IndexError, AttributeError, OverflowError, OSError, RecursionError) as error:
            self.problems.append(f"{self.files.name(source)}: not valid {format}: {error}")

    def one_image(self, found: list[Path], stated: str, source: Path) -> Path | None:
        """The only one of `found`. Otherwise a problem is recorded."""
        if len(found) == 1:
            return found[0]
        cause = f"matches several files: {', '.join(map(self.files.name, found[:3]))}" if found else "was not found"
        self.problems.append(f"{stated}: named in {self.files.name(source)}, but {cause}")
        return None

    def listed_image(self, stated: str, source: Path, hint: str = "") -> Path | None:
        """The image that a file for many images names."""
        return self.one_image(self.files.find(stated, source, hint), stated, source)

    def candidates(self, source: Path, stated: str) -> list[Path]:
        """For a file of one image. Its own name counts first, since renaming leaves the stated one stale."""
        own = self.files.owners(source)
        named = self.files.find(stated, source) if stated and len(own) != 1 else []
        return [path for path in own if path in named] or own or named

    def is_defect(self, label: str) -> bool:
        """Unless the user lists them, all classes are, but for those like `ok` and those that a tool reserves."""
        if self.declarations.defects:
            return fold(label) in map(fold, self.declarations.defects)
        return not (words.is_good_class(label) or words.is_background(label) or words.is_ignored(label))

    def defect_classes(self) -> set[str]:
        """Those that are marked somewhere."""
        return set(filter(self.is_defect, {region.label for said in self.statements for region in said.regions}))

    def add_names(self, names: Iterable[str]) -> None:
        """Record a list of classes that has an order but no ids."""
        self.class_lists.append(Classes(dict(enumerate(names))))


def number(value: Any) -> float:
    """A finite number, also from text with a decimal comma."""
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{json.dumps(value, ensure_ascii=False)[:40]} is not a finite number")
    return result


def stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    """None where a tool left it out or wrote 0."""
    size = int(number(height or 0)), int(number(width or 0))
    return size if min(size) > 0 else None


def class_name(value: Any) -> str:
    """A shape without a class is a defect all the same."""
    return ("" if value is None else str(value).strip()) or UNTYPED


def grouped(shapes: Iterable[tuple[str, Any, Shape]]) -> tuple[Region, ...]:
    """From (class, group or None, shape). The shapes of one class and group are the parts of one instance.

    Shapes are painted in order, so one of the background cuts a hole in the earlier ones.
    """
    instances: dict[Any, tuple[str, Shape]] = {}
    for index, (label, group, shape) in enumerate(shapes):
        if words.is_background(label):
            instances = {key: (name, erased(earlier, shape)) for key, (name, earlier) in instances.items()}
            continue
        key = index if group is None else (label, group)
        if key in instances:
            earlier = instances[key][1]
            shape = replace(
                earlier, polygons=earlier.polygons + shape.polygons, bitmaps=earlier.bitmaps + shape.bitmaps
            )
        instances[key] = label, shape
    return tuple(Region(label, shape) for label, shape in instances.values())


def erased(shape: Shape, background: Shape) -> Shape:
    """The shape without the background, if that lies in its box."""
    if not shape.polygons or not background.polygons:
        return replace(shape, erased=(*shape.erased, background))
    ours, theirs = (np.vstack(each.points((1, 1))) for each in (shape, background))
    apart = (ours.max(0) <= theirs.min(0)).any() or (theirs.max(0) <= ours.min(0)).any()
    return shape if apart else replace(shape, erased=(*shape.erased, background))
