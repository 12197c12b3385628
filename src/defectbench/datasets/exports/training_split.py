"""Divides a user's images into train, val and test for `augment`. No usable image is dropped."""

from dataclasses import dataclass

from defectbench.datasets.exports.formats.settle import listing
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD
from defectbench.datasets.split import Split, by_label, flatten, scenes, split_normals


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
    trained, held_out = (
        {r.label for i in part for r in i.photo.regions} for part in (split.train, split.val + split.test)
    )
    if untrained := sorted(held_out - trained):
        split.notes.append(f"No samples are made of {listing(untrained)}, which only held-out images show.")
    if not _good(split.train):
        split.notes.append("There are no good images to train on, so defects go on the free areas of labelled ones.")
    return split


def _divide(items: list[CheckedPhoto]) -> TrainingSplit:
    usable = flatten([flatten(scenes(own)) for own in by_label(items).values()])
    train = [item for item in usable if not item.photo.held_out]
    val, test = ([item for item in usable if item.photo.subset == name] for name in ("val", "test"))
    all_assigned = all(item.photo.subset for item in usable)
    if _defective(train) and (_defective(val + test) or (all_assigned and val + test)):
        notes = [] if val else ["The export has no validation set, so a trainer will validate on its test set."]
        return TrainingSplit(train, val, test, notes + _leak_notes(train, val + test))
    # MVTec AD's layout, for one, has all its defects in `test`. A test set is kept only beside a validation set.
    kept = test if _defective(val) else []
    cause = "no validation set with defects" if _defective(train) else "no defects in its training part"
    train, val = _own_split([item for item in usable if not (kept and item.photo.subset == "test")])
    notes = [f"The export has {cause}, so a quarter of each defect type is held out for validation."]
    if not _defective(val):
        notes = ["There are too few defects to hold any out, so validation has none."]
    return TrainingSplit(train, val, kept, notes + _leak_notes(train, kept))


def _own_split(items: list[CheckedPhoto]) -> tuple[list[CheckedPhoto], list[CheckedPhoto]]:
    """A quarter of each type and a fifth of the good images. Copies of a training image stay with it."""
    labelled = by_label(items)
    _, held_out = split_normals(labelled.pop(GOOD, []))
    for groups in map(scenes, labelled.values()):
        count = max(len(groups) // 4, 1) if len(groups) > 1 else 0
        held_out += flatten(groups[len(groups) - count :])
    names = {item.name for item in held_out}
    while leaks := _leaks([i for i in items if i.name not in names], [i for i in items if i.name in names]):
        names -= set(leaks)
    return [item for item in items if item.name not in names], [item for item in items if item.name in names]


def _leaks(train: list[CheckedPhoto], held_out: list[CheckedPhoto]) -> list[str]:
    seen = {key for item in train for key in (item.image_digest, item.photo.scene) if key}
    return [item.name for item in held_out if item.image_digest in seen or item.photo.scene in seen]


def _leak_notes(train: list[CheckedPhoto], held_out: list[CheckedPhoto]) -> list[str]:
    leaks = _leaks(train, held_out)
    return (
        [f"These held-out images repeat a training image, which flatters any score: {listing(leaks)}"] if leaks else []
    )


def _good(items: list[CheckedPhoto]) -> list[CheckedPhoto]:
    return [item for item in items if item.label == GOOD]


def _defective(items: list[CheckedPhoto]) -> list[CheckedPhoto]:
    return [item for item in items if item.label != GOOD]
