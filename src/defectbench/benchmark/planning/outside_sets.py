"""Reads a synthetic set made elsewhere, and refuses one that had more to learn from than its rivals."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from defectbench.benchmark.planning.cases import Case
from defectbench.datasets.catalog import problem_report
from defectbench.datasets.folders import IMAGE_FOLDERS, MASK_FOLDERS, child, files, fold, masks_by_stem
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.inspection import UNREADABLE, inspect_category
from defectbench.datasets.picture import NO_TYPE, Picture
from defectbench.datasets.records import Category, Photo, Region
from defectbench.datasets.synthetic import MANIFEST, Entry, read_manifest
from defectbench.evaluators.diagnostics.copies import FrameIndex
from defectbench.runtime.errors import UserError
from defectbench.runtime.naming import file_name
from defectbench.runtime.progress import say

SAME_IMAGE = 2.0
"""Grey levels between thumbnails: above what resizing and JPEG do."""


def read_outside_set(root: Path, case: Case, count: int, declared: int) -> list[Picture]:
    """The first `count` samples of each type. `declared` is the user's word on its references of each type, or 0."""
    root = _of_seed(root, case)
    entries = _manifest_entries(root, case.support.category)
    _refuse_test_sources(root, entries, case)
    _refuse_further_references(root, entries, case)
    if declared > (allowed := case.shots or max(len(case.support.of_type(name)) for name in case.support.types)):
        raise UserError(f"{root} was made from {declared} references of each type, and {case.title} allows {allowed}.")
    pictures = _read_pictures(root, case, count)
    _refuse_test_copies(root, pictures, case)
    return pictures


def provenance(root: Path, case: Case, declared: int) -> str:
    """How the set's references are known."""
    entries = _manifest_entries(_of_seed(root, case), case.support.category)
    if entries and all(entry.get("reference") for entry in entries):
        return "manifest"
    return "declared" if declared else "unknown"


def _of_seed(root: Path, case: Case) -> Path:
    return child(root, f"seed{case.seed}") or root


def _read_pictures(root: Path, case: Case, count: int) -> list[Picture]:
    name, types = case.support.category, case.support.types
    untyped, photos = _photos(root, name, NO_TYPE), []
    for number, defect_type in enumerate(types):
        found = _photos(root, name, defect_type) + untyped[number :: len(types)]
        if not found:
            raise UserError(f"{root} has no images in {name}/{defect_type}/image, with masks in mask/ beside it.")
        kept, skipped = _first_with_a_defect(found, count)
        if skipped:
            say(f"{root.name}: {skipped} samples of {name}/{defect_type} have an empty mask, and are skipped.")
        if len(kept) < count:
            say(f"{root.name} has {len(kept)} samples of {name}/{defect_type}, where other methods make {count}.")
        photos += kept
    if not photos:
        raise UserError(f"Every mask of {name} in {root} is empty.")
    items, problems = inspect_category(Category(name, root, photos))
    if problems:
        raise problem_report(problems)
    return [item.picture(case.levels) for item in items]


def _photos(root: Path, category: str, label: str) -> list[Photo]:
    """Each image with the mask of its name, or else with the mask that bears its first number."""
    folder = _subfolder(_subfolder(root, category), label)
    masks = masks_by_stem(files(child(folder, *MASK_FOLDERS)))
    by_number = {int(stem): path for stem, path in masks.items() if stem.isdecimal()}
    photos = []
    for path in files(child(folder, *IMAGE_FOLDERS)):
        number = re.match(r"\d+", path.stem)
        mask = masks.get(fold(path.stem)) or (by_number.get(int(number[0])) if number else None)
        photos.append(Photo(path, (Region(label, MaskFile(mask) if mask else None),)))
    return photos


def _subfolder(folder: Path | None, name: str) -> Path | None:
    """Some sets write underscores for spaces."""
    return child(folder, name, file_name(name), name.replace(" ", "_"), name.replace("_", " "))


def _first_with_a_defect(photos: list[Photo], count: int) -> tuple[list[Photo], int]:
    """And how many were skipped on the way. A mask that is missing or unreadable is left for the check to name."""
    kept: list[Photo] = []
    skipped = 0
    for photo in photos:
        if len(kept) == count:
            break
        with suppress(*UNREADABLE):
            if (mask := photo.regions[0].source) and not mask.draw((0, 0)).any():
                skipped += 1
                continue
        kept.append(photo)
    return kept, skipped


def _manifest_entries(root: Path, category: str) -> list[Entry]:
    """All that the manifest says of the category, since a model that saw an image may have shaped every sample."""
    if not (root / MANIFEST).is_file():
        return []
    try:
        entries = read_manifest(root)["samples"]
        return [entry for entry in entries if fold(entry.get("category", category)) == fold(category)]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{root / MANIFEST} is damaged, so what the set was made from cannot be checked.") from None


def _named(path: object, pictures: Sequence[Picture]) -> Picture | None:
    """The picture that a manifest means, by its name or by a longer path in any letter case and with any slash."""
    text = "/" + fold(str(path)).replace("\\", "/")
    return next((picture for picture in pictures if text.endswith("/" + fold(picture.name))), None)


def _refuse_test_sources(root: Path, entries: list[Entry], case: Case) -> None:
    sources = {str(entry[key]) for entry in entries for key in ("normal", "reference") if entry.get(key)}
    support, test = case.support.normals + case.support.references, case.test_defects + case.test_normals
    # The longest name wins: `val/a.png` ends with `a.png` too.
    longest_first = sorted(support + test, key=lambda picture: -len(picture.name))
    held_out = {picture.name for picture in test}
    named = [picture.name for source in sources if (picture := _named(source, longest_first))]
    if leaks := sorted(held_out.intersection(named)):
        raise UserError(
            f"The manifest of {root} says that it was made from test images, so its scores would be false: "
            f"{', '.join(leaks)}. Make it from the images that `data check --json` lists as support."
        )


def _refuse_further_references(root: Path, entries: list[Entry], case: Case) -> None:
    used = defaultdict(set)
    for entry in entries:
        if entry.get("reference"):
            used[fold(str(entry.get("type", "")))].add(str(entry["reference"]))
    for defect_type in case.support.types:
        allowed, own = case.support.of_type(defect_type), used[fold(defect_type)]
        further = sorted(name for name in own if _named(name, allowed) is None)
        # With shots, each seed draws its own references. A set from others would add to them in `real+synthetic`.
        if further and (case.shots or len(own) > len(allowed)):
            raise UserError(
                f"{root} was made from more references than the table allows. For {case.title}, '{defect_type}' has "
                f"only {', '.join(picture.name for picture in allowed)}, and the set also uses {', '.join(further)}. "
                f"Make a set with the same --shots and --seed. A subfolder seed{case.seed} may hold this seed's."
            )


def _refuse_test_copies(root: Path, pictures: list[Picture], case: Case) -> None:
    tests = FrameIndex(case.test_defects + case.test_normals)
    known = FrameIndex(case.support.normals + case.support.references)
    copies = []
    for picture in pictures:
        test, distance = tests.nearest(picture)
        if distance < SAME_IMAGE and distance < known.nearest(picture)[1] / 2:
            copies.append(f"\n  {picture.name} is {test.name}")
    if copies:
        raise UserError(
            f"{root} holds copies of test images, so its scores would be false. Remove them:{''.join(copies)}"
        )
