"""What each of a paper's parts, or each addition of ours, does to the samples and the score, by switching it off.

Usage: python -m studies.ablations CATEGORY_FOLDER... [--methods A,B] [--additions]

It makes 8 samples of each type with each of two seeds, with and without the part. The columns are:

- pixels: the median difference between the two samples of a draw, inside their masks, in percent of the contrast.
- contrast: the median change of a sample's contrast, in percent. Both intervals are a bootstrap over the draws.
- pixel AP: the change in a segmenter that trains on the samples alone, with Fisher's least significant difference.

No interval is corrected for the number of rows. A new fit always moves the pixels, so that shows no use of a part.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from studies.trials import Trial, difference, plan, print_table, run

SAMPLES_PER_TYPE = 8

PARTS: dict[str, dict[str, dict[str, object]]] = {
    "magic": {
        "prompt perturbation, in training": {"gpp_train": False, "mask_gpp_train": False},
        "prompt perturbation, in sampling textures": {"gpp_sample": False},
        "prompt perturbation, in sampling masks": {"mask_gpp_sample": False},
        "spatially adaptive guidance": {"sag": False},
        "mask alignment (CAMA)": {"cama": False},
    },
    "tfidg": {
        "all guidance": {"step_size": 0},
        "feature alignment": {"sinkhorn": False},
        "adaptive anomaly mask": {"adaptive_mask": False},
        "reference attention": {"reference_attention": False},
        "texture steps": {"adain": 0, "shared_attention": False},
        "FDG": {"fdg": False},
        "CAF": {"caf": False},
        "ESC": {"esc": False},
        "SRA": {"sra": False},
    },
    "aliaug": {
        "the latent's zero convolution": {"latent_image": False},
        "skip connections": {"skips": False},
        "input dropout": {"dropout": 0},
        "L2 loss": {"l2_weight": 0},
        "LPIPS loss": {"lpips_weight": 0},
        "adversarial loss": {"adversarial_weight": 0},
        "paired training": {"paired": False},
    },
}
ADDITIONS: dict[str, dict[str, dict[str, object]]] = {
    "magic": {"`upright`": {"upright": False}, "`erase_rim`": {"erase_rim": False}, "`turn`": {"turn": False}},
    "tfidg": {"`temperature`": {"temperature": 1}},
    "aliaug": {
        "`upright`": {"upright": False},
        "`texture_weight` and `latent_noise`": {"texture_weight": 0, "latent_noise": 0},
    },
}


Seeds = list[Trial]
"""One variant on one category, with each seed."""


def sample_effects(full: Seeds, without: Seeds) -> list[str]:
    """Two medians over the draws, in percent of the defect's contrast: the pixels' difference, and the contrast's."""
    differences = [
        difference(a, b, a.mask() | b.mask())
        for ours, theirs in zip(full, without, strict=True)
        for (a, _), (b, _) in zip(ours.samples(), theirs.samples(), strict=True)
    ]
    before, after = (np.concatenate([trial.contrasts() for trial in own]) for own in (full, without))
    pixels, contrast = 100 * np.array([differences, after - before])[:, before > 0] / before[before > 0]
    return [_median(pixels, "z.0f"), _median(contrast, "+z.0f")]


def _median(values: np.ndarray, style: str) -> str:
    """With its 95% bootstrap interval."""
    low, high = stats.bootstrap((values,), np.median, method="percentile", rng=0).confidence_interval
    return f"{np.median(values):{style}} ({low:{style}} to {high:{style}})"


def score_effects(variants: list[Seeds]) -> list[str]:
    """Each later variant's pixel AP minus the first's, with Fisher's least significant difference at 95%."""
    scores = np.array([[trial.score() for trial in seeds] for seeds in variants])
    residuals = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    df = (len(scores) - 1) * (scores.shape[1] - 1)
    half = stats.t.ppf(0.975, df) * np.sqrt(2 * np.square(residuals).sum() / df / scores.shape[1])
    return [f"{change:+z.1f} ± {half:.1f}" for change in (scores[1:] - scores[0]).mean(1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--methods", type=lambda names: names.split(","), default=list(PARTS))
    parser.add_argument("--additions", action="store_true", help="ours, in place of the papers' parts")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    if options.seeds < 2:
        parser.error("an interval needs two seeds")
    parts = ADDITIONS if options.additions else PARTS

    def variants(method: str, folder: Path) -> list[Seeds]:
        """The whole method, and then without each part."""
        settings = [{method: off, "run.count": SAMPLES_PER_TYPE} for off in ({}, *parts[method].values())]
        return [
            plan(method, own, [folder], options.seeds, options.out, first_seed=options.first_seed) for own in settings
        ]

    planned = {
        (method, folder.name): variants(method, folder) for method in options.methods for folder in options.folders
    }
    run(seeds for own in planned.values() for seeds in own)
    for (method, category), (full, *others) in planned.items():
        scores = score_effects([full, *others])
        rows = [
            [part, *sample_effects(full, without), score]
            for part, without, score in zip(parts[method], others, scores, strict=True)
        ]
        print_table([f"{method} on {category}, without", "pixels, %", "contrast, %", "pixel AP"], rows)
        print(f"\nWith every part, pixel AP is {np.mean([trial.score() for trial in full]):.1f}.")


if __name__ == "__main__":
    main()
