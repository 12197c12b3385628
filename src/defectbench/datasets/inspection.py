"""Decodes every image and mask of a category once, before any training, and lists all that is wrong."""

import hashlib
import os
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import UnidentifiedImageError

from defectbench.datasets.folders import relative_name
from defectbench.datasets.imaging.fingerprints import fingerprint
from defectbench.datasets.imaging.images import IntensityRange, orient, orient_points, read_image, to_rgb
from defectbench.datasets.imaging.masks import MaskFile, MaskValue
from defectbench.datasets.imaging.shapes import Bitmap, Shape, painted
from defectbench.datasets.picture import GOOD, DrawnDefect, Picture, pixel_digest
from defectbench.datasets.records import Category, Photo, Region
from defectbench.runtime import memo
from defectbench.runtime.cores import cores
from defectbench.runtime.errors import UserError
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
    extremes: Sequence[int] | None
    """The smallest and largest value of a 16-bit image, dead and hot pixels aside."""
    mask_digest: str = ""
    defect_pixels: int = 0
    fingerprint: str = ""
    """For finding near-duplicates."""
    file_digests: tuple[tuple[Path, str], ...] = ()
    """Of the image's file and its masks', as they were checked."""
    drawn: tuple[tuple[str, DrawnDefect], ...] = ()
    """Each instance with its type, once the item has been made a reference."""
    labelled: Bitmap | None = None
    """The user's labels of all types, likewise."""

    @property
    def label(self) -> str:
        return self.photo.label

    def mask(self) -> np.ndarray:
        """All its defects."""
        bitmaps = [(region, self.bitmap(region)) for region in self.photo.regions]
        seen = {region.label for region, bitmap in bitmaps if bitmap.bits}
        for region in self.photo.regions:
            if region.label not in seen:
                raise ValueError(f"{_name_of(region)} is empty; mark the defect, or move the image to the good ones")
        return painted((bitmap for _, bitmap in bitmaps), self.size)

    def bitmap(self, region: Region) -> Bitmap:
        """One region's pixels on the upright image."""
        source, where = region.source, _name_of(region)
        if source is None:
            raise ValueError("its mask is missing; add one, or move the image to the good ones")
        try:
            if isinstance(source, Shape) and source.size in (None, self.size):
                return source.bitmap(self.size)
            mask = source.draw(self.size)
        except UNREADABLE as error:
            raise ValueError(f"{where} is unreadable: {describe_unreadable(error)}") from error
        # Labels drawn by a tool that ignores EXIF have the stored image's sides.
        if mask.shape != self.size and (mask := orient(mask, self.orientation)).shape != self.size:
            raise ValueError(f"it is {self.size[1]}×{self.size[0]} but {where} is {mask.shape[1]}×{mask.shape[0]}")
        return Bitmap.pack(mask)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A block that reads its files. It fails unless they are still the bytes that were checked."""
        try:
            yield
        finally:
            if any(_digest_of(path) != then for path, then in self.file_digests):
                raise UserError(f"{self.name} or its mask changed during the run. Run the command again.")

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
        for region in self.photo.other_regions + self.photo.ignored:
            self.bitmap(region)  # so that a faulty one is reported before any training
        if not self.photo.regions:
            return self
        mask = self.mask()
        return replace(self, mask_digest=pixel_digest(np.packbits(mask)), defect_pixels=int(mask.sum()))

    def picture(self, levels: IntensityRange | None) -> Picture:
        digest = f"{self.image_digest}-{self.mask_digest}" + (f"-{levels}" if self.extremes else "")
        digest += "".join(f"-{pixel_digest(np.array(self.bitmap(area).box))}" for area in self.photo.ignored)
        types = {region.label for region in self.photo.regions}
        drawn = tuple(defect for label, defect in self.drawn if label in types)
        reader = _Reader(self, levels)
        return Picture(self.name, self.label, digest, self.size, reader, self.photo.scene, drawn, self.labelled)


@dataclass(frozen=True)
class _Reader:
    item: CheckedPhoto
    levels: IntensityRange | None

    def image(self) -> np.ndarray:
        photo = self.item.photo
        with self.item.unchanged():
            image = to_rgb(read_image(photo.path, photo.embedded)[0], self.levels)
            if not photo.ignored:
                return image
            blank = painted(map(self.item.bitmap, photo.ignored), self.item.size) & ~self.item.mask()
        return np.where(blank[..., None], np.median(image[::4, ::4], (0, 1)).astype(np.uint8), image)

    def mask(self) -> np.ndarray:
        with self.item.unchanged():
            return self.item.mask()


def inspect_photo(photo: Photo, root: Path) -> CheckedPhoto | str:
    """The item, or a line that says what is wrong with it. Files that were decoded before are only read."""
    name = relative_name(photo.path, root)
    if name.encode(errors="replace").decode() != name:
        return f"{name}: its name is not UTF-8, so no label file can hold it; rename it"
    sources = [region.source for region in photo.regions + photo.other_regions + photo.ignored]
    files = [photo.path, *(source.path for source in sources if isinstance(source, MaskFile | MaskValue))]
    digests = {path: _digest_of(path) for path in dict.fromkeys(files)}
    labels = hashlib.sha256(pickle.dumps(sources)).hexdigest()
    key = digest(list(digests.values()), photo.embedded, len(photo.regions), labels)
    try:
        size, *facts = memo.recall(key, lambda: _decode(photo, name))
    except ValueError as error:
        return f"{name}: {error}"
    return replace(CheckedPhoto(photo, name, tuple(size), *facts), file_digests=tuple(digests.items()))


def _digest_of(path: Path) -> str:
    return file_digest(path) if os.access(path, os.R_OK) and path.is_file() else ""


def _decode(photo: Photo, name: str) -> list[Any]:
    """The fields of the photo's item from `size` to `fingerprint`."""
    try:
        pixels, orientation = read_image(photo.path, photo.embedded)
    except UNREADABLE as error:
        raise ValueError(f"unreadable: {describe_unreadable(error)}") from error
    extremes = None
    if pixels.dtype == np.uint16:
        extremes = [int(value) for value in cv2.minMaxLoc(cv2.medianBlur(pixels, 5))[:2]]
    item = CheckedPhoto(photo, name, pixels.shape[:2], orientation, pixel_digest(pixels), extremes).measured()
    look = fingerprint(pixels, item.mask())
    return [item.size, item.orientation, item.image_digest, extremes, item.mask_digest, item.defect_pixels, look]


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
        replace(item, photo=replace(item.photo, doubt="label", unused=reason))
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
