"""The stages of a run, cut down to a few steps, for the checks of the GPU path."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from defectbench.benchmark.config.presets import Changes
from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.stages import generate
from defectbench.benchmark.planning.stages.recipe import Recipe
from defectbench.datasets.demo.render import render
from defectbench.datasets.picture import GOOD, Picture, Support, from_arrays
from defectbench.methods.contract import Synthetic
from defectbench.methods.magic.masks import MaskGenerator
from defectbench.runtime import training
from perf.gpu.random_models import BACKBONE_OF
from perf.race import now

DEFECT = "stain"
LIMIT_GIB = {"fast": 12, "paper": 20}
"""Of tensors, in every stage."""


def rendered(seed: int, label: str, side: int) -> Picture:
    image, mask = render(seed, None if label == GOOD else label, (side, side))
    return from_arrays(f"{label}-{seed}", label, (image * 255).round().astype(np.uint8), mask)


def rendered_support(side: int, references: int) -> Support:
    normals = tuple(rendered(seed, GOOD, side) for seed in range(4))
    return Support("vials", normals, tuple(rendered(seed, DEFECT, side) for seed in range(references)))


def recipe(name: str, preset: str, changes: Changes, support: Support, models: Mapping[str, Path]) -> Recipe:
    """A method with its preset's settings, on the random `models`."""
    setup = resolve(Request(methods=name, evaluators="segmenter", preset=preset, settings=changes), with_controls=False)
    weights = {**models, "backbone": models[BACKBONE_OF[name]]} if name in BACKBONE_OF else {}
    return Recipe(method=setup.methods[0], support=support, seed=0, weights=weights)


@dataclass(frozen=True, kw_only=True)
class Loop:
    """A loop over training steps or batches that was stopped early."""

    name: str
    steps_run: int
    steps_left: int
    seconds_a_step: float


@contextmanager
def short_loops(steps: int, batches: int = 1) -> Iterator[list[Loop]]:
    """Stop each training after `steps`, and each generating stage after `batches`.

    The later half of them is timed, since the first ones load kernels.
    """
    loops: list[Loop] = []

    def first(count: int, items: Sequence[Any], name: str) -> Iterator[Any]:
        chosen = items[:count]
        warm_up, timed = chosen[: len(chosen) // 2], chosen[len(chosen) // 2 :]
        yield from warm_up
        start = now()
        yield from timed
        seconds, left = (now() - start) / len(timed), len(items) - len(chosen)
        loops.append(Loop(name=name, steps_run=len(chosen), steps_left=left, seconds_a_step=seconds))

    with (
        patch.multiple(training, track=partial(first, steps), SECONDS_BETWEEN_CHECKPOINTS=math.inf),
        patch.object(generate, "track", partial(first, batches)),
        patch.object(MaskGenerator, "_draw", partialmethod(_discs, MaskGenerator._draw)),
    ):
        yield loops


def _discs(generator: MaskGenerator, draw_masks: Any, *arguments: Any) -> np.ndarray:
    """A random U-Net draws no usable mask, so each of MAGIC's is drawn and then replaced by a disc."""
    masks = draw_masks(generator, *arguments)
    y, x = np.indices(masks.shape[1:]) / masks.shape[1] - 0.5
    return np.broadcast_to(np.hypot(x, y) < 0.15, masks.shape)


def generate_batch(recipe: Recipe, fit: Path) -> list[Synthetic]:
    """One full batch from what `fit` holds."""
    method = recipe.build()
    method.load(fit)
    indices = range(method.config.samples_per_batch)
    return method.generate([generate.draw(recipe.support, 0, DEFECT, index) for index in indices])


def window_of(side: int) -> Changes:
    """Settings that make every generator work at this size."""
    keys = [f"{name}.window.{key}" for name in BACKBONE_OF for key in ("size", "largest_size")]
    return dict.fromkeys([*keys, "magic.masks.size"], side)
