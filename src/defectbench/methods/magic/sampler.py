"""Sampling with MAGIC's prompt perturbation and spatially adaptive guidance."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from defectbench.diffusion import Backbone, ddim, randn_each
from defectbench.methods.magic.config import MagicConfig


def anomaly_guidance(index: int, steps: int, low: float, high: float) -> float:
    """MAGIC Eq. 6, with index 0 the noisiest step: guidance inside the mask rises as the noise falls."""
    return low + (high - low) * (1 - math.cos(math.pi * index / max(1, steps - 1))) / 2


@torch.no_grad()
def inpaint(
    backbone: Backbone,
    config: MagicConfig,
    images: Tensor,
    masks: Tensor,
    text: Tensor,
    rngs: Sequence[np.random.Generator],
) -> Tensor:
    """Defects in the (B, 1, S, S) masks of (B, 3, S, S) images."""
    condition = backbone.condition(images, masks, nearest=config.window.whole_frame)
    inside = condition[:, :1]
    noise = randn_each((backbone.channels, *inside.shape[2:]), rngs)
    if config.gpp_sample:  # Eq. 3: one draw an image, kept over all steps; the empty prompt is left alone
        text = text + config.sigma * randn_each(text.shape[1:], rngs)

    def guidance(index: int) -> Tensor | float:
        if not config.sag:
            return float(config.guidance)
        within = anomaly_guidance(index, config.sample_steps, config.min_guidance, config.guidance)
        return inside * within + (1 - inside) * config.guidance

    return backbone.decode(ddim(backbone, noise, condition, text, config.sample_steps, guidance))
