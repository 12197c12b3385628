"""The cases of `augment`: every training defect is a reference, and labelled images can stand in for good ones."""

from dataclasses import dataclass, field, replace

from defectbench.benchmark.config.settings import DataConfig
from defectbench.benchmark.planning.cases import Case, make_case
from defectbench.datasets.exports.backgrounds import Background
from defectbench.datasets.exports.boxes import with_defects_found
from defectbench.datasets.imaging.images import IntensityRange
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.records import Category
from defectbench.datasets.split import Split, by_label, flatten
from defectbench.runtime.progress import track


@dataclass
class OwnCases:
    category: Category
    config: DataConfig
    levels: IntensityRange | None
    _references: dict[str, list[CheckedPhoto]] = field(default_factory=dict)

    def references(self, item: CheckedPhoto) -> list[CheckedPhoto]:
        """The image once for each defect type in it, with each box narrowed to its defect."""
        if item.name not in self._references:
            self._references[item.name] = with_defects_found(item, self.levels).by_type()
        return self._references[item.name]

    def case(self, split: Split, seed: int) -> Case:
        """The held-out images keep the user's own labels."""
        parts = [part for item in track(split.references, "references") for part in self.references(item)]
        support = replace(
            split, normals=split.normals or split.references, references=flatten([*by_label(parts).values()])
        )
        case = make_case(self.category, support, self.config, self.levels, seed)
        if split.normals:
            return case
        backgrounds = tuple(map(Background.of, case.support.normals))
        return replace(case, support=replace(case.support, normals=backgrounds))
