"""MVTec 3D-AD, of which the RGB images are used: `<subset>/<type>/{rgb,gt}`."""

from pathlib import Path

from defectbench.datasets.folders import child, subfolders
from defectbench.datasets.public.mvtec import typed_photos
from defectbench.datasets.records import Category


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    categories = []
    for folder in [root, *subfolders(root)]:
        if child(child(child(folder, "train"), "good"), "rgb"):
            photos = [
                photo
                for part in ("train", "validation", "test")
                for kind in subfolders(child(folder, part))
                for photo in typed_photos(
                    child(kind, "rgb"), child(kind, "gt"), kind.name, "test" if part == "test" else "train"
                )
            ]
            categories.append(Category(folder.name, folder, photos, texture=False))
    return categories
