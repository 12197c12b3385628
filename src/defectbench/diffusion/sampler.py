"""DDIM with classifier-free guidance."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from defectbench.diffusion.backbone import Backbone
from defectbench.runtime.compute import randn_each

Guidance = float | Callable[[int], Tensor | float]
"""A scale, or a function from the step's index to a scale or a (B, 1, h, w) map of scales. 1 is no guidance."""


@torch.no_grad()
def ddim(
    backbone: Backbone,
    latents: Tensor,
    condition: Tensor,
    text: Tensor,
    steps: int,
    guidance: Guidance = 1.0,
    after_step: Callable[[Tensor, int], Tensor] = lambda latents, _t: latents,
) -> Tensor:
    """Noise (B, C, h, w) to a clean latent. `after_step(latents, t)` may change the latents at each new noise level."""
    both = torch.cat([backbone.embed([""]).expand_as(text), text])
    for index, (t, t_next) in enumerate(backbone.ddim_steps(steps)):
        scale = guidance(index) if callable(guidance) else guidance
        if not isinstance(scale, Tensor) and scale == 1:
            prediction = backbone.predict(latents, t, text, condition)
        else:
            doubled = backbone.predict(latents.repeat(2, 1, 1, 1), t, both, condition.repeat(2, 1, 1, 1))
            empty, prompted = doubled.chunk(2)
            prediction = empty + scale * (prompted - empty)
        latents = after_step(backbone.add_noise(*backbone.estimates(prediction, latents, t), t_next), t_next)
    return latents


@torch.no_grad()
def inpaint(
    backbone: Backbone,
    images: Tensor,
    masks: Tensor,
    text: Tensor,
    rngs: Sequence[np.random.Generator],
    steps: int,
    guidance: Guidance = 1.0,
) -> Tensor:
    """The images with their masks filled. Each takes its noise from its own stream.

    After each step, the image's own latent is restored outside the mask. So the backbone need not be an inpainter.
    """
    background, inside = backbone.encode(images), backbone.latent_mask(masks)
    noise = randn_each(background.shape[1:], rngs)

    def restore(latents: Tensor, t: int) -> Tensor:
        return torch.lerp(backbone.add_noise(background, noise, t), latents, inside)

    return backbone.decode(ddim(backbone, noise, backbone.condition(images, masks), text, steps, guidance, restore))
