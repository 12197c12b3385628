"""MVTec AD's layout, with any file names: `train/good`, `test/<type>` and `ground_truth/<type>`."""

from pathlib import Path

from defectbench.datasets.folders import GOOD_NAMES, child, files, fold, masks_by_stem, subfolders
from defectbench.datasets.imaging.masks import MaskFile
from defectbench.datasets.records import Category, Photo, Region, Subset

TEXTURES = ("carpet", "grid", "leather", "tile", "wood")


def is_category(folder: Path) -> bool:
    """Whether the folder holds one category in this layout."""
    good = any(child(child(folder, part), *GOOD_NAMES) for part in ("train", "test"))
    return good or bool(child(folder, "ground_truth") and child(folder, "test"))


def typed_photos(images: Path | None, masks: Path | None, label: str, subset: Subset) -> list[Photo]:
    """The images of one type, each with the mask of its name."""
    if fold(label) in GOOD_NAMES:
        return [Photo(path, subset=subset) for path in files(images)]
    found = {stem: MaskFile(path) for stem, path in masks_by_stem(files(masks)).items()}
    return [Photo(path, (Region(label, found.get(fold(path.stem))),), subset) for path in files(images)]


def load_category(folder: Path) -> Category:
    """The images of one category, each with its mask."""
    photos = []
    parts: list[tuple[Subset, tuple[str, ...]]] = [
        ("train", ("ground_truth_train", "ground_truth")),
        ("test", ("ground_truth",)),
    ]
    for subset, mask_folders in parts:
        for images in subfolders(child(folder, subset)):
            photos += typed_photos(images, child(child(folder, *mask_folders), images.name), images.name, subset)
    return Category(folder.name, folder, photos)


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    categories = [load_category(f) for f in ([root] if is_category(root) else subfolders(root)) if is_category(f)]
    for category in categories:
        category.texture = category.name in TEXTURES
    return categories
