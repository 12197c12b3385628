"""The window about a mask that a generator works on, and the way back into the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from defectbench.datasets.geometry import (
    apply,
    box_around,
    count_parts,
    dilate,
    resize_image,
    resize_mask,
    warp_cover,
    warp_mask,
    whole_mask,
)
from defectbench.datasets.imaging.resampling import move, rescale, to_bytes
from defectbench.runtime.settings import Count, Positive, Side

FEATHER = 3
"""No pixel further than this from the mask changes."""
STEP = 32
"""A canvas's sides are multiples of this."""
MAX_TILT = 4
"""Degrees by which upright training views are turned. So a window is not resampled to undo a smaller turn."""


@dataclass(frozen=True)
class WindowConfig:
    size: Side = 64
    """The side of the canvas that the generator sees. A small defect is enlarged to fill it."""
    largest_size: Side = 160
    """A large defect gets a larger canvas, up to the area of this square, before it is scaled down."""
    min_side: Count = 40
    """The smallest window in the frame's pixels, which bounds the zoom."""
    context: Positive = 1.4
    """The window's side over the mask's longer side. A larger canvas keeps the same margin."""
    whole_frame: bool = False
    """Regenerate the whole frame, stretched to a square, and paste nothing back."""


@dataclass(frozen=True)
class Window:
    matrix: np.ndarray
    """From the frame's pixels to the window's: a turn and a shift."""
    shape: tuple[int, int]
    """Its height and width in the frame's pixels."""
    canvas: tuple[int, int]
    """The height and width that the generator sees."""
    whole_frame: bool = False

    @classmethod
    def around(cls, mask: np.ndarray, config: WindowConfig, pose: np.ndarray | None = None) -> "Window":
        """Given the `pose` that took a reference to the mask, the window shows the mask in the reference's pose."""
        if config.whole_frame:
            return cls(np.eye(2, 3), (mask.shape[0], mask.shape[1]), (config.size, config.size), whole_frame=True)
        turn = np.eye(2, 3) if pose is None else _undoing(pose)
        low, high = _span(turn, cv2.findNonZero(mask.astype(np.uint8)).reshape(-1, 2))
        first, last = _span(turn, np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(mask.shape[::-1]) - 1))
        zoom, canvas = _zoom_and_canvas(high - low, last - first, config)
        sides = np.maximum(1, (canvas / zoom).round()).astype(int)
        # Within the frame where it fits, and else with the frame in it.
        corner = np.clip((low + high - sides) // 2, np.minimum(first, last - sides), np.maximum(first, last - sides))
        return cls(np.column_stack([turn[:, :2], -corner]), (sides[1], sides[0]), (canvas[1], canvas[0]))

    @property
    def zoom(self) -> float:
        """The canvas's longer side over the window's."""
        return max(self.canvas) / max(self.shape)

    def widened(self, margin: int) -> "Window":
        """With about `margin` more pixels of canvas on each side."""
        more = round(margin / self.zoom)
        height, width = (side + 2 * more for side in self.shape)
        matrix = np.column_stack([self.matrix[:, :2], self.matrix[:, 2] + more])
        return Window(matrix, (height, width), (round(height * self.zoom), round(width * self.zoom)))

    def image(self, frame: np.ndarray) -> np.ndarray:
        """The canvas, as uint8."""
        if self.whole_frame:
            return resize_image(frame, *self.canvas)
        return to_bytes(rescale(move(frame, self.matrix, self.shape), self.canvas))

    def mask(self, frame_mask: np.ndarray) -> np.ndarray:
        """The mask on the canvas."""
        cover = warp_cover(frame_mask, self.matrix, self.shape, mirror=True)
        return resize_mask(whole_mask(cover, count_parts(cover > 0)), *self.canvas)

    def paste(self, normal: np.ndarray, mask: np.ndarray, canvas: np.ndarray) -> np.ndarray:
        """The normal frame with the generated canvas in it, through the feathered mask."""
        patch = (resize_image(canvas, *self.shape) if self.whole_frame else rescale(canvas, self.shape)).astype("f4")
        under = move(normal, self.matrix, self.shape)
        if (under == under[..., :1]).all():
            # A trace of colour in a grey image would give every synthetic defect away.
            patch = patch.mean(2, keepdims=True).repeat(3, 2)
        if self.whole_frame:
            return to_bytes(patch)
        # A generator shifts tones slightly. What it did about the mask shows by how much.
        inside = warp_mask(mask, self.matrix, self.shape, mirror=True)
        ring = dilate(inside, 4 * FEATHER) & ~dilate(inside, FEATHER)
        if ring.any():
            patch += np.median(under[ring] - patch[ring], axis=0)
        near, frame = box_around(mask, FEATHER), normal.copy()
        back = cv2.invertAffineTransform(self.matrix)
        back[:, 2] -= near[1].start, near[0].start
        frame[near] = blend(normal[near], move(patch, back, mask[near].shape), mask[near])
        return frame


def with_rim(mask: np.ndarray) -> np.ndarray:
    """The mask and the pixels about it into which a real defect blurs: a hundredth of the frame, and at least FEATHER.

    A generator that sees them in training reads the defect's contrast there, and then paints faint defects on normal
    images, which have no rim.
    """
    return dilate(mask, max(FEATHER, max(mask.shape) // 100))


def _undoing(pose: np.ndarray) -> np.ndarray:
    """The 2×3 map that undoes the turn and mirroring of `pose`: a quarter turn, which is exact, if one is near."""
    left, _, right = np.linalg.svd(pose[:, :2])
    turn = (left @ right).T
    is_near = np.abs(turn).max() >= np.cos(np.radians(MAX_TILT))
    return np.column_stack([turn.round() if is_near else turn, [0, 0]])


def _span(turn: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first pixel (x, y) of the turned points' box, and the one past its last."""
    turned = apply(turn, points)
    return np.floor(turned.min(0)).astype(int), np.ceil(turned.max(0)).astype(int) + 1


def _zoom_and_canvas(extent: np.ndarray, frame: np.ndarray, config: WindowConfig) -> tuple[float, np.ndarray]:
    """A small defect is enlarged to `size`. A large one keeps its scale while its canvas is within `largest_size`."""
    filling = config.size / max(config.context * extent.max(), extent.max() + 2 * FEATHER)
    zoom = min(max(1, filling), config.size / config.min_side)
    while True:
        margins = max(config.size * (1 - 1 / config.context), 2 * FEATHER * zoom)
        wanted = np.minimum(np.maximum(extent * zoom + margins, config.size), frame * zoom)
        canvas = STEP * np.ceil(wanted / STEP - 1e-6).astype(int)
        if canvas.prod() <= max(config.size, config.largest_size) ** 2:
            return zoom, canvas
        zoom *= 0.98


def blend(under: np.ndarray, over: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`over` inside the mask, fading to `under` within FEATHER pixels of it."""
    near, blended = box_around(mask, FEATHER), to_bytes(under)
    distance = cv2.distanceTransform((~mask[near]).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    alpha = np.clip(1 - distance / FEATHER, 0, 1)[..., None] ** 1.5
    over = np.broadcast_to(over, under.shape)[near].astype(np.float32)
    blended[near] = np.clip(under[near] + alpha * (over - under[near]), 0, 255).round()
    return blended
