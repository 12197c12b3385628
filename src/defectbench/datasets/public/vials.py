"""MVTec AD 2's public vial category, which stands in for the TF-IDG paper's unpublished vial set."""

from dataclasses import replace
from pathlib import Path

from defectbench.datasets.folders import child, subfolders
from defectbench.datasets.public.mvtec import typed_photos
from defectbench.datasets.records import UNTYPED, Category

PAPER_TYPES = {"BE", "BB", "CE", "CS", "CA", "BA"}


def load(root: Path) -> list[Category]:
    """The categories in the folder, or none if it is not in this layout."""
    folder = next((f for f in [root, *subfolders(root)] if f.name.lower() == "vial" and child(f, "test_public")), root)
    public = child(folder, "test_public")
    if public is None:
        return []
    photos = [s for part in ("train", "validation") for s in typed_photos(child(folder, part), None, "good", "train")]
    shots = typed_photos(child(public, "good"), None, "good", "test")
    shots += typed_photos(child(public, "bad"), child(child(public, "ground_truth"), "bad"), UNTYPED, "test")
    # `007_regular` and `007_overexposed` are one vial.
    photos += [replace(s, scene=f"{s.path.parent.name}/{s.path.stem.partition('_')[0]}") for s in shots]
    return [Category("vial", folder, photos, texture=False)]
