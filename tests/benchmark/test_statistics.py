import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, roc_auc_score

from defectbench.benchmark.results.statistics import gain_noise, paired_gain, seed_mean, typical_noise
from defectbench.evaluators.detector.evaluator import Detector
from defectbench.evaluators.resampling import resample_counts
from defectbench.evaluators.segmenter.evaluator import Segmenter
from studies.verdicts import Design, false_verdict_rate, found_rate


@pytest.mark.parametrize("design", [Design(1, 1, 3), Design(1, 5, 3, noisy=True), Design(4, 1, 5)], ids=str)
def test_a_table_with_no_true_effect_rarely_has_a_verdict(design):
    assert false_verdict_rate(design, 1000) <= 0.05 + np.sqrt(0.05 * 0.95 / 1000)


def test_eight_categories_and_five_seeds_find_five_points():
    assert found_rate(Design(7, 8, 5), 5, 40) >= 0.8 > found_rate(Design(7, 8, 3), 5, 40)


def test_the_advice_before_a_run_is_about_what_the_simulation_finds():
    assert found_rate(Design(3, 5, 5), typical_noise(5, 5).smallest_gain(0.05 / 3), 100) == pytest.approx(0.8, abs=0.12)


def test_the_interval_over_seeds_is_students():
    values = np.array([61.0, 64.5, 63.0])
    ours = seed_mean([values])
    assert (ours.low, ours.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def gain_of(by_category, tests=1, by_image=0.0):
    resampled = [values[:, None] + by_image * np.resize([1.0, -1.0], 200) for values in by_category]
    return paired_gain(by_category, gain_noise(by_category, resampled, [39] * len(by_category)), tests, True)


@given(st.integers(0, 1000), st.floats(0, 6), st.integers(1, 9))
def test_one_category_is_tested_as_by_student_and_bonferroni(seed, shift, tests):
    values = np.random.default_rng(seed).normal(shift, 1, 5)
    ours, theirs = gain_of([values], tests), stats.ttest_1samp(values, 0)
    assert ours.p_corrected == pytest.approx(min(1, tests * theirs.pvalue), rel=1e-3)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval(1 - 0.05 / tests))


@given(st.integers(0, 1000), st.floats(-4, 6), st.integers(1, 9))
def test_a_verdict_is_what_its_interval_says_and_agrees_with_p(seed, shift, tests):
    gain = gain_of(list(np.random.default_rng(seed).normal(shift, [[0.3], [1]], (2, 5))), tests, 0.3)
    says = [(gain.low > 0, "helps"), (gain.high < 0, "harms"), (gain.high < 2, "no gain above 2"), (1, "inconclusive")]
    assert gain.verdict == next(word for holds, word in says if holds)
    assert (gain.verdict in ("helps", "harms")) == (gain.p_corrected <= 0.05)


def test_each_source_of_error_has_its_own_half_width():
    a, b = np.array([4.0, 5.0, 4.4]), np.array([1.0, 7.0, 2.0, 3.0])
    gain = gain_of([a, b], by_image=1.1)
    image_df = 1 / (1 / 39 + 1 / 199)
    of_images = stats.t.isf(0.025, image_df) * 1.1 * np.sqrt(200 / 199)
    halves = [stats.t.isf(0.025, 2) * stats.sem(a), stats.t.isf(0.025, 3) * stats.sem(b), of_images, of_images]
    assert gain.high - gain.mean == pytest.approx(np.linalg.norm(halves) / 2)
    assert (gain.least, gain.most) == pytest.approx((b.mean(), a.mean()))


def test_the_interaction_of_seeds_and_images_is_counted_once():
    rng, counts = np.random.default_rng(0), resample_counts(range(40), ["a"] * 40, 0) / 40
    tables = rng.normal(size=(400, 5, 40)) + 0.5 * rng.normal(size=(400, 1, 40))
    noises = [gain_noise([table.mean(1)], [table @ counts.T], [39]) for table in tables]
    estimated = np.mean([noise.of_a_seed / 5 + noise.of_images for noise in noises])
    assert (1 / 5 + 0.25) / 40 <= estimated <= 1.15 * (1 / 5 + 0.25) / 40  # twice would make it 1.44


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
        assert Segmenter.rescore(arrays, metric, counts) / 100 == pytest.approx(expected)

    boxes = {"tp": np.array([[True], [False], [True]]), "conf": np.array([0.9, 0.8, 0.7]), "pred_cls": np.zeros(3)}
    boxes |= {"pred_image": np.array([0, 1, 2]), "target_image": np.array([0, 2]), "target_cls": np.zeros(2)}
    assert Detector.rescore(boxes, "box_map50", np.array([[1, 1, 1], [1, 0, 1]])) / 100 == pytest.approx(
        [(1 + 2 / 3) / 2, 1]
    )
