"""The window about a mask that a generator works on, and the way back into the frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from defectbench.datasets.geometry import bounds, box_around, dilate, resize_image, resize_mask, square_around
from defectbench.runtime.settings import Count, Positive, Side, Whole

FEATHER = 3
"""No pixel further than this from the mask changes."""
RIM = 2
"""Pixels about its mask into which a real defect blurs. A generator that sees them in training reads the defect's
contrast from them, and then paints faint defects on normal images, which have no rim."""
MIN_THICKNESS = 4
"""Pixels on the canvas, which is one cell of `mini`'s latent."""


@dataclass(frozen=True)
class WindowConfig:
    size: Side = 64
    """The canvas that the generator sees."""
    largest_size: Side = 128
    """A large defect gets a larger canvas, up to this, before it is scaled down."""
    thin_size: Whole = 0
    """A thin defect, such as a crack, may get a canvas up to this, since scaling it down would fade it."""
    min_side: Count = 40
    """The smallest window in the frame's pixels, which bounds the zoom."""
    context: Positive = 1.4
    """The window's side over the mask's longer side."""
    whole_frame: bool = False
    """Regenerate the whole frame and paste nothing back."""


@dataclass(frozen=True)
class Window:
    top: int
    left: int
    height: int
    width: int
    size: int
    whole_frame: bool = False

    @classmethod
    def around(cls, mask: np.ndarray, config: WindowConfig) -> "Window":
        rows, columns = mask.shape
        if config.whole_frame:
            return cls(0, 0, rows, columns, config.size, whole_frame=True)
        extent = max(bounds(mask)[2:])
        area = square_around(mask, max(config.min_side, round(config.context * extent), extent + 2 * FEATHER))
        top, left = area[0].start, area[1].start
        height, width = mask[area].shape
        side, thickness = max(height, width), mask.sum() / extent
        for_length = min(32 * round(side / 1.25 / 32), config.largest_size)
        for_thickness = min(32 * round(side * min(1, MIN_THICKNESS / thickness) / 32), config.thin_size)
        return cls(top, left, height, width, max(config.size, for_length, for_thickness))

    @property
    def area(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    @property
    def zoom(self) -> float:
        """The canvas's side over the window's longer one."""
        return self.size / max(self.height, self.width)

    def image(self, frame: np.ndarray) -> np.ndarray:
        return resize_image(frame[self.area], self.size, self.size)

    def mask(self, frame_mask: np.ndarray) -> np.ndarray:
        return resize_mask(frame_mask[self.area], self.size, self.size)

    def paste(self, normal: np.ndarray, mask: np.ndarray, canvas: np.ndarray) -> np.ndarray:
        """The normal frame with the generated canvas in it, through the feathered mask."""
        patch = resize_image(canvas, self.height, self.width).astype(np.float32)
        under = normal[self.area]
        if (under[..., 0] == under[..., 1]).all() and (under[..., 1] == under[..., 2]).all():
            # A trace of colour in a grey image would give every synthetic defect away.
            patch = patch.mean(2, keepdims=True).repeat(3, 2)
        if self.whole_frame:
            return patch.round().astype(np.uint8)
        # An autoencoder shifts tones slightly. What it did about the mask shows by how much.
        ring = dilate(mask[self.area], 4 * FEATHER) & ~dilate(mask[self.area], FEATHER)
        if ring.any():
            patch += np.median(under[ring] - patch[ring], axis=0)
        frame = normal.copy()
        frame[self.area] = blend(under, patch, mask[self.area])
        return frame


def blend(under: np.ndarray, over: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`over` inside the mask, fading to `under` within FEATHER pixels of it."""
    near, blended = box_around(mask, FEATHER), under.clip(0, 255).round().astype(np.uint8)
    distance = cv2.distanceTransform((~mask[near]).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    alpha = np.clip(1 - distance / FEATHER, 0, 1)[..., None] ** 1.5
    over = np.broadcast_to(over, under.shape)[near].astype(np.float32)
    blended[near] = np.clip(under[near] + alpha * (over - under[near]), 0, 255).round()
    return blended
