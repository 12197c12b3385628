"""Whether an image without a labelled defect is good. The strongest evidence that there is decides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from defectbench.datasets.exports.formats import words, yolo
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.folders import fold
from defectbench.datasets.records import Doubt

REVIEW_FLAGS = ("reviewed", "checked", "verified", "done", "approved")
OTHER_CLASSES = "only classes that are no defects are marked"
SILENCE = "nothing says that it is good (if such images are, name their folder with --set data.normals=DIR)"


@dataclass(frozen=True)
class Evidence:
    reason: str
    doubt: Doubt = ""
    """Empty if it says that the image is good."""


class Goodness:
    def __init__(self, findings: Findings, defect_classes: set[str]) -> None:
        self._findings, self._classes = findings, defect_classes
        declared: Mapping[Path, object] = {}
        if findings.has_yolo_yaml:  # one that lists no folders leaves each to stand for itself
            declared = findings.declared or {image: image.parent for image in findings.files.photographs}
        in_yolo = (said.image for said in findings.statements if said.format == yolo.NAME)
        labelled = {declared[image] for image in in_yolo if image in declared}
        self._in_labelled_yolo_split = {image for image, subset in declared.items() if subset in labelled}

    def of(self, image: Path, statements: list[Statement]) -> Evidence:
        """`statements` are those about this image."""
        folder = self._folder_with_a_verdict(image)
        table = [
            *((True, reason, "label") for reason in self._objections(statements)),
            (folder and not words.says_good(folder), f"it lies in '{folder}', but no defect is marked on it", "name"),
            (any(said.regions for said in statements), OTHER_CLASSES, ""),
            (statements, "their labels mark no defect", ""),
            (folder, f"they lie in '{folder}'", ""),
            (
                words.mentions_defect(image.stem, self._classes),
                "its name suggests a defect, but none is marked",
                "name",
            ),
            (image in self._in_labelled_yolo_split, "YOLO takes an image with no label file as background", ""),
            ({"ok", "good"} & set(words.words(image.stem)) or words.says_good(image.stem), "their names say so", ""),
            (True, SILENCE, "silence"),
        ]
        return next(Evidence(reason, doubt) for holds, reason, doubt in table if holds)  # type: ignore[arg-type]

    def _objections(self, statements: list[Statement]) -> Iterator[str]:
        flags = [flag for said in statements for flag in said.flags if fold(flag) not in REVIEW_FLAGS]
        is_flagged_good = any(map(words.says_good, flags))
        for flag in flags:
            if words.mentions_defect(flag, self._classes) or not is_flagged_good:
                yield f"it is flagged '{flag}', but no defect is marked on it"
        for said in statements:
            if any(words.is_ignored(region.label) for region in said.regions):
                yield "it has an area marked as ignored"
            if said.doubt and not (is_flagged_good and said.flags):
                yield said.doubt

    def _folder_with_a_verdict(self, image: Path) -> str:
        """The innermost one named like `OK`, `NG` or a class. What holds whole splits is the name of a batch."""
        inward = self._findings.files.folders(image)
        for folder in takewhile(lambda name: fold(name) not in words.SUBSETS, reversed(inward)):
            if words.says_good(folder) or words.mentions_defect(folder, self._classes):
                return folder
        plain = (name for name in reversed(inward) if words.says_good(name) or fold(name) in words.DEFECT_WORDS)
        return next(plain, "")
