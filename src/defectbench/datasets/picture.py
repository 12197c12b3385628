"""An image and its mask as methods and evaluators see them: pixels on demand, and no path."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Protocol

import numpy as np
from cachetools import LRUCache

from defectbench.datasets.imaging.shapes import Bitmap, Polygon, painted

GOOD = "good"
NO_TYPE = "untyped_mark"
"""The label of a sample that is a defect of no known type."""
CACHE_BYTES = 192 * 2**20

_cache: LRUCache = LRUCache(CACHE_BYTES, getsizeof=lambda array: array.nbytes)
_cache_lock = Lock()  # evaluators decode in several threads


class Pixels(Protocol):
    def image(self) -> np.ndarray: ...

    def mask(self) -> np.ndarray: ...


def pixel_digest(array: np.ndarray) -> str:
    """Of an array's shape and values."""
    content = hashlib.sha256(str(array.shape).encode())
    content.update(np.ascontiguousarray(array).data)
    return content.hexdigest()[:20]


@dataclass(frozen=True)
class DrawnDefect:
    """One instance of a label file, on the upright image."""

    outline: Bitmap
    box: Polygon | None = None
    """Its four corners, if the user drew a box and the outline was found inside it."""


@dataclass(frozen=True)
class Picture:
    name: str
    label: str
    """`good`, or the defect type."""
    digest: str
    """Of the decoded image and mask, so the way a file was saved does not enter a cache key."""
    size: tuple[int, int]
    """Height and width."""
    _pixels: Pixels = field(repr=False, compare=False)
    scene: str = ""
    """Shared by shots of one physical part."""
    drawn: tuple[DrawnDefect, ...] = field(default=(), repr=False)
    """A reference's instances. Empty if its labels are a mask file, which knows none."""
    labelled: Bitmap | None = field(default=None, repr=False)
    """All that is labelled in a reference's image, of any type. None where that is its mask."""
    labels: tuple[tuple[str, Bitmap], ...] = field(default=(), repr=False)
    """The user's instances with their classes, where a detector is tested on those and not on the mask's parts."""

    def image(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB. It is a copy: torch and OpenCV write even into an array marked read-only."""
        return self._cached("image").copy()

    def mask(self) -> np.ndarray:
        """(H, W) bool, a copy."""
        return np.zeros(self.size, bool) if self.label == GOOD else self._cached("mask").copy()

    def _cached(self, part: str) -> np.ndarray:
        with _cache_lock:
            array = _cache.get((self.digest, part))
        if array is None:
            array = np.ascontiguousarray(getattr(self._pixels, part)())
            if array.nbytes <= CACHE_BYTES:
                with _cache_lock:
                    _cache[self.digest, part] = array
        return array


@dataclass(frozen=True)
class _Arrays:
    pixels: np.ndarray
    region: np.ndarray

    def image(self) -> np.ndarray:
        return self.pixels

    def mask(self) -> np.ndarray:
        return self.region


@dataclass(frozen=True)
class _Remasked:
    original: Picture
    region: Bitmap

    def image(self) -> np.ndarray:
        return self.original.image()

    def mask(self) -> np.ndarray:
        return painted([self.region], self.original.size)


def boxed(picture: Picture, box: Sequence[float]) -> Picture:
    """With a box for its mask. `box` is left, top, right and bottom."""
    left, top, right, bottom = map(round, box)
    region = Bitmap.pack(np.ones((max(1, bottom - top), max(1, right - left)), bool), left, top)
    return replace(picture, digest=f"{picture.digest}-{region.box}", _pixels=_Remasked(picture, region))


def from_arrays(name: str, label: str, image: np.ndarray, mask: np.ndarray | None = None) -> Picture:
    """A picture that is in memory and in no file."""
    mask = np.zeros(image.shape[:2], bool) if mask is None else mask
    return Picture(name, label, pixel_digest(image) + pixel_digest(mask), mask.shape, _Arrays(image, mask))


@dataclass(frozen=True)
class Support:
    """All that a method may know of a category."""

    category: str
    normals: tuple[Picture, ...]
    references: tuple[Picture, ...]
    texture: bool | None = None
    """True where the dataset says that any position will do; None leaves it to the images."""
    allowed: Picture | None = None
    """Its mask marks where defects may go, in place of the estimated foreground."""

    @property
    def types(self) -> list[str]:
        return sorted({reference.label for reference in self.references})

    def of_type(self, defect_type: str) -> list[Picture]:
        return [reference for reference in self.references if reference.label == defect_type]
