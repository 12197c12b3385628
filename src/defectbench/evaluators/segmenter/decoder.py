"""The small model's decoder, which joins the four levels of a frozen encoder."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.functional import gaussian_blur

from defectbench.evaluators.encoder import Standardise
from defectbench.runtime.compute import autocast

STRIDES = (2, 4, 8, 16)
WIDTH = 64
DROPOUT = 0.25
BAND = 32
"""Rows of a map that are decoded together, so that they stay in the processor's cache."""


def pixel_features(levels: Sequence[Tensor], points: Tensor) -> Tensor:
    """(B, n, 512): the channels of every level, interpolated at each image's n points (x, y)."""
    columns = []
    for level, stride in zip(levels, STRIDES, strict=True):
        grid = points / (stride * max(1, level.shape[-1] - 1)) * 2 - 1
        columns.append(F.grid_sample(level, grid[:, None], padding_mode="border", align_corners=True)[:, :, 0])
    return torch.cat(columns, 1).mT


def _double(maps: Tensor) -> Tensor:
    """Cell i becomes cell 2i, which is how the encoder's levels lie on each other."""
    size = [2 * side + 1 for side in maps.shape[2:]]
    return F.interpolate(F.pad(maps, (0, 1, 0, 1), "replicate"), size, mode="bilinear", align_corners=True)[
        ..., :-1, :-1
    ]


class Decoder(nn.Module):
    """Its convolutions are all 1 × 1, so it trains on single pixels from many crops at once.

    That makes a step both cheap and steady. `normal` is (..., 512): the features of normal pixels.
    """

    def __init__(self, normal: Tensor) -> None:
        super().__init__()
        self.standardise = Standardise(normal)
        self.join = nn.Linear(normal.shape[-1], WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias, -2.0)

    def forward(self, pixels: Tensor) -> Tensor:
        """(B, n) logits from `pixel_features`."""
        pixels = self.standardise(pixels)
        if self.training:
            pixels = pixels * F.dropout(torch.ones_like(pixels[:, :1]), DROPOUT)
        return self._logits(self.join(pixels))

    def maps(self, levels: Sequence[Tensor]) -> Tensor:
        """(B, 1, H, W): `forward` at every second pixel, computed from the coarsest level up, and then smoothed."""
        weight = self.join.weight * self.standardise.scale
        bias = self.join.bias - weight @ self.standardise.mean
        parts, hidden = weight.split([level.shape[1] for level in levels], 1), None
        for level, part in zip(levels[::-1], parts[::-1], strict=True):
            with autocast():
                skip = F.linear(level.permute(0, 2, 3, 1), part, bias if hidden is None else None).permute(0, 3, 1, 2)
            hidden = skip if hidden is None else skip.add_(_double(hidden))
        assert hidden is not None
        with autocast():
            bands = hidden.permute(0, 2, 3, 1).split(BAND, 1)
            logits = torch.cat([self._logits(band) for band in bands], 1).float()
        return _double(gaussian_blur(logits[:, None], [5, 5], [1.0, 1.0]))

    def _logits(self, hidden: Tensor) -> Tensor:
        # A unit answers to a change in either direction, so a dark reference also teaches something of a bright defect.
        hidden = hidden.abs()
        return self.head(hidden + self.mix(hidden).relu_())[..., 0]
