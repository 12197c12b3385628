"""Decodes every image and mask of a category once, before any training, and lists all that is wrong."""

import hashlib
import os
import pickle
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import UnidentifiedImageError

from defectbench.datasets.imaging.images import IntensityRange, orient, orient_points, read_image, to_rgb
from defectbench.datasets.imaging.masks import MaskFile, MaskValue
from defectbench.datasets.imaging.shapes import Bitmap, Shape
from defectbench.datasets.picture import GOOD, DrawnDefect, Picture, pixel_digest
from defectbench.datasets.records import Category, Photo, Region
from defectbench.runtime import memo
from defectbench.runtime.cores import cores
from defectbench.runtime.hashing import digest, file_digest
from defectbench.runtime.progress import track

UNREADABLE = (OSError, ValueError, SyntaxError, KeyError, TypeError, OverflowError)


@dataclass(frozen=True)
class CheckedPhoto:
    """A photo that has been read."""

    photo: Photo
    name: str
    size: tuple[int, int]
    orientation: int
    image_digest: str
    peak: int | None
    """The largest value of a 16-bit image."""
    mask_digest: str = ""
    defect_pixels: int = 0
    drawn: tuple[tuple[str, DrawnDefect], ...] = ()
    """Each instance with its type, once the item has been made a reference."""
    labelled: Bitmap | None = None
    """The user's labels of all types, likewise."""

    @property
    def label(self) -> str:
        return self.photo.label

    def mask(self) -> np.ndarray:
        """All its defects."""
        mask, seen = np.zeros(self.size, bool), set()
        for region in self.photo.regions:
            if (drawn := self.draw(region)).any():
                mask |= drawn
                seen.add(region.label)
        for region in self.photo.regions:
            if region.label not in seen:
                raise ValueError(f"{_name_of(region)} is empty; mark the defect, or move the image to the good ones")
        return mask

    def draw(self, region: Region) -> np.ndarray:
        """One region's mask on the upright image."""
        if region.source is None:
            raise ValueError("its mask is missing; add one, or move the image to the good ones")
        where = _name_of(region)
        try:
            mask = region.source.draw(self.size)
        except UNREADABLE as error:
            raise ValueError(f"{where} is unreadable: {describe_unreadable(error)}") from error
        # Labels drawn by a tool that ignores EXIF have the stored image's sides.
        if mask.shape != self.size and (mask := orient(mask, self.orientation)).shape != self.size:
            raise ValueError(f"it is {self.size[1]}×{self.size[0]} but {where} is {mask.shape[1]}×{mask.shape[0]}")
        return mask

    def upright(self, region: Region, points: np.ndarray) -> np.ndarray:
        """(n, 2) points of a region's shape, on the upright image."""
        is_sideways = isinstance(region.source, Shape) and region.source.size not in (None, self.size)
        return orient_points(points, self.orientation, self.size) if is_sideways else points

    def by_type(self) -> list["CheckedPhoto"]:
        """This image once for each defect type in it."""
        labels = sorted({region.label for region in self.photo.regions})
        if len(labels) < 2:
            return [self]
        parts = [replace(self.photo, regions=tuple(r for r in self.photo.regions if r.label == n)) for n in labels]
        return [replace(self, photo=part).measured() for part in parts]

    def measured(self) -> "CheckedPhoto":
        for region in self.photo.good_regions:
            self.draw(region)  # so that a faulty one is reported before any training
        if not self.photo.regions:
            return self
        mask = self.mask()
        return replace(self, mask_digest=pixel_digest(np.packbits(mask)), defect_pixels=int(mask.sum()))

    def picture(self, levels: IntensityRange | None) -> Picture:
        digest = f"{self.image_digest}-{self.mask_digest}" + (f"-{levels}" if self.peak is not None else "")
        types = {region.label for region in self.photo.regions}
        drawn = tuple(defect for label, defect in self.drawn if label in types)
        reader = _Reader(self, levels)
        return Picture(self.name, self.label, digest, self.size, reader, self.photo.scene, drawn, self.labelled)


@dataclass(frozen=True)
class _Reader:
    item: CheckedPhoto
    levels: IntensityRange | None

    def image(self) -> np.ndarray:
        pixels, _ = read_image(self.item.photo.path, self.item.photo.embedded)
        if pixel_digest(pixels) != self.item.image_digest:
            raise OSError(f"{self.item.name} changed during the run; run the command again")
        return to_rgb(pixels, self.levels)

    def mask(self) -> np.ndarray:
        mask = self.item.mask()
        if pixel_digest(np.packbits(mask)) != self.item.mask_digest:
            raise OSError(f"the mask of {self.item.name} changed during the run; run the command again")
        return mask


def inspect_photo(photo: Photo, root: Path) -> CheckedPhoto | str:
    """The item, or a line that says what is wrong with it."""
    name = Path(os.path.relpath(photo.path, root)).as_posix()
    try:
        size, *others = _facts(photo, name)
    except ValueError as error:
        return f"{name}: {error}"
    return CheckedPhoto(photo, name, tuple(size), *others)


def _facts(photo: Photo, name: str) -> list[Any]:
    """The fields of the photo's item from `size` on. Files that were decoded before are only read."""
    sources = [region.source for region in photo.regions + photo.good_regions]
    files = [photo.path, *(source.path for source in sources if isinstance(source, MaskFile | MaskValue))]
    contents = [file_digest(path) if os.access(path, os.R_OK) and path.is_file() else "" for path in files]
    key = digest(contents, photo.embedded, len(photo.regions), hashlib.sha256(pickle.dumps(sources)).hexdigest())
    return memo.recall(key, lambda: _decode(photo, name))


def _decode(photo: Photo, name: str) -> list[Any]:
    try:
        pixels, orientation = read_image(photo.path, photo.embedded)
    except UNREADABLE as error:
        raise ValueError(f"unreadable: {describe_unreadable(error)}") from error
    peak = int(pixels.max()) if pixels.dtype == np.uint16 else None
    item = CheckedPhoto(photo, name, pixels.shape[:2], orientation, pixel_digest(pixels), peak).measured()
    return [item.size, item.orientation, item.image_digest, item.peak, item.mask_digest, item.defect_pixels]


def inspect_category(category: Category) -> tuple[list[CheckedPhoto], list[str]]:
    """The images that could be read, and a line for every fault."""
    with ThreadPoolExecutor(min(4, cores())) as pool:
        futures: Sequence = [pool.submit(inspect_photo, photo, category.root) for photo in category.photos]
        try:
            results = [future.result() for future in track(futures, f"reading {category.name}")]
        finally:
            pool.shutdown(cancel_futures=True)
    items = [result for result in results if isinstance(result, CheckedPhoto)]
    problems = category.problems + [result for result in results if isinstance(result, str)]
    return _without_false_goods(items) if category.is_export else items, problems


def _without_false_goods(items: list[CheckedPhoto]) -> list[CheckedPhoto]:
    """A copy of a defective image is not good, whatever its own labels lack."""
    defective = {item.image_digest for item in items if item.photo.regions}
    reason = "the same picture has a labelled defect in another file"
    return [
        replace(item, photo=replace(item.photo, unlabelled=True, unused=reason))
        if item.label == GOOD and item.image_digest in defective
        else item
        for item in items
    ]


def _name_of(region: Region) -> str:
    return f"its mask {region.source.path.name}" if isinstance(region.source, MaskFile | MaskValue) else "its label"


def describe_unreadable(error: Exception) -> str:
    """Why a file could not be read, without its path."""
    if isinstance(error, UnidentifiedImageError):
        return "not an image file"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
