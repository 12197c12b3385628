"""The thresholds of `--verify`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from defectbench.benchmark.workflows.verify.rejects import FoldScores, best_threshold, count_rejects


@given(st.integers(0, 10_000))
def test_the_threshold_is_youdens(seed):
    rng = np.random.default_rng(seed)
    defects, good = rng.normal(2, 1, 12).round(1), rng.normal(0, 1, 7).round(1)
    false_rate, true_rate, _ = roc_curve([1] * 12 + [0] * 7, np.concatenate([defects, good]))
    threshold = best_threshold(defects, good)
    assert (defects > threshold).mean() - (good > threshold).mean() == pytest.approx((true_rate - false_rate).max())


@given(st.integers(0, 10_000))
def test_a_folds_own_images_do_not_move_its_threshold(seed):
    rng = np.random.default_rng(seed)
    folds = [FoldScores(defects=rng.random(3), good=rng.random(6)) for _ in range(3)]
    before = count_rejects(folds).thresholds[0]
    folds[0].defects[:] = rng.random(3)
    for fold in folds:
        fold.good[::3] = rng.random(2)
    assert count_rejects(folds).thresholds[0] == before


def test_each_image_is_counted_once():
    folds = [FoldScores(defects=np.array([0.9, 0.8]), good=np.array([0.1, 0.2, 0.3])) for _ in range(3)]
    folds[1].defects[0], folds[2].good[2] = 0.15, 0.95
    rejects = count_rejects(folds)
    assert (rejects.missed_defects, rejects.false_rejects) == (1, 1)
