"""What methods' samples add to the segmenter's pixel AP at `cpu`, for each category. Every job is cached.

Usage: python -m studies.gains METHODS CATEGORY_FOLDER... [--shots N] [--seed N] [--seeds N]

The scores are those of `bench`. This trains only the arm that a gain needs, which halves the time.
"""

import argparse
from pathlib import Path

import numpy as np

from defectbench.benchmark.config.settings import parse_assignments
from defectbench.methods.registry import REAL_ONLY
from studies.trials import plan, print_table, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods")
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--shots", type=int, help="without it, a third of the defects")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--workers", type=int)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    request = {"shots": options.shots or (), "first_seed": options.seed, "workers": options.workers}
    arguments = parse_assignments(options.set), options.folders, options.seeds, options.out, "real+synthetic"
    trials = {method: plan(method, *arguments, **request) for method in (REAL_ONLY, *options.methods.split(","))}
    run(trials.values())

    shape = len(options.folders), options.seeds
    scores = {method: np.reshape([trial.score() for trial in own], shape) for method, own in trials.items()}
    real = scores.pop(REAL_ONLY)
    rows = [[REAL_ONLY, *(f"{value:.1f}" for value in (*real.mean(1), real.mean()))]]
    for method, own in scores.items():
        gains = own - real
        rows.append([f"`{method}`", *(f"{value:+.1f}" for value in (*gains.mean(1), gains.mean()))])
    print_table(["", *(folder.name for folder in options.folders), "mean"], rows)


if __name__ == "__main__":
    main()
