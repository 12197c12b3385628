"""Does a method compute the same on the GPU as on the CPU? Both fit for two steps and make one small sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from defectbench.runtime.devices import DeviceChoice, release_cuda_memory, using
from defectbench.runtime.files import read_json
from perf.gpu.stages import generate_batch, recipe, rendered_support, short_loops, window_of

TOLERANCE = {"fp32": 0.03, "bf16": 0.15}
"""Relative differences. In fp32, cuDNN's convolutions still round their inputs to 10 bits."""

CHANGES = {
    **{f"{name}.samples_per_batch": 1 for name in ("magic", "tfidg", "aliaug", "defectfill")},
    "magic.placement": "shared",  # CAMA takes the best of many matches, and rounding can change which that is
    "magic.batch": 1,
    "magic.views": 2,
    "magic.sample_steps": 2,
    "defectfill.batch": 1,
    "defectfill.views": 2,
    "defectfill.sample_steps": 2,
    "defectfill.candidates": 1,
    "tfidg.steps": 2,
    "tfidg.strength": 0.5,
}


@dataclass(frozen=True, kw_only=True)
class Outputs:
    losses: np.ndarray
    """The sum of each step's losses. The second step's depends on the first one's gradients."""
    pixels: np.ndarray
    """The sample, inside its mask."""


def method_outputs(name: str, choice: DeviceChoice, side: int, models: Mapping[str, Path], folder: Path) -> Outputs:
    """At a window of `side` pixels."""
    method = recipe(name, "fast", CHANGES | window_of(side), rendered_support(256, references=1), models)
    with using(choice), short_loops(2):
        method.build().fit(folder)
        release_cuda_memory()
        (sample,) = generate_batch(method, folder)
    curves = [curve for path in folder.glob("losses/*.json") for curve in read_json(path).values()]
    losses = np.sum([[loss for _, loss in curve] for curve in curves], axis=0)
    return Outputs(losses=losses, pixels=sample.image[sample.mask].astype(float))


def compare(outputs: Outputs, reference: Outputs, precision: str) -> dict[str, float | bool]:
    """The sample's root mean square difference over its standard deviation, and the losses' relative difference."""
    differences = {"sample": np.sqrt(np.mean((outputs.pixels - reference.pixels) ** 2)) / reference.pixels.std()}
    if reference.losses.any():
        differences["loss"] = np.max(np.abs(outputs.losses / reference.losses - 1))
    met = all(difference <= TOLERANCE[precision] for difference in differences.values())
    if not np.isfinite(list(differences.values())).all():
        raise FloatingPointError(f"the differences from the CPU are {differences}")
    found = {f"{name}_difference": float(value) for name, value in differences.items()}
    return found | {"tolerance": TOLERANCE[precision], "met": met}
