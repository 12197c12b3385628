"""The shapes of label files, and their masks. Coordinates run along pixel edges, and angles are clockwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from defectbench.datasets.geometry import bounds
from defectbench.datasets.imaging.images import MAX_PIXELS, TOO_LARGE

Polygon = tuple[float, ...]
"""x, y, x, y, ..."""

STROKE = 5.0
"""Half the width of a line and the radius of a point, as LabelMe draws them."""


@dataclass(frozen=True)
class Bitmap:
    """A painted patch, packed so that thousands of them fit in memory."""

    left: int
    top: int
    size: tuple[int, int]
    bits: bytes

    @classmethod
    def pack(cls, mask: np.ndarray, left: int = 0, top: int = 0) -> "Bitmap":
        """`mask` has its corner at `left` and `top` in the image."""
        x, y, width, height = bounds(mask)
        return cls(left + x, top + y, (height, width), np.packbits(mask[y : y + height, x : x + width]).tobytes())

    @property
    def area(self) -> int:
        return int.from_bytes(self.bits).bit_count()

    def paint(self, canvas: np.ndarray) -> None:
        """Set this patch's pixels, as far as they lie on the canvas."""
        rows, columns = np.divmod(np.flatnonzero(np.unpackbits(np.frombuffer(self.bits, np.uint8))), self.size[1] or 1)
        rows, columns = rows + self.top, columns + self.left
        inside = (rows >= 0) & (rows < canvas.shape[0]) & (columns >= 0) & (columns < canvas.shape[1])
        canvas[rows[inside], columns[inside]] = True


@dataclass(frozen=True, kw_only=True)
class Shape:
    """One labelled instance, which may have several parts."""

    polygons: tuple[Polygon, ...] = ()
    bitmaps: tuple[Bitmap, ...] = ()
    runs: dict[str, Any] | None = None
    """A COCO run-length encoding, compressed or not."""
    erased: tuple["Shape", ...] = ()
    """Background that was drawn over it."""
    size: tuple[int, int] | None = None
    """The height and width that the label file states."""
    relative: bool = False
    """Coordinates are shares of the image's sides."""
    stated_box: tuple[float, ...] | None = None
    """Left, top, right and bottom, where the file gives a box beside an outline."""
    crowd: bool = False
    model_made: bool = False
    """Found inside a box by `boxes.py`, not drawn by the user."""

    def points(self, size: tuple[int, int]) -> list[np.ndarray]:
        """Each polygon as (n, 2) pixels. `size` is the image's."""
        return [np.reshape(flat, (-1, 2)) * (size[::-1] if self.relative else 1.0) for flat in self.polygons]

    @property
    def is_polygons_only(self) -> bool:
        return not (self.bitmaps or self.runs or self.erased)

    def box_corners(self, size: tuple[int, int]) -> np.ndarray | None:
        """The (4, 2) corners if this is a box, upright or rotated. Many exports store boxes as polygons."""
        if not self.is_polygons_only or len(self.polygons) != 1:
            return None
        (points,) = self.points(size)
        corners = points[(points != np.roll(points, -1, 0)).any(1)]
        if len(corners) != 4:
            return None
        # A rectangle's diagonals are equally long and share their middle.
        a, b, c, d = corners
        tolerance = 0.1 + 0.02 * min(np.linalg.norm(b - a), np.linalg.norm(c - b))
        errors = np.linalg.norm(a + c - b - d), abs(np.linalg.norm(c - a) - np.linalg.norm(d - b))
        return corners if max(errors) <= tolerance else None

    def draw(self, size: tuple[int, int]) -> np.ndarray:
        """A boolean mask, at the stated size if there is one."""
        from pycocotools import mask as coco

        height, width = self.size or size
        require_drawable(height, width)
        mask = np.zeros((height, width), bool)
        for points in self.points((height, width)):
            if not (np.abs(points) <= 2 * max(height, width)).all():
                raise ValueError("a shape lies far outside the image")
            drawn = coco.decode(coco.frPyObjects([points.ravel().tolist()], height, width))[..., 0] > 0
            x, y = points.mean(0).astype(int)
            if not drawn.any() and 0 <= x < width and 0 <= y < height:  # thinner than a pixel, but labelled
                drawn[y, x] = True
            mask |= drawn
        for bitmap in self.bitmaps:
            bitmap.paint(mask)
        if runs := self.runs:
            if tuple(runs["size"]) != (height, width):
                raise ValueError(f"a run-length mask is {runs['size'][1]}×{runs['size'][0]}, not {width}×{height}")
            mask |= coco.decode(coco.frPyObjects(runs, height, width) if isinstance(runs["counts"], list) else runs) > 0
        for background in self.erased:
            mask &= ~background.draw(size)
        return mask


def require_drawable(height: int, width: int) -> None:
    """Refuse a stated size before memory is taken for it."""
    if height * width > MAX_PIXELS:
        raise ValueError(f"its label file gives a size {TOO_LARGE}")


def rectangle(left: float, top: float, right: float, bottom: float, degrees: float = 0.0) -> Polygon:
    """A box, rotated about its centre."""
    corners = left, top, right, top, right, bottom, left, bottom
    return rotated(corners, degrees, ((left + right) / 2, (top + bottom) / 2))


def rotated(polygon: Polygon, degrees: float, pivot: tuple[float, float]) -> Polygon:
    """The polygon rotated about `pivot`."""
    if not degrees:
        return polygon
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    points = (np.reshape(polygon, (-1, 2)) - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot
    return tuple(points.round(6).ravel().tolist())


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0.0) -> Polygon:
    """An ellipse about its centre, as 64 points."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    points = np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)])
    return rotated(tuple(points.ravel().tolist()), degrees, (x, y))


def dots(points: Sequence[float]) -> tuple[Polygon, ...]:
    """A small disc at each x, y."""
    return tuple(ellipse(x, y, STROKE, STROKE) for x, y in np.reshape(points, (-1, 2)))


def stroke(points: Sequence[float]) -> tuple[Polygon, ...]:
    """A strip along each stretch of a line."""
    strips = []
    for start, end in pairwise(np.reshape(points, (-1, 2))):
        across = STROKE * (end - start)[::-1] * [1, -1] / (np.linalg.norm(end - start) + 1e-9)
        strips.append(tuple(np.ravel([start + across, end + across, end - across, start - across]).tolist()))
    return tuple(strips)


def polygon(points: Sequence[float]) -> Polygon:
    """Refuses what has too few corners for an area."""
    if len(points) < 6 or len(points) % 2:
        raise ValueError(f"{len(points)} numbers are no polygon, which needs three pairs of x and y")
    return tuple(points)
