"""Simulates leaderboards: how often a table with no true effect has a verdict, and the smallest gain that is found.

Usage: python -m studies.verdicts [TABLES]. The last table uses the noise in results/judge_noise.csv.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from defectbench.benchmark.results.statistics import HARMS, HELPS, Estimate, holm, image_noise, paired_gain, shared_df
from defectbench.evaluators.resampling import resample_counts

SEEDS, METRICS, IMAGES = 3, 3, 40
COUNTS = np.stack([resample_counts(range(IMAGES), ["defect"] * IMAGES, category) for category in range(15)])
"""(categories, resamplings, images). As in a real run, each category has resamplings of its own."""
POWER = 0.8
JUDGE_NOISE = Path(__file__).parents[1] / "results/judge_noise.csv"

Noises = Sequence[tuple[float, float]]
"""For each category, the standard deviation that the seed and that the test images give one arm's score."""


def simulated_table(rng: np.random.Generator, methods: int, noises: Noises, gain: float = 0.0) -> list[Estimate]:
    """The corrected gains over both controls, of `methods` besides real-only. Only the first has a true `gain`."""
    seed_sd, image_sd = np.array(noises, float).T[..., None]
    arms, gains = methods + 1, []
    pairs = [(arm, 0) for arm in range(arms - 1, 0, -1)] + [(arm, 1) for arm in range(2, arms)]
    for metric in range(METRICS):
        by_image = rng.normal(size=(arms, len(noises), IMAGES)) * image_sd * IMAGES**0.5
        scores = by_image.mean(2, keepdims=True) + rng.normal(size=(arms, len(noises), SEEDS)) * seed_sd
        if metric == 0:
            scores[-1] += gain
        resampled = (COUNTS[: len(noises)] @ by_image[..., None])[..., 0] / IMAGES
        by_seed = [scores[arm] - scores[rival] for arm, rival in pairs]
        max_df = shared_df(by_seed)
        for groups, (arm, rival) in zip(by_seed, pairs, strict=True):
            images = image_noise(resampled[arm] - resampled[rival], [IMAGES - 1] * len(noises))
            gains.append(paired_gain(groups, images, max_df))
    return holm(gains)


def false_verdict_rate(methods: int, noises: Noises, tables: int) -> float:
    """The share of tables with any verdict, when no method has any effect."""
    rng = np.random.default_rng(0)
    simulated = (simulated_table(rng, methods, noises) for _ in range(tables))
    return float(np.mean([any(gain.verdict in (HELPS, HARMS) for gain in table) for table in simulated]))


def found_rate(methods: int, noises: Noises, gain: float, tables: int) -> float:
    """The share of tables in which a method with this true gain is said to help."""
    rng = np.random.default_rng(0)
    return float(np.mean([simulated_table(rng, methods, noises, gain)[0].verdict == HELPS for _ in range(tables)]))


def smallest_gain(methods: int, noises: Noises, tables: int) -> float:
    """The true gain that is found four times in five, by bisection."""
    low, high = np.log(np.max(noises) * np.array([0.5, 64]))
    for _ in range(8):
        middle = (low + high) / 2
        low, high = (low, middle) if found_rate(methods, noises, np.exp(middle), tables) >= POWER else (middle, high)
    return float(np.exp(high))


def print_judges(tables: int) -> None:
    """The smallest gain for each judge, from its measured deviation on each category."""
    scores = pd.read_csv(JUDGE_NOISE, dtype={"release": str})
    deviations = scores[scores.release == scores.release.max()].groupby(["judge", "category"]).score.std()
    print("\n| judge | with the seed's noise alone | with as much again from the test images |\n| --- | --- | --- |")
    for judge, own in deviations.groupby("judge"):
        gains = [smallest_gain(5, [(sd, share * sd) for sd in own], tables) for share in (0, 1)]
        print(f"| {judge} | {gains[0]:.1f} | {gains[1]:.1f} |", flush=True)


def main() -> None:
    tables = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    print("| methods | noise of each category (seed, images) | tables with a false verdict |\n| --- | --- | --- |")
    for noises in ([(1, 0)], [(0, 1)], [(1, 1)] * 3, [(1, 0)] * 5, [(0, 1)] * 5, [(8, 0)] + [(1, 0)] * 4):
        for methods in (4, 8):
            print(f"| {methods} | {noises} | {100 * false_verdict_rate(methods, noises, tables):.1f}% |", flush=True)
    print("\n| categories | smallest gain, with 5 methods and noise (1, 1) |\n| --- | --- |")
    for categories in (1, 2, 5, 15):
        print(f"| {categories} | {smallest_gain(5, [(1, 1)] * categories, tables // 5):.1f} |", flush=True)
    print_judges(tables // 5)


if __name__ == "__main__":
    main()
