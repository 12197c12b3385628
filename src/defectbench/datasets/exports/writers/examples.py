"""The images of a training set, real and synthetic, and the files that they get."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image

from defectbench.datasets.exports.backgrounds import Background
from defectbench.datasets.exports.formats import words
from defectbench.datasets.exports.instances import Instance, as_one_instance, mask_instances, real_instances
from defectbench.datasets.folders import fold
from defectbench.datasets.imaging.shapes import Bitmap
from defectbench.datasets.inspection import CheckedPhoto
from defectbench.datasets.picture import GOOD, Picture
from defectbench.datasets.records import COMBINED
from defectbench.datasets.synthetic import save_png
from defectbench.runtime.naming import file_name

PLACE_KEYS = ("image", "subset", "type")
"""Those of a manifest's entry that say where the image is, and not where it came from."""


@dataclass(frozen=True, kw_only=True)
class ExportedExample:
    """An image of the export. It is real, unless an earlier run made it."""

    item: CheckedPhoto
    picture: Picture
    subset: str

    @property
    def label(self) -> str:
        return self.item.label

    @property
    def name(self) -> PurePosixPath:
        """Its path in the export. An image that lay inside a LabelMe file takes that file's name."""
        name = PurePosixPath(self.item.name)
        return name.with_suffix(".png") if self.item.photo.embedded else name

    @property
    def origin(self) -> dict[str, Any]:
        earlier = {key: value for key, value in (self.item.photo.origin or {}).items() if key not in PLACE_KEYS}
        return {"kind": "real", "source": self.item.name} | earlier

    def instances(self) -> list[Instance]:
        with self.item.unchanged():
            return real_instances(self.item)

    def mask(self) -> np.ndarray:
        return self.picture.mask()

    def save(self, path: Path) -> None:
        """A copy of the file, unless a trainer might read other pixels from it than the labels were drawn on."""
        path.parent.mkdir(parents=True, exist_ok=True)
        photo = self.item.photo
        if not photo.embedded and not photo.ignored and not self.item.extremes and self.item.orientation == 1:
            with self.item.unchanged():
                shutil.copyfile(photo.path, path)
        elif path.suffix.lower() in (".jpg", ".jpeg", ".webp"):
            Image.fromarray(self.picture.image()).save(path, quality=100, subsampling=0, lossless=True)
        else:
            save_png(self.picture.image(), path)  # it follows the suffix, so a TIFF stays a TIFF


@dataclass(frozen=True, kw_only=True)
class SyntheticExample:
    picture: Picture
    name: PurePosixPath
    background: CheckedPhoto
    normal: Picture
    """The background as the method saw it."""
    reference: Picture
    from_model_made_mask: bool
    """The reference's mask was found inside a box."""
    seed: int
    box: tuple[float, ...] | None = None
    """The label's box, if the method says that the whole mask is one instance."""
    subset: str = "train"

    @property
    def origin(self) -> dict[str, Any]:
        sources = {"normal": self.normal.name, "reference": self.reference.name}
        mask = "model-made" if self.from_model_made_mask else "labelled"
        return {"kind": "synthetic", **sources, "reference_mask": mask, "seed": self.seed}

    @property
    def label(self) -> str:
        return self.picture.label if self.background.label in (GOOD, self.picture.label) else COMBINED

    def instances(self) -> list[Instance]:
        """The new defect and the background's labels. A box of a class like `ok` goes if the defect lies in it."""
        mask = self.picture.mask()

        def holds_defect(instance: Instance) -> bool:
            left, top, right, bottom = (max(0, round(side)) for side in instance.box)
            return bool(mask[top:bottom, left:right].any())

        with self.background.unchanged():
            real = real_instances(self.background)
        kept = [instance for instance in real if not (words.is_good_class(instance.label) and holds_defect(instance))]
        parts = mask_instances(Bitmap.pack(mask), self.picture.label)
        return kept + (parts if self.box is None else [as_one_instance(parts, self.box)])

    def mask(self) -> np.ndarray:
        with self.background.unchanged():
            return self.picture.mask() | self.background.mask()

    def image(self) -> np.ndarray:
        if isinstance(self.normal, Background):
            return self.normal.with_real_defects(self.picture)
        return self.picture.image()

    def save(self, path: Path) -> None:
        save_png(self.image(), path)


Example = ExportedExample | SyntheticExample


def file_paths(examples: Sequence[Example], folders: Sequence[str]) -> list[PurePosixPath]:
    """Each example's own name in its folder. Images that share a name go into subfolders named after their sources."""
    counts = Counter((folder, fold(example.name.stem)) for example, folder in zip(examples, folders, strict=True))
    paths, taken, copies = [], set(), Counter[str]()
    for example, folder in zip(examples, folders, strict=True):
        name, subfolder = example.name, ""
        if counts[folder, fold(name.stem)] > 1:
            sources = [part for part in name.parent.parts if part != ".." and not words.is_layout(part)]
            subfolder = file_name("-".join(sources)) if sources else ""
        path = PurePosixPath(folder, subfolder, name.name)
        wanted = fold(str(path.with_suffix("")))
        while (key := fold(str(path.with_suffix("")))) in taken:  # labels and masks drop the suffix
            copies[wanted] += 1
            path = PurePosixPath(folder, f"{subfolder or 'copy'}-{copies[wanted] + 1}", name.name)
        taken.add(key)
        paths.append(path)
    return paths
