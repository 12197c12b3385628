"""Intervals and verdicts.

An interval is Banerjee's (1961): each independent source of error has a Student's half-width of its own, and these
add in quadrature. It holds however unequal the sources are. Welch's is narrower, but fails when a noisy category's
few seeds happen to agree. Bonferroni's correction makes a table's intervals hold together.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri, stdtrit

MIN_SEEDS, RECOMMENDED_SEEDS = 3, 5
ALPHA = 0.05
"""The chance of any false verdict in one table."""
POWER = 0.8
MARGIN = 2
"""Points of a percentage. A smaller gain is not worth having."""
MIN_P = 1e-12
ROUNDING = 1e-9
"""A gain below this is what sums in another order leave."""
HELPS, HARMS, NO_GAIN, INCONCLUSIVE = "helps", "harms", f"no gain above {MARGIN}", "inconclusive"


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    """For a gain: two-sided, against no gain."""
    p_corrected: float | None = None
    """For the number of gains in its table. It is at most 0.05 where the interval leaves out 0."""
    verdict: str = ""


@dataclass(frozen=True, kw_only=True)
class Noise:
    """The errors of a mean over categories. Each array has a value for each category."""

    of_a_seed: np.ndarray
    """The variance between seeds."""
    seeds: np.ndarray
    of_images: np.ndarray
    """The variance from the choice of test images, which more seeds do not lower."""
    image_df: np.ndarray

    def half_width(self, alpha: float) -> float:
        """Of the interval that fails with that chance."""
        by_seeds = stdtrit(self.seeds - 1, alpha / 2) ** 2 * self.of_a_seed / self.seeds
        by_images = stdtrit(self.image_df, alpha / 2) ** 2 * self.of_images
        return math.sqrt((by_seeds + by_images).sum()) / len(self.seeds)

    def smallest_gain(self, alpha: float) -> float:
        """About the smallest true gain that is found four times in five. The half-width varies too."""
        variances, half = self.of_a_seed / self.seeds, self.half_width(alpha)
        of_the_mean = (variances + self.of_images).sum() / len(self.seeds) ** 2
        terms = stdtrit(self.seeds - 1, alpha / 2) ** 2 * variances / len(self.seeds) ** 2
        of_the_half = (terms**2 / (self.seeds - 1)).sum() / (2 * half**2) if half else 0
        return half + float(ndtri(POWER)) * math.sqrt(of_the_mean + of_the_half)

    def with_seeds(self, count: int) -> "Noise":
        return replace(self, seeds=np.full(len(self.seeds), count))


@dataclass(frozen=True, kw_only=True)
class Gain(Estimate):
    least: float
    most: float
    """Of the categories' own gains."""
    noise: Noise | None = field(default=None, compare=False)
    """None if it cannot be tested."""
    alpha: float = ALPHA
    """Its share of the table's chance of a false verdict."""

    def seeds_needed(self, size: float, limit: int = 100) -> int | None:
        """To find a true gain of that size four times in five. None if `limit` would not do."""
        assert self.noise is not None
        counts = range(MIN_SEEDS, limit + 1)
        return next((n for n in counts if self.noise.with_seeds(n).smallest_gain(self.alpha) <= size), None)


def seed_mean(by_category: Sequence[np.ndarray]) -> Estimate:
    """The mean of the categories' means, with a 95% interval over the seeds if each has two."""
    mean = float(np.mean([values.mean() for values in by_category]))
    if min(map(len, by_category)) < 2:
        return Estimate(mean)
    half = _seed_noise(by_category).half_width(ALPHA)
    return Estimate(mean, mean - half, mean + half)


def gain_noise(by_category: Sequence[np.ndarray], resampled: Sequence[np.ndarray], dfs: Sequence[int]) -> Noise:
    """From each category's gains by seed, and by seed and resampling of its test images, which have `dfs`."""
    of_images = []
    for gains, values in zip(by_category, resampled, strict=True):
        # Seeds differ in which images they get right. That is in the variance between seeds, as far as they spread.
        interaction = (values - values.mean(0)).var(1, ddof=1).sum() / (len(values) - 1)
        counted = min(interaction, gains.var(ddof=1)) / len(gains)
        of_images.append(max(0.0, values.mean(0).var(ddof=1) - counted))
    image_df = 1 / (1 / np.maximum(dfs, 1) + 1 / (resampled[0].shape[1] - 1))  # the resamplings are limited too
    return replace(_seed_noise(by_category), of_images=np.array(of_images), image_df=image_df)


def paired_gain(by_category: Sequence[np.ndarray], noise: Noise | None, tests: int, is_percent: bool) -> Gain:
    """One of a table's `tests` gains. Without its noise it has no interval."""
    means = [float(values.mean()) for values in by_category]
    tested = _tested(float(np.mean(means)), noise, tests, is_percent) if noise else Estimate(float(np.mean(means)))
    return Gain(**vars(tested), least=min(means), most=max(means), noise=noise, alpha=ALPHA / max(1, tests))


def cross_validated_gain(by_fold: np.ndarray) -> Estimate:
    """Folds share most of their training data, so the variance takes Nadeau and Bengio's correction."""
    noise, folds = _seed_noise([by_fold]), len(by_fold)
    noise = replace(noise, of_a_seed=noise.of_a_seed * (1 + folds / (folds - 1)))
    return _tested(float(by_fold.mean()), noise, tests=1, is_percent=True)


def typical_noise(categories: int, seeds: int) -> Noise:
    """Of a gain in pixel AP with one reference of each type, as the published runs have it."""
    each = np.ones(categories)
    return Noise(of_a_seed=19.6 * each, seeds=seeds * each, of_images=1.3 * each, image_df=40 * each)


def _seed_noise(by_category: Sequence[np.ndarray]) -> Noise:
    variances, seeds = np.array([(values.var(ddof=1), len(values)) for values in by_category]).T
    return Noise(of_a_seed=variances, seeds=seeds, of_images=0 * seeds, image_df=seeds)


def _tested(mean: float, noise: Noise, tests: int, is_percent: bool) -> Estimate:
    half, p_value = noise.half_width(ALPHA / tests), _p_value(abs(mean), noise)
    verdict = NO_GAIN if is_percent and mean + half < MARGIN else INCONCLUSIVE
    if abs(mean) > max(half, ROUNDING):
        verdict = HELPS if mean > 0 else HARMS
    return Estimate(mean, mean - half, mean + half, p_value, min(1.0, tests * p_value), verdict)


def _p_value(size: float, noise: Noise) -> float:
    """The level at which the interval just reaches zero, by bisection, as it has no closed form."""
    low, high = MIN_P, 1.0
    while high > 1.0001 * low and size > ROUNDING:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if noise.half_width(middle) > size else (low, middle)
    return high
