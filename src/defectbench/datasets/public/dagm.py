"""DAGM 2007: `ClassN/{Train,Test}`, where `Label/Labels.txt` tells normal from defective."""

from pathlib import Path

from defectbench.datasets.exports.tables import read_rows
from defectbench.datasets.folders import IMAGE_SUFFIXES, child, files, fold, subfolders
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.records import UNTYPED, Category, Photo, Region, Subset

REFERENCES = 5


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    return [_category(f) for f in [root, *subfolders(root)] if child(child(f, "Train"), "Label")]


def _category(folder: Path) -> Category:
    category = Category(folder.name, folder, [], texture=True, reference_count=REFERENCES)
    subsets: tuple[Subset, ...] = ("train", "test")
    for subset in subsets:
        images = child(folder, subset)
        table = child(child(images, "Label"), "Labels.txt")
        if images is None or table is None:
            category.problems.append(f"{subset.title()}/Label/Labels.txt is missing")
            continue
        present = {fold(path.name): path for path in files(images)}
        if not (rows := read_rows(table)):
            category.problems.append(f"{images.name}/Label/{table.name} is empty")
        for number, cells in rows:
            if not any(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells):  # the first line, or a title
                continue
            if len(cells) < 5 or cells[1] not in ("0", "1"):
                category.problems.append(
                    f"{images.name}/Label/{table.name}, line {number}: not id, 0 or 1, image, 0, mask"
                )
                continue
            mask = MaskFile(present[fold(cells[4])]) if fold(cells[4]) in present else None
            regions = (Region(UNTYPED, mask),) if cells[1] == "1" else ()
            category.photos.append(Photo(present.get(fold(cells[2]), images / cells[2]), regions, subset))
    return category
