"""Contact sheets: pictures for a person to judge."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from defectbench.datasets.geometry import bounds, resize_image, resize_mask, square_around
from defectbench.datasets.picture import Picture
from defectbench.runtime.files import atomic

CELL, CAPTION, GAP = 128, 18, 10
MARK = (255, 64, 32)


@dataclass(frozen=True)
class CloseUp:
    """A part of a frame, shown as a square of `size` pixels."""

    area: tuple[slice, slice]
    size: int

    def image(self, frame: np.ndarray) -> np.ndarray:
        return resize_image(frame[self.area], self.size, self.size)

    def mask(self, frame_mask: np.ndarray) -> np.ndarray:
        return resize_mask(frame_mask[self.area], self.size, self.size)


def close_up(mask: np.ndarray, size: int = CELL) -> CloseUp:
    """The defect with enough of its surroundings to judge it."""
    min_side = min(64, min(mask.shape) // 3)
    return CloseUp(square_around(mask, max(min_side, round(1.8 * max(bounds(mask)[2:])))), size)


def outlined(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A copy of the image with a line about the mask."""
    marked = image.copy()
    marked[(cv2.dilate(mask.astype(np.uint8), None) > 0) & ~mask] = MARK
    return marked


def whole(image: np.ndarray, mask: np.ndarray, size: int = CELL) -> np.ndarray:
    """The frame at its own proportions, with even the smallest mask outlined."""
    height, width = (max(1, round(side * size / max(mask.shape))) for side in mask.shape)
    small = cv2.resize(mask.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
    cell = np.full((size, size, 3), 255, np.uint8)
    cell[:height, :width] = outlined(resize_image(image, height, width), small > (0.3 if small.max() > 0.9 else 0))
    return cell


def sample_strip(reference: Picture | None, normal: Picture | None, result: Picture) -> np.ndarray:
    """Reference, normal, mask, and the result close up and whole."""
    near, blank = close_up(result.mask()), np.full((CELL, CELL, 3), 230, np.uint8)
    cells = [
        blank if reference is None else close_up(reference.mask()).image(reference.image()),
        blank if normal is None else near.image(normal.image()),
        (near.mask(result.mask()) * np.uint8(255))[..., None].repeat(3, 2),
        near.image(result.image()),
        whole(result.image(), result.mask()),
    ]
    return np.hstack(cells)


def write_sheet(path: Path, title: str, tiles: Sequence[tuple[str, np.ndarray]], columns: int) -> None:
    """Captioned tiles of one size, row by row."""
    height, width = tiles[0][1].shape[:2]
    rows = -(-len(tiles) // columns)
    sheet = Image.new("RGB", (columns * (width + GAP) + GAP, rows * (height + CAPTION) + 2 * CAPTION), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)
    pen.text((GAP, 4), title, "black", font)
    for index, (caption, tile) in enumerate(tiles):
        left, top = GAP + index % columns * (width + GAP), CAPTION + index // columns * (height + CAPTION)
        pen.text((left, top + 3), caption[: width // 6], "black", font)
        sheet.paste(Image.fromarray(tile), (left, top + CAPTION))
    with atomic(path) as temporary:
        sheet.save(temporary)


def read_column(path: Path) -> list[np.ndarray]:
    """The tiles of a sheet with one column, in which each is a cell high."""
    with Image.open(path) as sheet:
        pixels = np.asarray(sheet.convert("RGB"))[:, GAP:-GAP]
    return [pixels[top : top + CELL] for top in range(2 * CAPTION, len(pixels) - CELL, CELL + CAPTION)]
