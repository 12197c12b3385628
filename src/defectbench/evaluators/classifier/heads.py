"""The small classifier that trains on a frozen ResNet's features."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from defectbench.evaluators.encoder import Standardise
from defectbench.runtime.compute import autocast

UNITS = 64
DROPOUT = 0.2


class _BestMatch(torch.autograd.Function):
    """Each unit's highest response over the cells: from (B, cells, channels) and (units, channels) to (B, units).

    Only a unit's best cell has a gradient, so the backward pass reads no other.
    """

    @staticmethod
    def forward(context: Any, cells: Tensor, weight: Tensor) -> Tensor:
        batch, count, _ = cells.shape
        numbers = torch.arange(count, dtype=cells.dtype, device=cells.device)[:, None]
        values, best = [], []
        for part in cells.split(4):  # so that the responses stay in the processor's cache
            responses = F.linear(part, weight).float()
            values.append(responses.amax(1))
            best.append(responses.ge_(values[-1][:, None]).mul_(numbers).amax(1))  # argmax takes 8 times as long
        rows = torch.cat(best).long() + count * torch.arange(batch, device=cells.device)[:, None]
        context.save_for_backward(cells, rows)
        return torch.cat(values)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[None, Tensor]:
        cells, rows = context.saved_tensors
        weights = slope.T.contiguous()
        return None, F.embedding_bag(rows.T.contiguous(), cells.flatten(0, 1), mode="sum", per_sample_weights=weights)


class Heads(nn.Module):
    """Several heads side by side. In each, a unit takes its best match over the frame's cells.

    One head's accuracy depends much on its first weights, and the mean of several does so less.
    """

    def __init__(self, features: Tensor, heads: int, classes: int) -> None:
        super().__init__()
        self.standardise = Standardise(features)
        self.units = nn.Linear(features.shape[-1], heads * UNITS)
        self.weight = nn.Parameter(torch.zeros(heads, UNITS, classes))
        self.bias = nn.Parameter(torch.zeros(heads, 1, classes))

    def forward(self, features: Tensor) -> Tensor:
        """From (B, cells, channels) to each head's logits: (heads, B, classes)."""
        cells = self.standardise(features)
        batch, _, channels = cells.shape
        cells = cells * F.dropout(cells.new_ones(batch, 1, channels), DROPOUT, self.training)
        with autocast():
            units = (_BestMatch.apply(cells, self.units.weight) + self.units.bias).relu()
        return units.view(batch, -1, UNITS).transpose(0, 1) @ self.weight + self.bias
