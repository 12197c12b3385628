"""The shapes of label files, and their masks. Coordinates run along pixel edges, and angles are clockwise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import cv2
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

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        return self.left, self.top, self.left + self.size[1], self.top + self.size[0]

    def pixels(self) -> np.ndarray:
        """Those of its box."""
        count = self.size[0] * self.size[1]
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=count).reshape(self.size).view(bool)

    def paint(self, canvas: np.ndarray, left: int = 0, top: int = 0, value: bool = True) -> None:
        """Set this patch's pixels, as far as they lie on a canvas whose corner is at `left` and `top`."""
        x, y = self.left - left, self.top - top
        under = canvas[max(0, y) : max(0, y + self.size[0]), max(0, x) : max(0, x + self.size[1])]
        under[self.pixels()[max(0, -y) :, max(0, -x) :][: under.shape[0], : under.shape[1]]] = value


def painted(bitmaps: Iterable[Bitmap], size: tuple[int, int], left: int = 0, top: int = 0) -> np.ndarray:
    """A mask of that size and corner, with all these on it."""
    canvas = np.zeros(size, bool)
    for bitmap in bitmaps:
        bitmap.paint(canvas, left, top)
    return canvas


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
        scale = size[::-1] if self.relative else 1.0
        return [_with_area(np.reshape(flat, (-1, 2)) * scale, self.size or size) for flat in self.polygons]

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
        return painted([self.bitmap(size)], self.size or size)

    def bitmap(self, size: tuple[int, int]) -> Bitmap:
        """The same, at the cost of its own box and not of a frame."""
        height, width = size = self.size or size
        require_drawable(height, width)
        parts = [*(_filled(points, size) for points in self.points(size)), *self.bitmaps]
        if runs := self.runs:
            if tuple(runs["size"]) != size:
                raise ValueError(f"a run-length mask is {runs['size'][1]}×{runs['size'][0]}, not {width}×{height}")
            parts.append(_unrolled(tuple(runs["counts"]) if isinstance(runs["counts"], list) else runs["counts"], size))
        boxes = np.clip([part.box for part in parts if part.bits] or [(0, 0, 0, 0)], 0, (width, height) * 2)
        (left, top), (right, bottom) = boxes.min(0)[:2].tolist(), boxes.max(0)[2:].tolist()
        canvas = painted(parts, (max(1, bottom - top), max(1, right - left)), left, top)
        for background in self.erased:
            background.bitmap(size).paint(canvas, left, top, value=False)
        return Bitmap.pack(canvas, left, top)


def _with_area(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """A box of no width is a line one pixel wide, as in VOC, whose coordinates count pixels."""
    low, high = points.min(0), points.max(0)
    if (low < high).all():
        return points
    low = np.where(low < high, low, np.minimum(low, np.array(size[::-1]) - 1))
    return np.reshape(rectangle(*low, *np.maximum(high, low + 1)), (4, 2))  # type: ignore[call-arg]


def _filled(points: np.ndarray, size: tuple[int, int]) -> Bitmap:
    from pycocotools import mask as coco

    if not (np.abs(points) <= 2 * max(size)).all():
        raise ValueError("a shape lies far outside the image")
    corner = np.clip(np.floor(points.min(0)) - 1, 0, np.array(size[::-1]) - 1).astype(int)
    width, height = (np.clip(np.ceil(points.max(0)) + 1, corner + 1, size[::-1]) - corner).astype(int).tolist()
    drawn = np.ascontiguousarray(coco.decode(coco.frPyObjects([(points - corner).ravel().tolist()], height, width)))
    if not drawn.any():  # thinner than a pixel, but labelled
        cv2.polylines(drawn, [np.floor(points - corner).astype(np.int32)], isClosed=True, color=1)
    return Bitmap.pack(drawn[..., 0] > 0, *corner.tolist())


@lru_cache(4096)
def _unrolled(counts: str | tuple[int, ...], size: tuple[int, int]) -> Bitmap:
    from pycocotools import mask as coco

    runs: Any = {"size": size, "counts": counts}
    if isinstance(counts, tuple):
        runs = coco.frPyObjects(runs | {"counts": list(counts)}, *size)
    x, y, width, height = coco.toBbox(runs).astype(int).tolist()
    return Bitmap.pack(coco.decode(runs)[y : y + height + 1, x : x + width + 1] > 0, x, y)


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
