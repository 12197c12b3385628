"""From all that an export states, one photo for each photograph and one list of classes."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.findings import Findings, Statement
from defectbench.datasets.exports.formats.goodness import Goodness
from defectbench.datasets.exports.formats.repeats import merged
from defectbench.datasets.folders import fold, scene_of
from defectbench.datasets.records import Category, Classes, Photo, Region, Subset
from defectbench.runtime.naming import listing

NO_LABELS = "it holds no labels that we read"
UNLISTED = "it is in none of the folders or lists that the export declares"


def settle(findings: Findings) -> Category:
    """The export as a category."""
    files, statements = findings.files, defaultdict(list)
    for said in findings.statements:
        statements[said.image].append(said)
    goodness = Goodness(findings, findings.defect_classes())
    images = dict.fromkeys([*files.photographs, *statements])
    photos = [_photo(findings, goodness, image, statements[image]) for image in images]
    classes = _classes(findings)
    reasons = dict.fromkeys(files.previews, "it looks like a plot or a preview")
    reasons |= dict.fromkeys(findings.used | {said.source for said in findings.statements}, "") | findings.unread
    return Category(
        files.root.name,
        files.root,
        spelled_alike(photos, classes),
        problems=findings.problems,
        notes=findings.notes,
        classes=classes,
        is_export=True,
        other_files={path: reasons.get(path, NO_LABELS) for path in files.all if path not in images},
    )


def _photo(findings: Findings, goodness: Goodness, image: Path, statements: list[Statement]) -> Photo:
    regions, repeats = merged(statements)
    others = [region for region in regions if not findings.is_defect(region.label)]
    photo = Photo(
        image,
        tuple(region for region in regions if findings.is_defect(region.label)),
        _subset(findings, image, statements),
        scene_of(image),
        embedded=any(said.embedded for said in statements),
        other_regions=tuple(r for r in others if not words.is_ignored(r.label) and not words.is_background(r.label)),
        ignored=tuple(region for region in others if words.is_ignored(region.label)),
        outlines=tuple(region for region in repeats if findings.is_defect(region.label)),
    )
    if not photo.regions:
        evidence = goodness.of(image, statements)
        if evidence.doubt:
            return replace(photo, doubt=evidence.doubt, unused=evidence.reason)
        photo = replace(photo, good_because=evidence.reason)
    is_unlisted = findings.declared and image not in findings.declared and not photo.subset
    is_set_aside = is_unlisted and not any(map(words.says_good, findings.files.folders(image)))
    return replace(photo, unused=UNLISTED) if is_set_aside else photo


def _subset(findings: Findings, image: Path, statements: list[Statement]) -> Subset:
    stated = {said.subset for said in statements}
    in_label_file: Subset = "val" if "val" in stated else "test" if "test" in stated else max(stated, default="")
    folders = [path.parent.relative_to(findings.files.root) for path in (image, *(s.source for s in statements))]
    by_folder = [words.subset_of(folder) for folder in folders]
    if findings.declared.get(image) == "" and findings.has_yolo_yaml:
        return ""
    return next((subset for subset in (findings.declared.get(image, ""), in_label_file, *by_folder) if subset), "")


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
    used = sorted(region.label for photo in photos for region in photo.regions + photo.other_regions)
    spelling = {fold(label): label for label in [*used, *reversed(classes.names.values())]}

    def spelled(regions: tuple[Region, ...]) -> tuple[Region, ...]:
        return tuple(replace(region, label=spelling[fold(region.label)]) for region in regions)

    return [replace(s, regions=spelled(s.regions), other_regions=spelled(s.other_regions)) for s in photos]
