"""VisA as distributed: types from `image_anno.csv`, and the official split of normals from `split_csv/1cls.csv`."""

from pathlib import Path

from defectbench.datasets.exports.tables import read_table
from defectbench.datasets.folders import IMAGE_SUFFIXES, child, fold, subfolders
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.records import Category, Photo, Region
from defectbench.runtime.errors import UserError


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    tables = [table for folder in subfolders(root) if (table := child(folder, "image_anno.csv"))]
    if not tables:
        return []
    official = child(child(root, "split_csv"), "1cls.csv")
    if official is None:
        raise UserError(f"{root} has no split_csv/1cls.csv, which holds VisA's split. It comes with the archive.")
    tested = {fold(_path(r["image"])) for r in read_table(official, ("split", "image")) if fold(r["split"]) == "test"}
    return [_category(root, table, tested) for table in tables]


def _path(cell: str) -> str:
    return cell.replace("\\", "/")


def _category(root: Path, table: Path, tested: set[str]) -> Category:
    category = Category(table.parent.name, table.parent, [], texture=False)
    for row in read_table(table, ("image", "label", "mask")):
        image, types = _path(row["image"]), [fold(name) for name in row["label"].split(",") if name.strip()]
        if not image.lower().endswith(IMAGE_SUFFIXES) and not row["mask"]:  # a note or a total under the table
            continue
        if not types:
            category.problems.append(f"{table.name}: {image} has no label")
        elif types == ["normal"]:
            category.photos.append(Photo(root / image, subset="test" if fold(image) in tested else "train"))
        else:
            mask = MaskFile(root / _path(row["mask"])) if row["mask"] else None
            regions = tuple(Region(name, mask) for name in types)
            category.photos.append(Photo(root / image, regions, unused="several types" * (len(types) > 1)))
    return category
