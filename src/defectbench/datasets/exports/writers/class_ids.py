"""The ids that a training set gives to the classes: the export's own, wherever it has some."""

from collections.abc import Iterable
from dataclasses import dataclass

from defectbench.datasets.exports.instances import Instance
from defectbench.datasets.folders import fold
from defectbench.datasets.records import Classes
from defectbench.runtime.errors import UserError

MAX_YOLO_ID = 10_000


@dataclass(frozen=True)
class ClassIds:
    names: dict[int, str]
    usual: dict[str, int]
    """The id of each name. Roboflow often gives an unused parent class the name of its only child."""

    @classmethod
    def assign(cls, classes: Classes, used: Iterable[tuple[str, int | None]], first_id: int) -> "ClassIds":
        """`used` holds each label with the id in its file. Classes without ids are numbered from `first_id`."""
        names = dict(classes.names) if classes.numbered else dict(enumerate(classes.names.values(), first_id))
        usual = {fold(name): key for key, name in reversed(names.items())}
        for label, key in sorted(set(used), key=lambda pair: (pair[0], pair[1] or 0)):
            if key is not None and classes.numbered and fold(names.get(key, "")) == fold(label):
                usual[fold(label)] = key
            elif fold(label) not in usual:
                usual[fold(label)] = max(names, default=first_id - 1) + 1
                names[usual[fold(label)]] = label
        return cls(dict(sorted(names.items())), usual)

    def of(self, instance: Instance) -> int:
        """The id in its file, unless that stands for another class here."""
        key = instance.class_id
        return (
            key
            if key is not None and fold(self.names.get(key, "")) == fold(instance.label)
            else self.usual[fold(instance.label)]
        )

    def without_gaps(self) -> dict[int, str]:
        """ultralytics wants a name for every id from 0 on."""
        if (last := max(self.names)) > MAX_YOLO_ID:
            raise UserError(f"The class id {last} is too large for YOLO, which numbers from 0. Use --format coco.")
        return {key: self.names.get(key, f"unused_{key}") for key in range(last + 1)}
