"""How close each method's samples come to real defects: their contrast, and what a U-Net learns from them alone.

Usage: python -m studies.fidelity CATEGORY_FOLDER... [--methods A,B] [--seeds N] [--out DIR]
"""

import argparse
from pathlib import Path

import numpy as np

from studies.trials import Trial, plan, print_table, run

CONTROLS = ("real-only", "cut-paste")


def of_category(trials: list[Trial], category: str) -> list[Trial]:
    """One for each seed."""
    return [trial for trial in trials if trial.case.support.category == category]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--methods", type=lambda names: names.split(","), default=["magic", "tfidg", "aliaug"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    trials = {
        method: plan(method, {}, options.folders, options.seeds, options.out)
        for method in (*CONTROLS, *options.methods)
    }
    run(trials.values())
    categories = [folder.name for folder in options.folders]

    def contrast(method: str, category: str) -> float:
        return float(np.median(np.concatenate([t.contrasts() for t in of_category(trials[method], category)])))

    # Cut-paste has the same draws, so it is the references in the same places and the same light.
    rows = [[m, *(f"{contrast(m, c) / contrast('cut-paste', c):.0%}" for c in categories)] for m in options.methods]
    print_table(["median contrast", *categories], rows)

    scores = {m: [np.mean([t.score() for t in of_category(trials[m], c)]) for c in categories] for m in trials}
    rows = [
        [method, *(f"{score:.1f}" for score in (*own, np.mean(own))), f"{sum(own) / sum(scores['real-only']):.0%}"]
        for method, own in scores.items()
    ]
    print_table(["pixel AP", *categories, "mean", "of real-only's"], rows)


if __name__ == "__main__":
    main()
