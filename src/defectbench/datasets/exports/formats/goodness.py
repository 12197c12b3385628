"""Whether an image without a labelled defect is good: the export has to say so, and nothing in it may disagree."""

import re
from collections import Counter
from functools import cached_property
from pathlib import Path

import numpy as np

from defectbench.datasets.exports.formats import coco, cvat, label_studio, words, yolo
from defectbench.datasets.exports.formats.files import flatness
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.images import open_image
from defectbench.datasets.inspection import UNREADABLE

LISTING_FORMATS = (coco.NAME, cvat.NAME, label_studio.NAME)
"""They list their good images too. The other formats' tools write no file for an image without a defect."""
REVIEW_FLAGS = ("reviewed", "checked", "verified", "done", "approved")


class Goodness:
    """Weighs labels, flags, folders and names. `classes` are the export's defect classes."""

    def __init__(self, findings: Findings, classes: set[str]) -> None:
        self.findings, self.files, self.classes = findings, findings.files, classes
        self.defective = {said.image for said in findings.statements if defects_in(said)}
        self.formats = {said.format for said in findings.statements if said.regions}

    def doubt(self, image: Path, statements: list[Statement]) -> str:
        """Why the image is not known to be good. Empty if it is good."""
        if objection := self._objection(image, statements):
            return objection
        if statements or self._in_good_folder(image):
            return "it looks like a mask" if not statements and _is_mask_like(image) else ""
        return self._doubt_of_silence(image)

    def _objection(self, image: Path, statements: list[Statement]) -> str:
        flags = [flag for said in statements for flag in said.flags if fold(flag) not in REVIEW_FLAGS]
        is_flagged_good = any(map(words.says_good, flags))
        for flag in flags:
            if words.mentions_defect(flag, self.classes) or not is_flagged_good:
                return f"it is flagged '{flag}', but no defect is marked on it"
        for said in statements:
            if any(words.is_ignored(region.label) for region in said.regions):
                return "it has an area marked as ignored"
            if said.doubt and not (is_flagged_good and said.flags):
                return said.doubt
        for folder in reversed(self.files.folders(image)):
            if words.says_good(folder):
                break
            if words.mentions_defect(folder, self.classes) and not self._is_batch(folder):
                return f"it lies in '{folder}', but no defect is marked on it"
        return ""

    def _is_batch(self, folder: str) -> bool:
        """Whether a folder such as `defects-v2` holds a whole export, with splits or good images of its own."""
        return fold(folder) in self._batch_folders

    @cached_property
    def _batch_folders(self) -> set[str]:
        found = set()
        for folders in {self.files.folders(image) for image in self.files.photographs}:
            for depth, folder in enumerate(folders):
                is_verdict = set(words.words(folder)) <= words.DEFECT_WORDS or fold(folder) in map(fold, self.classes)
                if not is_verdict and any(words.says_good(f) or words.subset_named(f) for f in folders[depth + 1 :]):
                    found.add(fold(folder))
        return found

    def _doubt_of_silence(self, image: Path) -> str:
        """For an image that no label file and no folder speaks of."""
        if words.mentions_defect(image.stem, self.classes):
            return "its name suggests a defect, but none is marked on it"
        if _is_mask_like(image):
            return "it looks like a mask"
        if self._is_derived(image):
            return "its name suggests a screenshot or a copy of a defective image"
        if words.mentions_good(image.stem):
            return ""
        if self.formats <= set(LISTING_FORMATS):
            return "no label file lists it"
        if self.findings.declared and image not in self.findings.declared:
            return "the export does not list it, and it has no label file"
        if not self.findings.declared and image.parent not in self._labelled_folders:
            return "nothing in its folder is labelled"
        if self.findings.declared and self.findings.declared[image] not in self._labelled_subsets:
            return "nothing in its split is labelled"
        if self._has_odd_size(image):
            return "it has no label file, and another size than the rest"
        if yolo.NAME in self.formats and self.findings.has_yolo_yaml:
            return ""  # a background image, by ultralytics' rule
        if fold(image.parent.name) in words.DEFECT_WORDS - {"defects", "defect"}:
            return f"it lies in '{image.parent.name}', but no defect is marked on it"
        if self._marks_good_images:
            return "it has no label file, while other images are marked as good"
        if image.parent in self._beside_unlabelled_folders:
            return "it has no label file, and the good images may be those in the folder beside its own"
        return ""

    def _is_derived(self, image: Path) -> bool:
        """Like `a_drawn.png` or `a - Copy.png` beside a defective `a.png`."""
        stem = fold(image.stem)
        original = re.sub(r"[ _.-]+[a-z]{3,}$", "", stem)
        is_copy = original != stem and not words.mentions_good(stem.removeprefix(original))
        return stem.startswith("screenshot") or (is_copy and bool(self.defective & {*self.files.named_like(original)}))

    def _in_good_folder(self, image: Path) -> bool:
        return any(map(words.says_good, self.files.folders(image) or [image.parent.name]))

    @cached_property
    def _labelled_folders(self) -> set[Path]:
        return {said.image.parent for said in self.findings.statements}

    @cached_property
    def _labelled_subsets(self) -> set[str | None]:
        return {self.findings.declared.get(said.image) for said in self.findings.statements}

    @cached_property
    def _beside_unlabelled_folders(self) -> set[Path]:
        """Such a pair may be OK and NG under other names, and then NG is only partly labelled."""
        unlabelled = {image.parent for image in self.files.photographs} - self._labelled_folders
        parents = {folder.parent for folder in unlabelled}
        return {f for f in self._labelled_folders if f.parent in parents and not words.is_layout(f.name)}

    @cached_property
    def _marks_good_images(self) -> bool:
        """Whether the export has a way to say "good". Then the lack of a label file is not that way."""
        stated = {said.image for said in self.findings.statements if not said.doubt and not said.flags}
        flagged = any(words.says_good(flag) for said in self.findings.statements for flag in said.flags)
        others = [image for image in self.files.photographs if image not in self.defective]
        return flagged or any(
            image in stated or self._in_good_folder(image) or words.mentions_good(image.stem) for image in others
        )

    def _has_odd_size(self, image: Path) -> bool:
        """A stray plot or logo among the frames of one camera."""
        sizes = self._sizes
        usual, count = Counter(sizes.values()).most_common(1)[0]
        all_labelled_alike = all(sizes.get(other, usual) == usual for other in self.defective)
        return sizes[image] != usual and all_labelled_alike and count >= 0.8 * len(sizes)

    @cached_property
    def _sizes(self) -> dict[Path, tuple[int, ...]]:
        return {image: _sides(image) for image in self.files.photographs}


def defects_in(said: Statement) -> bool:
    """Whether it marks a defect."""
    return any(is_defect_class(region.label) for region in said.regions)


def is_defect_class(label: str) -> bool:
    """All classes are, but for those like `ok` and those that a tool reserves."""
    return not (words.says_good(label) or words.is_background(label) or words.is_ignored(label))


def _sides(path: Path) -> tuple[int, ...]:
    try:
        with open_image(path) as image:
            return tuple(sorted(image.size))
    except UNREADABLE:
        return ()


def _is_mask_like(path: Path) -> bool:
    """A few flat shapes on black. A photograph of a part on black has many more shades."""
    if flatness(path) < 0.995:
        return False
    with open_image(path) as image:
        return bool((np.asarray(image.convert("L")) == 0).mean() > 0.5)
