"""Simulates leaderboards through the real table code: how often a verdict is false, and how often a gain is found.

Usage: python -m studies.verdicts [TABLES]

The noise is that of measured gains, category by category, and has heavy tails.
"""

import sys
from dataclasses import dataclass

import numpy as np

from defectbench.benchmark.results.leaderboard import View, build_tables
from defectbench.benchmark.results.records import Record, StoredScore, pack
from defectbench.benchmark.results.statistics import HARMS, HELPS, Gain
from defectbench.evaluators.contract import Metric
from defectbench.evaluators.resampling import resample_counts
from defectbench.methods.registry import REAL_ONLY
from studies.trials import print_table

VARIANCES = [(1.346, 0.157), (40.019, 2.482), (1.495, 0.072), (32.994, 2.692), (22.114, 1.174)]
"""Of a one-shot gain in pixel AP, between seeds and from the test images, as the mean over methods.

They are those of bottle, commutator, cookie, magnetic_tile and screw in the records of commit 97f5932.
"""
METRIC = Metric("pixel_ap", unit="%", higher_is_better=True)
IMAGES, TAIL_DF, NOISY_FACTOR = 40, 4, 8
INTERACTION_SHARE = 0.13
"""Of the variance between seeds comes from seeds that differ in which images they get right."""
COUNTS = [resample_counts(range(IMAGES), ["defect"] * IMAGES, category) / IMAGES for category in range(15)]


@dataclass(frozen=True)
class Design:
    methods: int
    categories: int
    seeds: int
    noisy: bool = False
    """Whether the first category's seeds spread NOISY_FACTOR times as much."""


def simulated_gains(rng: np.random.Generator, design: Design, true_gain: float) -> list[Gain]:
    """Of one table, in which every method has that true gain."""

    def heavy(variance: float, *shape: int) -> np.ndarray:
        """An arm has half of a gain's variance."""
        return rng.standard_t(TAIL_DF, shape) * np.sqrt(variance / 2 * (TAIL_DF - 2) / TAIL_DF)

    records = []
    for category in range(design.categories):
        of_seeds, of_images = VARIANCES[category % len(VARIANCES)]
        of_seeds *= NOISY_FACTOR**2 if design.noisy and not category else 1
        for arm in range(design.methods + 1):
            by_image = heavy(IMAGES * of_images, IMAGES) + heavy((1 - INTERACTION_SHARE) * of_seeds, design.seeds, 1)
            by_image += heavy(IMAGES * INTERACTION_SHARE * of_seeds, design.seeds, IMAGES) + true_gain * bool(arm)
            method = f"method{arm}" if arm else REAL_ONLY
            records += [_record(method, category, seed, values) for seed, values in enumerate(by_image)]
    (table,) = build_tables(records, View())
    return list(table.gains[REAL_ONLY].values())


def _record(method: str, category: int, seed: int, by_image: np.ndarray) -> Record:
    same = dict.fromkeys(("dataset", "data_id", "preset", "protocol", "protocol_id", "method_version", "backbone"), "")
    return Record(
        **same,
        run=f"{method} {category} {seed}",
        category=str(category),
        shots=1,
        seed=seed,
        family=method,
        method=method,
        evaluator="segmenter",
        judge="",
        metrics=(METRIC,),
        scores=(StoredScore(METRIC.name, by_image.mean(), "real"),),
        resamples={"real": {METRIC.name: pack(COUNTS[category] @ by_image)}},
        resampling_df=IMAGES - 1,
    )


def false_verdict_rate(design: Design, tables: int) -> float:
    """The share of tables that say helps or harms, when no method has any effect.

    A false "no gain above 2" needs an interval that misses the true gain too, and so is no more likely.
    """
    rng = np.random.default_rng(0)
    simulated = (simulated_gains(rng, design, 0) for _ in range(tables))
    return float(np.mean([any(gain.verdict in (HELPS, HARMS) for gain in gains) for gains in simulated]))


def found_rate(design: Design, true_gain: float, tables: int) -> float:
    """The share of methods with that true gain that are said to help."""
    rng = np.random.default_rng(0)
    return float(
        np.mean([[g.verdict == HELPS for g in simulated_gains(rng, design, true_gain)] for _ in range(tables)])
    )


def main() -> None:
    tables = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    sizes = [(1, 1, 3), (9, 1, 3), (1, 1, 10), (9, 1, 5), (1, 2, 3), (1, 5, 3), (7, 8, 5), (1, 15, 3), (1, 15, 10)]
    rows = (
        [*map(str, size), *(f"{false_verdict_rate(Design(*size, noisy), tables):.1%}" for noisy in (False, True))]
        for size in sizes
    )
    print_table(["methods", "categories", "seeds", "false verdicts", "with one noisy category"], rows)
    rows = (
        [str(seeds), *(f"{found_rate(Design(7, 8, seeds), gain, tables // 10):.0%}" for gain in (3, 5, 10))]
        for seeds in (3, 5, 10)
    )
    print_table(["seeds, with 7 methods and 8 categories", "a gain of 3 is found", "of 5", "of 10"], rows)


if __name__ == "__main__":
    main()
