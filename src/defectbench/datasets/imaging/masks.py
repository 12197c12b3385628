"""Masks from mask files."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from defectbench.datasets.imaging.images import open_image

MAX_CLASS_ID = 32


@dataclass(frozen=True)
class MaskFile:
    path: Path

    def draw(self, size: tuple[int, int]) -> np.ndarray:
        with open_image(self.path) as stored:
            return binarise(_levels(ImageOps.exif_transpose(stored)), lossy=stored.format == "JPEG")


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
        image = ImageOps.exif_transpose(stored)
    if by_colour:
        return np.asarray(image.convert("RGB")) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    pixels = np.asarray(image)
    return pixels.astype(np.int32) if pixels.ndim == 2 else np.asarray(image.convert("RGB")).max(2)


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
