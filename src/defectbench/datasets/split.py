"""Divides a category into what may be learnt from and what is held out."""

from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from defectbench.datasets.folders import natural
from defectbench.datasets.imaging.images import IntensityRange, range_for
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD
from defectbench.runtime.hashing import derive_seed

HELD_OUT_NORMALS = Fraction(1, 5)


@dataclass(frozen=True)
class SplitRule:
    references: Fraction = Fraction(1, 3)
    """The first share of each type, rounded down, at least one."""
    validation: Fraction = Fraction(0)
    """The next share, which nothing reads: no checkpoint is picked."""


@dataclass(frozen=True)
class Split:
    normals: list[CheckedPhoto]
    references: list[CheckedPhoto]
    test_normals: list[CheckedPhoto]
    test_defects: list[CheckedPhoto]
    notes: list[str] = field(default_factory=list)

    @property
    def support(self) -> list[CheckedPhoto]:
        return self.normals + self.references

    @property
    def test(self) -> list[CheckedPhoto]:
        return self.test_defects + self.test_normals


def intensity_range(splits: list[Split]) -> IntensityRange | None:
    """One range for all 16-bit images, found without looking at a held-out one."""
    values = [value for split in splits for item in split.support for value in item.extremes or ()]
    return range_for(min(values), max(values)) if values else None


def scenes(items: list[CheckedPhoto]) -> list[list[CheckedPhoto]]:
    """In order of name, those that the dataset marks for training first."""
    groups: dict[str, list[CheckedPhoto]] = {}
    for item in sorted(items, key=lambda item: (item.photo.held_out, natural(item.name))):
        groups.setdefault(item.photo.scene or item.name, []).append(item)
    return list(groups.values())


def flatten(groups: list[list[CheckedPhoto]]) -> list[CheckedPhoto]:
    """The items of all the groups, in order."""
    return [item for group in groups for item in group]


def by_label(items: list[CheckedPhoto]) -> dict[str, list[CheckedPhoto]]:
    """The usable items under each label, in the order of the labels."""
    usable = [item for item in items if not item.photo.unused]
    return {label: [item for item in usable if item.label == label] for label in sorted({i.label for i in usable})}


def split_normals(normals: list[CheckedPhoto]) -> tuple[list[CheckedPhoto], list[CheckedPhoto]]:
    """The dataset's own split if it has one; otherwise the last fifth is held out."""
    held_out = [item for item in normals if item.photo.held_out]
    if 0 < len(held_out) < len(normals):
        return flatten(scenes([item for item in normals if not item.photo.held_out])), flatten(scenes(held_out))
    groups = scenes(normals)
    cut = len(groups) - max(int(len(groups) * HELD_OUT_NORMALS), len(groups) > 1)
    return flatten(groups[:cut]), flatten(groups[cut:])


def without_leaks(split: Split) -> Split:
    """Drop held-out images that repeat a support image or its scene. The support never depends on them."""
    seen = {item.image_digest for item in split.support} | {item.photo.scene for item in split.support} - {""}
    leaks = [item.name for item in split.test if {item.image_digest, item.photo.scene} & seen]
    return replace(
        split,
        test_normals=[item for item in split.test_normals if item.name not in leaks],
        test_defects=[item for item in split.test_defects if item.name not in leaks],
        notes=split.notes + [f"{name} repeats a training image, so it is not used." for name in leaks],
    )


def benchmark_split(items: list[CheckedPhoto], rule: SplitRule, reference_count: int | None = None) -> Split:
    """The first share of each type becomes the references, and the rest is tested on."""
    labelled = by_label(items)
    normals, test_normals = split_normals(labelled.pop(GOOD, []))
    references, test, notes = [], [], []
    for label, defects in labelled.items():
        groups = scenes(defects)
        if len(groups) < 2:
            notes.append(f"'{label}' has too few defects to test on, so it is left out of the scores.")
            continue
        fixed = reference_count if rule == SplitRule() else None
        cut = max(1, min(fixed or int(len(groups) * rule.references), len(groups) - 1))
        references += flatten(groups[:cut])
        test += flatten(groups[min(cut + int(len(groups) * rule.validation), len(groups) - 1) :])
    split = without_leaks(Split(normals, references, test_normals, test, notes))
    for label in sorted({item.label for item in references} - {item.label for item in split.test_defects}):
        split.notes.append(f"'{label}' has no distinct defect left to test on, so it is left out of the scores.")
    return split


def draw_shots(references: list[CheckedPhoto], shots: int, seed: int) -> list[CheckedPhoto]:
    """`shots` of each type, or all there are. For one seed, fewer shots are a subset of more."""
    drawn = []
    for label, pool in by_label(references).items():
        order = np.random.default_rng(derive_seed("shots", seed, label)).permutation(len(pool))
        drawn += [pool[i] for i in sorted(order[:shots])]
    return drawn
