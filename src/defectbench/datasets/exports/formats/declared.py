"""Which images an export declares as its own, and in which split: by `data.yaml` or by lists of names."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.formats.files import shared_depth, shared_ending, stated_path
from defectbench.datasets.exports.formats.findings import Findings
from defectbench.datasets.exports.tables import read_text
from defectbench.datasets.folders import IMAGE_SUFFIXES, fold
from defectbench.datasets.records import Subset
from defectbench.runtime.errors import UserError

LIST_NAME = re.compile(rf"(autosplit_)?({'|'.join(words.SUBSETS)}|default|trainval)(_list|\d{{4}})?")


def read(findings: Findings, yamls: dict[Path, dict[str, Any]]) -> list[Path]:
    """Fill `findings.declared`. Returns the lists of names that were used."""
    members: dict[Subset, set[Path]] = defaultdict(set)
    lists: list[Path] = []
    for source, document in yamls.items():
        own: dict[Subset, set[Path]] = defaultdict(set)
        for key, subset in words.SUBSETS.items():
            entries, base = document.get(key) or [], document.get("path", "")
            for entry in entries if isinstance(entries, list) else [entries]:
                if not isinstance(entry, str) or not isinstance(base, str):
                    raise UserError(f"In {source}, `path` must be a path, and `{key}` a path or a list of paths.")
                if target := _locate(findings, source, base, entry):
                    own[subset] |= _images(findings, target)
                    lists.append(target)
        for subset, images in _without_repeats(own).items():
            members[subset] |= images
    if not members:
        lists = [path for path in findings.files.with_suffix(".txt") if _is_split_list(findings, path)]
        for path in lists:
            members[words.subset_mentioned(path.stem)] |= _images(findings, path)
        members = _without_repeats(members)

    for subset in ("", "train", "test", "val"):  # of two splits that claim an image, the later one gets it
        for image in members.get(subset, ()):
            in_test_folder = words.subset_of(image.parent.relative_to(findings.files.root)) == "test"
            stays_test = subset == "val" and findings.declared.get(image) == "test" and in_test_folder
            findings.declared[image] = "test" if stays_test else subset
    return lists


def _without_repeats(members: dict[Subset, set[Path]]) -> dict[Subset, set[Path]]:
    """ultralytics insists on `val`, so people without a split give it their training images."""
    training = members.get("train")
    distinct = {name: images for name, images in members.items() if name == "train" or images != training}
    return {"": training} if training and len(distinct) == 1 < len(members) else distinct


def _is_split_list(findings: Findings, path: Path) -> bool:
    """Darknet's `train.txt`, or VOC's `ImageSets/Main/val.txt`."""
    return bool(LIST_NAME.fullmatch(fold(path.stem))) and not findings.files.named_like(path.stem)


def _locate(findings: Findings, source: Path, base: str, entry: str) -> Path | None:
    """The folder or list whose path ends like `entry`. Its start is often another machine's, or Roboflow's `../`."""
    files, wanted = findings.files, stated_path(base) / stated_path(entry)
    if wanted.name in ("", ".."):
        return source.parent
    is_list = wanted.suffix == ".txt"
    folders = {folder for image in files.photographs for folder in image.parents if folder.is_relative_to(files.root)}
    matches = {}
    for path in files.with_suffix(".txt") if is_list else sorted(folders):
        shared = shared_ending(path, wanted)
        # `valid/images` must not find `train/images`: every part that differs has to lie outside the export.
        own_parts = len(path.relative_to(source.parent if path.is_relative_to(source.parent) else files.root).parts)
        stated_parts = len([part for part in stated_path(entry).parts if part != ".."])
        if shared and shared >= min(own_parts, stated_parts):
            matches[path] = shared_depth(path / "_", source) >= len(source.parent.parts), shared, -own_parts
    if not matches:
        findings.notes.append(f"{files.name(source)} names {entry}, which is missing or has no images.")
    return max(matches, key=matches.__getitem__, default=None)


def _images(findings: Findings, target: Path) -> set[Path]:
    files = findings.files
    if target.is_dir():
        return {image for image in files.photographs if image.is_relative_to(target)}
    images, missing = set(), []
    for line in read_text(target).splitlines():
        if not (name := line.strip(" \t,;")):
            continue
        if found := files.find(name, target):
            images.update(found)
        elif stated_path(name).suffix in IMAGE_SUFFIXES:
            missing.append(name)
    if missing:
        findings.notes.append(f"{files.name(target)} lists images that were not found: {', '.join(missing[:5])}")
    return images
