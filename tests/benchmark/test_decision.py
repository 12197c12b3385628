"""The decision of `--verify`."""

import numpy as np
import pytest

from defectbench.benchmark.workflows.verify.decision import decide
from defectbench.benchmark.workflows.verify.rejects import Rate

NOISE = np.array([1.0, -1, 0.5, -0.5])


@pytest.mark.parametrize(
    ("real", "gains", "decision"),
    [
        (50, 10 + NOISE, "use"),
        (50, -10 + NOISE, "skip"),
        (94, 0.2 + NOISE / 2, "skip"),
        (99, 3 * NOISE, "skip"),
        (50, 3 + 5 * NOISE, "undecided"),
        (0, 0 * NOISE, "undecided"),
    ],
)
def test_each_decision(real, gains, decision):
    assert decide(real + gains, np.full(4, real))[0] == decision


def test_the_probability_is_students():
    from scipy.stats import t

    gains = 3 + 5 * NOISE
    assert decide(50 + gains, np.full(4, 50))[3] == pytest.approx(
        t.cdf(3 / np.sqrt(gains.var(ddof=1) * (1 / 4 + 1 / 3)), 3)
    )


@pytest.mark.parametrize("folds", [3, 4, 10])
def test_without_a_true_gain_it_says_use_at_most_one_time_in_twenty(folds):
    rng = np.random.default_rng(folds)
    # Heavy tails, and a part that the folds have in common, since they share their training data.
    gains = 3 * (rng.standard_t(4, (600, folds)) + rng.standard_t(4, (600, 1)) / np.sqrt(folds - 1))
    assert np.mean([decide(50 + own, np.full(folds, 50))[0] == "use" for own in gains]) <= 0.05


def test_a_rate_has_wilsons_interval():
    assert (Rate.of(0, 10).low, Rate.of(0, 10).high) == pytest.approx((0, 100 * 1.96**2 / (10 + 1.96**2)), abs=0.01)
