"""TF-IDG's energies on its finished samples, with guidance and without.

Usage: tfidg_energies.py CATEGORY_FOLDER... [--out DIR]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor
from trials import Trial, plan, print_table, run

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.methods.tfidg.energies import ENERGIES
from defectbench.methods.tfidg.sampler import Sampler

SAMPLES_PER_TYPE = 8
LAST_STEP = 50
"""The noise level at which the U-Net's features are read."""


class Measuring(Sampler):
    """Keeps the energies (B, energies) of each batch, and those of its pasted references."""

    results: list[Tensor]
    pastes: list[Tensor]

    def denoise(self) -> Tensor:
        clean = super().denoise()
        self.results.append(self._energies(clean))
        self.pastes.append(self._energies(self.target.reference_latent))
        return clean

    def _energies(self, clean: Tensor) -> Tensor:
        self.look_at_branches(LAST_STEP, texture=False)
        self._predict(self.backbone.add_noise(clean, self.noise, LAST_STEP), LAST_STEP, self.text)
        estimate = self.estimate(clean)
        return torch.stack([energy(estimate) for energy in ENERGIES.values()], 1)


def measure(trial: Trial, guided: bool) -> tuple[Tensor, Tensor]:
    """The mean of each energy over the samples, and over their pasted references."""
    recipe = trial.sets[0].work.recipe
    method = recipe.build()
    method.load(Path())
    config = method.config if guided else replace(method.config, step_size=0)
    method.sampler = sampler = Measuring(method.sampler.backbone, method.sampler.controlnet, config)
    sampler.results, sampler.pastes = [], []
    for defect_type in recipe.support.types:
        method.generate([draw(recipe.support, recipe.seed, defect_type, index) for index in range(SAMPLES_PER_TYPE)])
    return torch.cat(sampler.results).mean(0), torch.cat(sampler.pastes).mean(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    trials = plan("tfidg", {"run.count": SAMPLES_PER_TYPE}, options.folders, 1, options.out)
    run([trials])
    rows = []
    for trial in trials:
        (guided, pasted), (unguided, _) = measure(trial, guided=True), measure(trial, guided=False)
        for name, values in (("guided", guided), ("the pasted reference", pasted)):
            rows.append([f"{trial.case.support.category}, {name}", *(f"{each:.2f}" for each in values / unguided)])
    print_table(["over the unguided sample's", *ENERGIES], rows)


if __name__ == "__main__":
    main()
