"""Scaling and turning that lose as little as they can. A segmenter learns any blur that marks a synthetic defect."""

from functools import lru_cache

import cv2
import numpy as np


def rescale(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(H, W, 3) to float32 of that height and width. Shrinking is the exact inverse of enlarging."""
    rows, columns = (_weights(old, new) for old, new in zip(image.shape, shape, strict=False))
    return np.ascontiguousarray((rows @ image.transpose(2, 0, 1).astype(np.float32) @ columns.T).transpose(1, 2, 0))


@lru_cache(maxsize=64)
def _weights(old: int, new: int) -> np.ndarray:
    """(new, old): Lanczos interpolation, or its least-squares inverse."""
    if new >= old:
        return cv2.resize(np.eye(old, dtype=np.float32), (old, new), interpolation=cv2.INTER_LANCZOS4)
    enlarging = _weights(new, old)
    return np.linalg.solve(enlarging.T @ enlarging, enlarging.T)


def move(image: np.ndarray, matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """By a 2×3 map, with the image mirrored past its border. Quarter turns and whole shifts are exact."""
    return cv2.warpAffine(image, matrix, shape[::-1], flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT_101)


def to_bytes(image: np.ndarray) -> np.ndarray:
    """Rounded to uint8."""
    return image.clip(0, 255).round().astype(np.uint8)
