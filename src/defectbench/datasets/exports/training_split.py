"""Divides a user's images into train, val and test for `augment`. No usable image is dropped."""

from collections import Counter
from dataclasses import dataclass

from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD
from defectbench.datasets.split import HELD_OUT_NORMALS, Split, by_label, flatten, scenes
from defectbench.runtime.naming import listing


@dataclass(frozen=True)
class TrainingSplit:
    train: list[CheckedPhoto]
    val: list[CheckedPhoto]
    test: list[CheckedPhoto]
    notes: list[str]

    def as_split(self) -> Split:
        """With val and test as the held-out part."""
        held_out = self.val + self.test
        return Split(_good(self.train), _defective(self.train), _good(held_out), _defective(held_out))


def training_split(items: list[CheckedPhoto]) -> TrainingSplit:
    """The export's own split if it has one that can be trained on."""
    split = _divide(items)
    held_out = split.val + split.test
    seen = {key for item in split.train for key in (item.image_digest, item.photo.scene) if key}
    if leaks := [item.name for item in held_out if {item.image_digest, item.photo.scene} & seen]:
        split.notes.append(
            "These held-out images repeat a training image or are of its group, which flatters any score. "
            f"Your split is kept: {listing(leaks)}"
        )
    if untrained := sorted(_counts(held_out).keys() - _counts(split.train).keys() - {GOOD}):
        split.notes.append(f"No samples are made of {listing(untrained)}, which only held-out images show.")
    if not _good(split.train):
        split.notes.append("There are no good images to train on, so defects go on the free areas of labelled ones.")
    return split


def _divide(items: list[CheckedPhoto]) -> TrainingSplit:
    usable = flatten([flatten(scenes(own)) for own in by_label(items).values()])
    train = [item for item in usable if not item.photo.held_out]
    val, test = ([item for item in usable if item.photo.subset == name] for name in ("val", "test"))
    if _defective(train) and (_defective(val) or (val and all(item.photo.subset for item in usable))):
        return TrainingSplit(train, val, test, [])
    cause = "no validation set with defects" if _defective(train) else "no defects in its training part"
    if not _defective(train + val):  # as in MVTec AD's layout
        cause, test = "all its defects in its test set, which therefore cannot stay one", []
    train, val = _own_split([item for item in usable if not test or item.photo.subset != "test"])
    note = f"The export has {cause}. So a quarter of each defect type is held out for validation."
    if not _defective(val):
        note = "There are too few separate defects to hold any out, so validation has none."
    return TrainingSplit(train, val, test, [note])


def _own_split(items: list[CheckedPhoto]) -> tuple[list[CheckedPhoto], list[CheckedPhoto]]:
    """The last quarter of each class, and the held-out good images or else a fifth of them, in whole groups."""
    groups, totals = scenes(items), _counts(items)
    wanted = {label: max(1, total // 4) for label, total in totals.items()}
    marked = sum(item.photo.held_out for item in _good(items))
    wanted[GOOD] = marked if 0 < marked < totals[GOOD] else max(1, int(totals[GOOD] * HELD_OUT_NORMALS))
    taken, names = Counter[str](), set[str]()
    groups.sort(key=lambda group: bool(_defective(group)))
    for group in reversed(groups):
        own = _counts(group)
        is_wanted = any(taken[label] < wanted[label] for label in own.keys() - {GOOD} or own)
        most = {label: min(totals[label] - 1, max(wanted[label], totals[label] / 2)) for label in own}
        if is_wanted and all(taken[label] + own[label] <= most[label] for label in own):
            taken += own
            names |= {item.name for item in group}
    return [item for item in items if item.name not in names], [item for item in items if item.name in names]


def _counts(items: list[CheckedPhoto]) -> Counter[str]:
    """The images of each class."""
    return Counter(label for item in items for label in {region.label for region in item.photo.regions} or [GOOD])


def _good(items: list[CheckedPhoto]) -> list[CheckedPhoto]:
    return [item for item in items if item.label == GOOD]


def _defective(items: list[CheckedPhoto]) -> list[CheckedPhoto]:
    return [item for item in items if item.label != GOOD]
