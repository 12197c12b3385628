"""Exact AUROC, AP, F1-max, IoU and PRO, tied scores included.

Every curve changes direction only at the score of a positive. So the negatives, which are nearly
all of the pixels, are sorted once as bare values and then only counted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

PRO_LIMIT = 0.3


@dataclass(frozen=True)
class Curve:
    """Counts at each threshold, from the highest down, along the last axis. Any axes before it hold other curves."""

    positives: np.ndarray
    """At this threshold."""
    negatives_above: np.ndarray
    negatives_at_or_above: np.ndarray
    negatives: np.ndarray
    """All of them, with a last axis of length 1."""
    overlap: np.ndarray
    """At this threshold: the positives, each weighted by one over the area of its region."""

    def auroc(self) -> np.ndarray:
        outranked = (self.negatives_above + self.negatives_at_or_above) / 2
        return 1 - (self.positives * outranked).sum(-1) / self.positives.sum(-1) / self.negatives[..., 0]

    def average_precision(self) -> np.ndarray:
        found = self.positives.cumsum(-1)
        return (self.positives * found / np.maximum(found + self.negatives_at_or_above, 1e-12)).sum(-1) / found[..., -1]

    def f1_max(self) -> np.ndarray:
        found = self.positives.cumsum(-1)
        return (2 * found / (found + self.negatives_at_or_above + found[..., -1:])).max(-1)

    def iou_max(self) -> np.ndarray:
        """At the best threshold, which is F1-max's."""
        return self.f1_max() / (2 - self.f1_max())

    def pro(self) -> np.ndarray:
        """The area under per-region overlap up to a false positive rate of PRO_LIMIT, over that limit."""
        # Each threshold's gain in overlap ramps in between two rates, and then holds up to the limit.
        start, end = self.negatives_above / self.negatives, self.negatives_at_or_above / self.negatives
        ramp = np.clip(np.minimum(end, PRO_LIMIT) - start, 0, None)
        area = ramp**2 / (2 * np.maximum(end - start, 1e-30)) + np.clip(PRO_LIMIT - end, 0, None)
        return (self.overlap * area).sum(-1) / self.overlap.sum(-1) / PRO_LIMIT


def curve(positives: np.ndarray, negatives: np.ndarray, weights: np.ndarray | None = None) -> Curve:
    """From flat scores. `negatives` is sorted in place."""
    order = np.argsort(positives)
    ranked = positives[order]
    firsts = np.flatnonzero(np.concatenate([[True], ranked[1:] != ranked[:-1]]))
    thresholds, counts = ranked[firsts], np.diff(firsts, append=len(ranked))
    overlap = counts if weights is None else np.add.reduceat(weights[order], firsts)
    negatives.sort()
    left = np.searchsorted(negatives, thresholds, "left")
    right = left.copy()
    tied = negatives[np.minimum(left, len(negatives) - 1)] == thresholds
    right[tied] = np.searchsorted(negatives, thresholds[tied], "right")
    total = float(len(negatives))
    return Curve(counts[::-1], total - right[::-1], total - left[::-1], np.array([total]), overlap[::-1])


def region_weights(mask: np.ndarray) -> np.ndarray:
    """For each true pixel in reading order, one over the area of its 8-connected region."""
    x, y, w, h = cv2.boundingRect(mask.view(np.uint8))
    if not w:
        return np.zeros(0)
    box = mask[y : y + h, x : x + w]
    labels = cv2.connectedComponents(box.view(np.uint8), connectivity=8)[1][box]
    return 1 / np.bincount(labels)[labels]


def pixel_curve(maps: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> Curve:
    """Pooled over all pixels of all images, which may differ in size."""
    dtype = np.result_type(*{scores.dtype for scores in maps})
    negatives = np.empty(sum(mask.size - np.count_nonzero(mask) for mask in masks), dtype)
    positives, start = [], 0
    for scores, mask in zip(maps, masks, strict=True):
        good = scores[~mask] if mask.any() else scores.ravel()
        negatives[start : start + len(good)] = good
        start += len(good)
        positives.append(scores[mask])
    return curve(np.concatenate(positives), negatives, np.concatenate([region_weights(mask) for mask in masks]))


def pixel_histograms(maps: Sequence[np.ndarray], masks: Sequence[np.ndarray], bins: int = 256) -> np.ndarray:
    """(3, images, bins): each image's negatives, positives and overlap by score, from the highest down.

    Sums of these give the pixel metrics of any resampling of the images, to within the bins' width.
    """
    levels = np.linspace(0, 1, bins // 2 + 1)[1:-1]
    positives = np.concatenate([scores[mask] for scores, mask in zip(maps, masks, strict=True)])
    some = np.concatenate([scores.ravel()[::61] for scores in maps])
    edges = np.sort(np.concatenate([np.quantile(positives, levels), np.quantile(some, 1 - levels**3)])).astype(
        np.float32
    )
    counts = np.zeros((3, len(maps), bins), np.float32)
    for i, (scores, mask) in enumerate(zip(maps, masks, strict=True)):
        below = np.searchsorted(np.sort(scores[~mask]), edges)
        counts[0, i, : len(edges) + 1] = np.diff(below, prepend=0, append=(~mask).sum())
        index = np.searchsorted(edges, scores[mask], "right")
        counts[1, i] = np.bincount(index, minlength=bins)
        counts[2, i] = np.bincount(index, region_weights(mask), minlength=bins)
    return counts[..., ::-1]


def binned_curve(negatives: np.ndarray, positives: np.ndarray, overlap: np.ndarray) -> Curve:
    """From (..., bins) counts by score, from the highest down."""
    reached = negatives.cumsum(-1)
    return Curve(positives, reached - negatives, reached, reached[..., -1:], overlap)


def resampled_curve(scores: np.ndarray, defective: np.ndarray, counts: np.ndarray) -> Curve:
    """From (images,) scores and labels, a curve for each row of (resamplings, images) counts."""
    in_bin = scores[:, None] == np.unique(scores)[::-1]
    negatives, positives = counts @ (in_bin & ~defective[:, None]), counts @ (in_bin & defective[:, None])
    return binned_curve(negatives, positives, positives)
