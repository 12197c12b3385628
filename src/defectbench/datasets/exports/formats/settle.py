"""From all that an export states, one photo for each photograph and one list of classes."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from defectbench.datasets.exports.formats import (
    coco,
    createml,
    cvat,
    label_studio,
    labelme,
    mask_files,
    voc,
    words,
    yolo,
)
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.exports.formats.goodness import Goodness, is_defect_class
from defectbench.datasets.folders import fold, scene_of
from defectbench.datasets.imaging.images import upright_size
from defectbench.datasets.inspection import UNREADABLE
from defectbench.datasets.records import Category, Classes, Photo, Region, Subset

PRECEDENCE = [reader.NAME for reader in (coco, cvat, label_studio, labelme, yolo, voc, createml, mask_files)]
"""Of two formats that mark the same defect, the earlier gives its label."""


def settle(findings: Findings) -> Category:
    """The export as a category."""
    files, statements = findings.files, defaultdict(list)
    for said in findings.statements:
        statements[said.image].append(said)
    goodness = Goodness(findings, defect_classes(findings))
    photos = []
    for image in dict.fromkeys([*files.photographs, *statements]):
        regions, outlines = _merged(statements[image])
        defects = tuple(region for region in regions if is_defect_class(region.label))
        doubt = "" if defects else goodness.doubt(image, statements[image])
        subset = _subset(findings, image, statements[image])
        is_unlisted = findings.declared and image not in findings.declared and not subset
        is_set_aside = is_unlisted and not any(map(words.says_good, files.folders(image)))
        photo = Photo(
            image,
            defects,
            subset,
            scene_of(image),
            embedded=any(said.embedded for said in statements[image]),
            unused=doubt or ("it is in none of the folders or lists that the export declares" if is_set_aside else ""),
            unlabelled=bool(doubt),
            good_regions=tuple(region for region in regions if words.says_good(region.label)),
            outlines=outlines,
        )
        photos.append(photo)
    classes = _classes(findings)
    photos = spelled_alike(photos, classes)
    notes = list(findings.notes)
    if previews := [files.name(path) for path in files.previews if path not in statements or not statements[path]]:
        notes.append(f"These look like plots or previews, and are not used: {listing(previews)}")
    return Category(
        files.root.name, files.root, photos, problems=findings.problems, notes=notes, classes=classes, is_export=True
    )


def listing(names: list[str], limit: int = 20) -> str:
    """Names for a message, cut short if they are many."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def defect_classes(findings: Findings) -> set[str]:
    """Those that are marked somewhere."""
    return {region.label for said in findings.statements for region in said.regions if is_defect_class(region.label)}


def _subset(findings: Findings, image: Path, statements: list[Statement]) -> Subset:
    stated = {said.subset for said in statements}
    in_label_file: Subset = "val" if "val" in stated else "test" if "test" in stated else max(stated, default="")
    folders = [path.parent.relative_to(findings.files.root) for path in (image, *(s.source for s in statements))]
    by_folder = [words.subset_of(folder) for folder in folders]
    if findings.declared.get(image) == "" and findings.has_yolo_yaml:
        return ""
    return next((subset for subset in (findings.declared.get(image, ""), in_label_file, *by_folder) if subset), "")


def _merged(statements: list[Statement]) -> tuple[tuple[Region, ...], tuple[Region, ...]]:
    """An image's instances, each once, and the regions that repeat one of them in another format."""
    marking = sorted((said for said in statements if said.regions), key=lambda said: PRECEDENCE.index(said.format))
    if len(marking) < 2:
        return marking[0].regions if marking else (), ()
    try:
        size = upright_size(marking[0].image, marking[0].embedded)
        kept: list[Region] = []
        repeats: list[Region] = []
        covered: dict[tuple[str, str], np.ndarray] = {}
        for said in marking:
            drawn = [(region, region.source.draw(size)) for region in said.regions if region.source]
            for region, mask in drawn:
                (repeats if _is_repeat(region, mask, said.format, covered) else kept).append(region)
            for region, mask in drawn:
                key = said.format, region.label
                covered[key] = mask | covered.get(key, False)
        return tuple(kept), tuple(region for region in repeats if is_defect_class(region.label))
    except UNREADABLE:  # reading the image and its labels will name the fault
        return tuple(region for said in marking for region in said.regions), ()


def _is_repeat(region: Region, mask: np.ndarray, format: str, covered: dict[tuple[str, str], np.ndarray]) -> bool:
    """Two formats may name one class differently. Two files of one format may mark a pit inside a stain."""
    for (other_format, label), pixels in covered.items():
        is_same_kind = is_defect_class(label) == is_defect_class(region.label)
        may_be_same = fold(label) == fold(region.label) or (other_format != format and is_same_kind)
        if may_be_same and (mask & pixels).any():
            return True
    return False


def _classes(findings: Findings) -> Classes:
    """One list from the export's lists. A class keeps its id unless an earlier list gave that id to another."""
    numbered = [classes.names for classes in findings.class_lists if classes.numbered and classes.names]
    ordered = [name for classes in findings.class_lists if not classes.numbered for name in classes.names.values()]
    if not numbered:  # YOLO rows have ids even without any list
        regions = [region for said in findings.statements for region in said.regions]
        numbered = [dict(sorted({r.class_id: r.label for r in regions if r.class_id is not None}.items()))]
    names, clashes = dict(numbered[0]), []
    for other in numbered[1:]:
        known = set(map(fold, names.values()))
        for key, name in other.items():
            if fold(names.get(key, "")) == fold(name):
                continue
            if key not in names and fold(name) not in known:
                names[key] = name
            else:
                clashes.append(name)
    if clashes:
        findings.notes.append(
            f"The class lists differ in their ids for {listing(sorted(set(clashes)))}. "
            "Each label is read by its own list, and written with the first list's id."
        )
    is_numbered = bool(names)
    for name in [*clashes, *ordered]:
        is_reserved = words.is_background(name) or words.is_ignored(name)
        if fold(name) not in map(fold, names.values()) and not is_reserved:
            names[max(names, default=-1) + 1] = name
    return Classes(names, is_numbered)


def spelled_alike(photos: list[Photo], classes: Classes) -> list[Photo]:
    """One spelling of each class, whatever the letter case: the class list's if it has one."""
    used = sorted(region.label for photo in photos for region in photo.regions + photo.good_regions)
    spelling = {fold(label): label for label in [*used, *reversed(classes.names.values())]}

    def spelled(regions: tuple[Region, ...]) -> tuple[Region, ...]:
        return tuple(replace(region, label=spelling[fold(region.label)]) for region in regions)

    return [replace(s, regions=spelled(s.regions), good_regions=spelled(s.good_regions)) for s in photos]
