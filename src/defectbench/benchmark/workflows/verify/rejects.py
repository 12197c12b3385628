"""Missed defects and false rejects in a cross-validation, each fold at a threshold that the other folds chose."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

MIN_GOOD_IMAGES = 2
"""One to choose a threshold with, and one to try it on."""


@dataclass(frozen=True, kw_only=True)
class FoldScores:
    """One fold's model on its held-out defects, and on the held-out good images, which all folds share."""

    defects: np.ndarray
    good: np.ndarray
    classes: Sequence[str] = ()
    """Of each defect."""


@dataclass(frozen=True)
class Rate:
    """With Wilson's 95% interval, in percent."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, count: int, total: int) -> "Rate":
        from scipy.stats import binomtest

        low, high = binomtest(count, total).proportion_ci(method="wilson")
        return cls(count, total, 100 * float(low), 100 * float(high))


@dataclass(frozen=True, kw_only=True)
class Rejects:
    missed_defects: int
    missed_classes: Counter[str]
    false_rejects: int
    thresholds: list[float]
    """For each fold. An image is rejected if its score is above."""


def best_threshold(defects: np.ndarray, good: np.ndarray) -> float:
    """With the least sum of the two error rates, halfway between two scores. Of equals, the middle one."""
    scores = np.unique(np.concatenate([defects, good]).astype(float))
    candidates = (scores[:-1] + scores[1:]) / 2 if len(scores) > 1 else scores
    errors = (defects <= candidates[:, None]).mean(1) + (good > candidates[:, None]).mean(1)
    best = candidates[np.isclose(errors, errors.min())]
    return float(best[(len(best) - 1) // 2])


def count_rejects(folds: Sequence[FoldScores]) -> Rejects:
    """The good images are dealt to the folds too, so that no image has a say in the threshold that it is tried on."""
    owner = np.arange(len(folds[0].good)) % len(folds)
    missed, missed_classes, false_rejects, thresholds = 0, Counter[str](), 0, []
    for index, fold in enumerate(folds):
        others = [other for other in folds if other is not fold]
        threshold = best_threshold(
            np.concatenate([other.defects for other in others]),
            np.concatenate([other.good[owner != index] for other in others]),
        )
        missed += int((fold.defects <= threshold).sum())
        missed_classes.update(compress(fold.classes, fold.defects <= threshold))
        false_rejects += int((fold.good[owner == index] > threshold).sum())
        thresholds.append(threshold)
    return Rejects(
        missed_defects=missed, missed_classes=missed_classes, false_rejects=false_rejects, thresholds=thresholds
    )
