"""Masks from mask files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from defectbench.datasets.imaging.images import open_image, upright

MAX_CLASS_ID = 32

MaskReading = Literal["auto", "binary", "inverted", "classes", "instances"]


@dataclass(frozen=True)
class MaskFile:
    path: Path
    reading: MaskReading = "binary"

    def draw(self, size: tuple[int, int]) -> np.ndarray:
        with open_image(self.path) as stored:
            image, lossy = upright(stored), stored.format == "JPEG"
        if self.reading == "inverted":
            levels = np.asarray(image.convert("RGB")).min(2) if image.mode in ("P", "RGB", "RGBA") else _levels(image)
            return binarise(levels.max() - levels, lossy)
        mask = binarise(_levels(image), lossy)
        border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
        if self.reading == "auto" and border.mean() > 0.9 and mask.mean() > 0.5:
            raise ValueError(
                "it fills its frame. If white is the background, add --set data.masks=inverted. "
                "If the defect is that large, add --set data.masks=binary"
            )
        return mask


@dataclass(frozen=True)
class MaskValue:
    """The pixels of one class in a mask file that holds several."""

    path: Path
    value: int
    by_colour: bool

    def draw(self, size: tuple[int, int]) -> np.ndarray:
        return read_values(self.path, self.by_colour) == self.value


def read_values(path: Path, by_colour: bool) -> np.ndarray:
    """Each pixel's colour as 0xRRGGBB, or else its grey level or palette index."""
    with open_image(path) as stored:
        image = upright(stored)
    if by_colour:
        return np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    pixels = np.asarray(image)
    return pixels.astype(np.int32) if pixels.ndim == 2 else np.asarray(image.convert("RGB")).max(2)


def distinct_values(path: Path) -> tuple[frozenset[int], bool] | None:
    """Those of a mask besides 0, and whether they are colours. None if it has shades between them, as at soft edges."""
    with open_image(path) as stored:
        if stored.format == "JPEG" or stored.mode == "F" or (stored.has_transparency_data and stored.mode != "P"):
            return None
        by_colour = stored.mode == "RGB" and bool(np.ptp(np.asarray(stored), axis=2).any())
    pixels = read_values(path, by_colour)
    values = frozenset(np.unique(pixels[pixels > 0]).tolist())
    if len(values) > 2 and max(values) > MAX_CLASS_ID:
        levels, square = pixels.astype(np.float32), np.ones((3, 3), np.uint8)
        if not values <= set(np.unique(pixels[cv2.erode(levels, square) == cv2.dilate(levels, square)]).tolist()):
            return None
    return values, by_colour


def _levels(image: Image.Image) -> np.ndarray:
    """One number a pixel that is 0 on the background."""
    if image.mode.startswith("I") or image.mode in ("F", "L"):
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    colour, alpha = pixels[..., :3].max(2), pixels[..., 3]
    if image.mode == "P" and colour.min() > 0 and alpha.min() == 255:  # a colour map with no black in it
        return np.asarray(image)
    if alpha.min() == 0 and alpha.any():  # painted on a transparent layer
        return alpha
    return colour


def binarise(levels: np.ndarray, lossy: bool = False) -> np.ndarray:
    """Class ids count whatever their value. Soft edges and JPEG's ringing are cut at half the weakest class."""
    peak = float(levels.max())
    if not lossy and levels.dtype.kind != "f" and (peak <= MAX_CLASS_ID or len(np.unique(levels[levels > 0])) <= 2):
        return levels > 0
    values, square = levels.astype(np.float32), np.ones((3, 3), np.uint8)
    flat = (cv2.erode(values, square) == cv2.dilate(values, square)) & (values >= peak / 8)
    return (values >= values[flat].min(initial=peak) / 2) & (values > 0)
