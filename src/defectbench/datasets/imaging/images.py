"""Reads an image file upright, as 8-bit RGB or as 16-bit grey."""

import base64
import io
import warnings
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from defectbench.runtime.files import read_json

MAX_PIXELS = 150_000_000
TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"

IntensityRange = tuple[int, int]
"""The 16-bit values that become 0 and 255."""

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS is our limit


def open_image(path: Path, embedded: bool = False) -> Image.Image:
    """Reads the header alone."""
    try:
        image = Image.open(io.BytesIO(base64.b64decode(read_json(path)["imageData"])) if embedded else path)
    except Image.DecompressionBombError as error:
        raise ValueError(TOO_LARGE) from error
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"{image.width}×{image.height} is {TOO_LARGE}")
    return image


def upright(stored: Image.Image) -> Image.Image:
    """Its pixels, turned as its EXIF says. A further page would be lost, unless it is only a smaller preview."""
    size = stored.size
    if stored.format != "MPO" and (count := getattr(stored, "n_frames", 1)) > 1:
        stored.seek(1)
        if count > 2 or stored.width >= size[0]:
            raise ValueError(f"it has {count} pages; save the one that shows the defects, or three as one RGB image")
        stored.seek(0)
    return ImageOps.exif_transpose(stored)


def read_image(path: Path, embedded: bool = False) -> tuple[np.ndarray, int]:
    """(H, W, 3) uint8 or (H, W) uint16, and the EXIF orientation that was applied."""
    with open_image(path, embedded) as stored:
        orientation = stored.getexif().get(ExifTags.Base.Orientation, 1)
        image = upright(stored)
    if image.mode == "F":
        raise ValueError("floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return np.asarray(image).clip(0, 65535).astype(np.uint16), orientation
    return np.asarray((image.convert("RGBA") if image.mode == "P" else image).convert("RGB")), orientation


def upright_size(path: Path, embedded: bool = False) -> tuple[int, int]:
    """The height and width that `read_image` gives."""
    with open_image(path, embedded) as image:
        is_sideways = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
        return image.size if is_sideways else image.size[::-1]


def orient_points(points: np.ndarray, orientation: int, size: tuple[int, int]) -> np.ndarray:
    """(n, 2) points moved as `orient` moves a mask. `size` is the upright image's."""
    (x, y), (height, width) = points.T, size
    moved = {5: (y, x), 6: (width - y, x), 7: (width - y, height - x), 8: (y, height - x)}
    return np.column_stack(moved.get(orientation, (x, y)))


def orient(mask: np.ndarray, orientation: int) -> np.ndarray:
    """Turn a mask as EXIF orientations 5 to 8, which swap the sides, turn their image."""
    return {5: mask.T, 6: np.rot90(mask, -1), 7: np.rot90(mask, 2).T, 8: np.rot90(mask)}.get(orientation, mask)


def range_for(darkest: int, brightest: int) -> IntensityRange:
    """That of the smallest usual sensor depth that holds them. If they use little of it, three times their own."""
    depth, span = next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if brightest < 2**bits), brightest - darkest
    if 0 < span < depth / 16 and depth > 4095:
        return max(0, darkest - span), min(depth, brightest + span)
    return 0, depth


def to_rgb(pixels: np.ndarray, levels: IntensityRange | None) -> np.ndarray:
    """8-bit RGB as it is, or 16-bit grey scaled between the levels of black and white."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = levels or (0, 65535)
    table = np.clip((np.arange(65536) - low) * 255 / (high - low), 0, 255).round().astype(np.uint8)
    return table[pixels][..., None].repeat(3, 2)
