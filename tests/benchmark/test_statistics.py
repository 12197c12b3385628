import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics import average_precision_score, roc_auc_score

from defectbench.benchmark.results.statistics import Estimate, Noise, holm, paired_gain, seed_mean
from defectbench.evaluators.detector.evaluator import Detector
from defectbench.evaluators.resampling import resample_counts
from defectbench.evaluators.segmenter.evaluator import Segmenter
from studies.verdicts import false_verdict_rate, found_rate

TABLES = 150


@pytest.mark.parametrize(
    ("methods", "noises"),
    [(4, [(1, 0)]), (8, [(0, 1)]), (6, [(1, 0.3)] * 2), (4, [(0, 1)] * 5), (4, [(8, 0)] + [(1, 0)] * 4)],
)
def test_a_table_with_no_true_effect_rarely_has_a_verdict(methods, noises):
    assert false_verdict_rate(methods, noises, TABLES) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / TABLES)


def test_five_categories_find_a_gain_that_one_cannot():
    assert found_rate(4, [(1, 1)] * 5, 5, 50) >= 0.8 > 0.2 >= found_rate(4, [(1, 1)], 5, 50)


def test_the_interval_over_seeds_is_students_and_two_seeds_give_no_verdict():
    values = np.array([61.0, 64.5, 63.0])
    ours = seed_mean([values])
    assert (ours.low, ours.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert holm([paired_gain([values[:2]], Noise(0, 39))])[0].verdict == ""


@given(st.integers(0, 1000), st.floats(0, 6))
def test_two_categories_are_tested_as_by_welch(seed, shift):
    a, b = np.random.default_rng(seed).normal(shift, [[1], [2]], (2, 3))
    ours, theirs = paired_gain([a, b], Noise(0, 39)), stats.ttest_ind(a, -b, equal_var=False)
    assert ours.p_value == pytest.approx(theirs.pvalue, rel=1e-3)
    assert (2 * ours.low, 2 * ours.high) == pytest.approx(theirs.confidence_interval())


def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero():
    gains = np.array([4.0, 5.0, 4.4])

    def half_width(p):
        return np.hypot(stats.t.isf(p / 2, 2) * stats.sem(gains), stats.t.isf(p / 2, 30) * 1.1)

    expected = optimize.brentq(lambda p: half_width(p) - gains.mean(), 1e-9, 0.9)
    assert paired_gain([gains], Noise(1.1, 30)).p_value == pytest.approx(expected, rel=1e-3)


@given(st.lists(st.floats(1e-6, 0.2), min_size=1, max_size=8), st.integers(0, 4))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, others):
    rejected, left = set(), len(p_values) + others
    for index in np.argsort(p_values):
        if p_values[index] * left > 0.05:
            break
        rejected, left = rejected | {index}, left - 1
    corrected = holm([Estimate(1.0, p_value=p) for p in p_values], others)
    assert {index for index, gain in enumerate(corrected) if gain.verdict == "helps"} == rejected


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
