"""Reads a synthetic set made elsewhere, and refuses one that had more to learn from than its rivals."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from defectbench.benchmark.planning.cases import Case
from defectbench.datasets.catalog import problem_report
from defectbench.datasets.folders import IMAGE_FOLDERS, MASK_FOLDERS, child, fold
from defectbench.datasets.inspection import inspect_category
from defectbench.datasets.picture import NO_TYPE, Picture
from defectbench.datasets.public.mvtec import typed_photos
from defectbench.datasets.records import Category, Photo
from defectbench.datasets.synthetic import MANIFEST, Entry, read_manifest
from defectbench.evaluators.diagnostics.copies import FrameIndex
from defectbench.runtime.errors import UserError
from defectbench.runtime.naming import file_name
from defectbench.runtime.progress import say

SAME_IMAGE = 2.0
"""Grey levels between thumbnails: above what resizing and JPEG do."""


def read_outside_set(root: Path, case: Case, count: int) -> list[Picture]:
    """The first `count` samples of each type, from `root/seed<N>` if there is one."""
    root = child(root, f"seed{case.seed}") or root
    entries = _manifest_entries(root, case.support.category)
    _refuse_test_sources(root, entries, case)
    _refuse_further_references(root, entries, case)
    pictures = _read_pictures(root, case, count)
    _refuse_test_copies(root, pictures, case)
    return pictures


def _read_pictures(root: Path, case: Case, count: int) -> list[Picture]:
    name, types = case.support.category, case.support.types

    def samples_of(label: str) -> list[Photo]:
        folder = child(child(root, name, file_name(name)), label, file_name(label))
        return typed_photos(child(folder, *IMAGE_FOLDERS), child(folder, *MASK_FOLDERS), label, "")

    untyped, samples = samples_of(NO_TYPE), []
    for number, defect_type in enumerate(types):
        found = samples_of(defect_type) + untyped[number :: len(types)]
        if not found:
            raise UserError(f"{root} has no images in {name}/{defect_type}/image, with masks in mask/ beside it.")
        if len(found) < count:
            say(f"{root.name} has {len(found)} samples of {name}/{defect_type}, where other methods make {count}.")
        samples += found[:count]
    items, problems = inspect_category(Category(name, root, samples))
    if problems:
        raise problem_report(problems)
    return [item.picture(case.levels) for item in items]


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
