"""Recognises two photographs of one spot, in another light or a little shifted."""

import base64
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from scipy.special import ndtri

SIDE = 24
DEVIATIONS, MIN_DEVIATION = 6, 0.09
"""All parts of an aligned product look alike. So a pair counts only if it is far more alike than other pairs are."""


def fingerprint(pixels: np.ndarray, mask: np.ndarray) -> str:
    """The detail about the largest defect, or in the whole of a good frame. The defects themselves are left out."""
    if mask.any():
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        x, y, width, height = max(map(cv2.boundingRect, contours), key=lambda box: box[2] * box[3])
        reach = min(max(width, height, min(mask.shape) // 4), max(mask.shape) // 2) + 1
        left, top = x + width // 2 - reach, y + height // 2 - reach
        near = slice(max(0, top), top + 2 * reach), slice(max(0, left), left + 2 * reach)
        (rows, columns), above, beside = mask[near].shape, max(0, -top), max(0, -left)
        border = above, 2 * reach - rows - above, beside, 2 * reach - columns - beside
        pixels = cv2.copyMakeBorder(pixels[near], *border, cv2.BORDER_CONSTANT)
        mask = np.pad(mask[near], np.reshape(border, (2, 2)), constant_values=True)
    grey = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).reshape(SIDE, SIDE, -1).mean(2)
    free = cv2.resize(mask.astype(np.uint8) * 255, (SIDE, SIDE), interpolation=cv2.INTER_AREA) == 0

    def blurred(sigma: float) -> np.ndarray:
        weights = cv2.GaussianBlur(free.astype(float), (0, 0), sigma)
        return cv2.GaussianBlur(grey * free, (0, 0), sigma) / (weights + 1e-6)

    detail = (blurred(0.7) - blurred(3)) * free
    # Clipped, so that one strong edge does not make two images alike.
    levels = np.clip(detail / (np.abs(detail).mean() + 0.05), -1, 1) * 127
    return base64.b64encode(levels.astype(np.int8).tobytes()).decode()


def near_duplicates(fingerprints: Sequence[str], at_least: float) -> Iterator[tuple[int, int]]:
    """Pairs of indices, which correlate at `at_least` or more."""
    vectors = np.array([np.frombuffer(base64.b64decode(each), np.int8) for each in fingerprints], np.float32)
    if len(vectors) < 2:
        return
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
    sample = vectors[:: -(-len(vectors) // 500)]
    # Fisher's z of unrelated pairs is about normal. It is fitted to the low end, since the rest may be duplicates.
    low, high = np.arctanh(0.999 * np.quantile((sample @ sample.T)[np.triu_indices(len(sample), 1)], [0.1, 0.3]))
    deviation = max(MIN_DEVIATION, (high - low) / (ndtri(0.3) - ndtri(0.1)))
    threshold = np.tanh(max(0, high - ndtri(0.3) * deviation) + DEVIATIONS * deviation)
    # Each joins the likest first member of a group. Joining any member would chain up a part's every pose.
    firsts: list[int] = []
    leaders = np.empty_like(vectors)
    for index, vector in enumerate(vectors):
        likeness = leaders[: len(firsts)] @ vector
        if likeness.max(initial=0) > max(threshold, at_least):
            yield firsts[int(likeness.argmax())], index
        else:
            leaders[len(firsts)] = vector
            firsts.append(index)
