"""DefectFill's three losses. M is the defect's mask at the latent's size, (B, 1, h, w)."""

import numpy as np
from torch import Tensor

BOXES = 30
BOX_SIDES = 0.03, 0.25
"""As shares of the image's."""


def defect_loss(error: Tensor, masks: Tensor) -> Tensor:
    """‖M ⊙ (ε − ε_θ)‖², from the (B, C, h, w) error of the prediction.

    Each loss is a mean over its image's weights, so that a small defect counts as much as a large one.
    """
    return _weighted(error, masks)


def object_loss(error: Tensor, masks: Tensor, alpha: float) -> Tensor:
    """‖(M + α(1 − M)) ⊙ (ε − ε_θ)‖²."""
    return _weighted(error, masks + alpha * (1 - masks))


def attention_loss(attention: Tensor, masks: Tensor) -> Tensor:
    """‖A − M‖², where A is the new word's cross-attention."""
    return (attention - masks).square().mean()


def random_boxes(side: int, rng: np.random.Generator) -> np.ndarray:
    """(side, side) bool: what is hidden for the object loss."""
    hidden = np.zeros((side, side), bool)
    for height, width in np.maximum(1, side * rng.uniform(*BOX_SIDES, (BOXES, 2))).astype(int):
        top, left = rng.integers(side - height + 1), rng.integers(side - width + 1)
        hidden[top : top + height, left : left + width] = True
    return hidden


def _weighted(error: Tensor, weights: Tensor) -> Tensor:
    return ((weights * error).square().mean((1, 2, 3)) / weights.square().mean((1, 2, 3)).clamp(min=1e-6)).mean()
