"""What a sample changes of its normal image: enough to show a defect, and no more than the camera could."""

import cv2
import numpy as np

MIN_CHANGE = 8
"""Grey levels, which a quarter of the mask must change by."""
MAX_RINGING = 64
"""Grey levels by which JPEG may have moved a pixel of a black-and-white image."""


def visible(image: np.ndarray, normal: np.ndarray, mask: np.ndarray) -> bool:
    """Whether enough of the mask differs from the normal image."""
    change = np.abs(image[mask].astype(int) - normal[mask]).max(1)
    return bool(np.quantile(change, 0.75) >= MIN_CHANGE)


def in_levels_of(normal: np.ndarray, image: np.ndarray) -> np.ndarray:
    """The sample, in black and white if its normal image is. A grey seam would give every sample away."""
    counts = cv2.calcHist([normal.reshape(len(normal), -1)], [0], None, [256], [0, 256]).ravel()
    black, white, grey = counts[0], counts[255], counts[MAX_RINGING:-MAX_RINGING].sum()
    is_two_level = black + white > counts.sum() / 2 and grey < 0.01 * min(black, white)
    if not is_two_level or (normal != normal[..., :1]).any():
        return image
    changed = (image != normal).any(2, keepdims=True)
    return np.where(changed, np.uint8(255) * (image.mean(2, keepdims=True) > 127.5), normal)
