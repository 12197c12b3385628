import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from defectbench.benchmark.results.resampling import resample_counts, rescore
from defectbench.benchmark.results.statistics import paired_gain, seed_mean

SEEDS, IMAGES = 3, 40


def verdicts(ratio, effect_in_errors, trials=2000):
    """Each image and each seed shifts the gain. The images' noise in the mean is 1, and a seed's is `ratio`."""
    rng, counts = np.random.default_rng(0), resample_counts(list(range(IMAGES)), ["a", "b"] * (IMAGES // 2), 0)
    effect, found = effect_in_errors * np.sqrt(1 + ratio**2 / SEEDS), []
    for _ in range(trials):
        gains = effect + rng.normal(0, IMAGES**0.5, IMAGES) + rng.normal(0, ratio, (SEEDS, 1))
        found.append(paired_gain(gains.mean(1), counts @ gains.mean(0) / IMAGES).verdict)
    return np.array(found)


@pytest.mark.parametrize("ratio", [0, 0.5, 1, 2, 3])
def test_verdicts_are_rarely_false_and_find_a_planted_gain(ratio):
    assert (verdicts(ratio, 0) != "inconclusive").mean() <= 0.07
    assert (verdicts(ratio, 6, 500) == "helps").mean() >= 0.8
    assert (verdicts(ratio, -6, 500) == "harms").mean() >= 0.8


def test_the_interval_over_seeds_is_students_and_two_seeds_give_no_verdict():
    values = np.array([61.0, 64.5, 63.0])
    assert (seed_mean(values).low, seed_mean(values).high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert paired_gain(values[:2], np.zeros(9)).verdict == ""


def test_shots_of_one_scene_are_resampled_together():
    counts = resample_counts([0, 0, 2, 2, 4, 4, 6], ["bad"] * 6 + ["good"], 0)
    assert (counts[:, 0:6:2] == counts[:, 1:6:2]).all() and counts[:, 0].std() > 0.5
    assert np.allclose(counts.sum(1), 7)


def test_rescoring_is_scoring_with_sample_weights():
    rng = np.random.default_rng(0)
    arrays = {"image_scores": rng.integers(6, size=20) / 6, "defective": np.arange(20) < 12}
    counts = resample_counts(list(range(20)), list(map(str, arrays["defective"])), 0)[:5]
    for metric, reference in (("image_auroc", roc_auc_score), ("image_ap", average_precision_score)):
        expected = [reference(arrays["defective"], arrays["image_scores"], sample_weight=count) for count in counts]
        assert rescore(arrays, metric, counts) == pytest.approx(expected)

    boxes = {"tp": np.array([[True], [False], [True]]), "conf": np.array([0.9, 0.8, 0.7]), "pred_cls": np.zeros(3)}
    boxes |= {"pred_image": np.array([0, 1, 2]), "target_image": np.array([0, 2]), "target_cls": np.zeros(2)}
    assert rescore(boxes, "box_map50", np.array([[1, 1, 1], [1, 0, 1]])) == pytest.approx([(1 + 2 / 3) / 2, 1])
