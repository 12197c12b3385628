"""MVTec AD's layout, with any file names: `train/good`, `test/<type>` and `ground_truth/<type>`."""

from collections import Counter, defaultdict
from pathlib import Path

from defectbench.datasets.folders import GOOD_NAMES, MASK_ENDING, child, files, fold, natural, relative_name, subfolders
from defectbench.datasets.imaging.masks import MaskFile, MaskReading
from defectbench.datasets.records import Category, Photo, Region, Subset

TEXTURES = ("carpet", "grid", "leather", "tile", "wood")
PARTS: dict[str, Subset] = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
MAX_DEPTH = 3
"""Of a category below the folder that the user gives. Each unpacked archive may add a level."""


def is_category(folder: Path) -> bool:
    """Whether the folder holds one category in this layout."""
    good = any(child(child(folder, part), *GOOD_NAMES) for part in ("train", "test"))
    return good or bool(child(folder, "ground_truth") and child(folder, "test"))


def typed_photos(
    images: Path | None, masks: Path | None, label: str, subset: Subset, reading: MaskReading = "binary"
) -> list[Photo]:
    """The images of one type, each with its masks."""
    paths = files(images)
    if images is None or fold(label) in GOOD_NAMES:
        return [Photo(path, subset=subset) for path in paths]
    by_place = {fold(relative_name(path.with_suffix(""), images)): path for path in paths}
    stems = Counter(fold(path.stem) for path in paths)
    by_name = {fold(path.stem): path for path in paths if stems[fold(path.stem)] == 1} | by_place
    found = defaultdict(list)
    for mask in files(masks):
        place = fold(relative_name(mask.with_suffix(""), masks or images))
        folder, _, stem = place.rpartition("/")
        # MVTec LOCO has a folder of masks for each image.
        names = place, MASK_ENDING.sub("", place), folder, stem, MASK_ENDING.sub("", stem)
        found[next((by_name[name] for name in names if name in by_name), None)].append(MaskFile(mask, reading))
    return [Photo(path, tuple(Region(label, mask) for mask in found.get(path, [None])), subset) for path in paths]


def load_category(folder: Path, reading: MaskReading = "binary") -> Category:
    """The images of one category, each with its masks."""
    category = Category(folder.name, folder, [])
    for part, subset in PARTS.items():
        masks = child(folder, f"ground_truth_{part}", "ground_truth")
        for images in subfolders(child(folder, part)):
            category.photos += typed_photos(images, child(masks, images.name), images.name, subset, reading)
    uses = Counter(region.source for photo in category.photos for region in photo.regions)
    for mask, count in uses.items():
        if isinstance(mask, MaskFile) and count > 1:
            cause = "images of several splits have this name; put each split's masks in ground_truth_<split>"
            category.problems.append(f"{relative_name(mask.path, folder)}: {cause}")
    return category


def find_categories(root: Path, reading: MaskReading = "binary") -> list[Category]:
    """Those in and below the folder. Two of one name are called by their paths."""
    level, folders = [root], list[Path]()
    for _ in range(MAX_DEPTH + 1):
        folders += filter(is_category, level)
        level = [below for folder in level if folder not in folders for below in subfolders(folder)]
    distinct = {folder.resolve(): folder for folder in reversed(folders)}  # a link may lead to one again
    categories = [load_category(folder, reading) for folder in sorted(distinct.values(), key=natural)]
    names = Counter(fold(category.name) for category in categories)
    for category in categories:
        if names[fold(category.name)] > 1:
            category.name = relative_name(category.root, root)
    return categories


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    categories = find_categories(root)
    for category in categories:
        category.texture = category.name in TEXTURES
    return categories
