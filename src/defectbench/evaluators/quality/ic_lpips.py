"""Intra-cluster LPIPS with one network pass an image.

LPIPS's channel weights are not negative, so it is a squared distance between scaled features, and its
mean over a cluster's pairs is twice those features' summed variance.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from defectbench.runtime.compute import autocast

MAX_PER_CLUSTER = 50


@torch.no_grad()
def lpips_vectors(metric: Any, images: Tensor) -> Tensor:
    """(B, 3, H, W) images in [-1, 1] as (B, D) vectors whose squared distances are LPIPS."""
    with autocast():
        stages = metric.net(metric.scaling_layer(images))
    parts = []
    for features, head in zip(stages, metric.lins, strict=True):
        cells = features.permute(0, 2, 3, 1).flatten(1, 2).float()
        scale = (head.model[-1].weight.flatten() / cells.shape[1]).sqrt()
        parts.append((cells * scale).div_(torch.linalg.vector_norm(cells, dim=2, keepdim=True) + 1e-10).flatten(1))
    return torch.cat(parts, 1)


def ic_lpips(centres: Tensor, vectors: Iterable[Tensor]) -> float | None:
    """Each vector joins its nearest of the (K, D) centres, up to 50 in the order given.

    The mean over clusters of their mean pairwise distance; None if no cluster has a pair.
    """
    counts, squares, sums = [0] * len(centres), [0.0] * len(centres), torch.zeros_like(centres)
    lengths = torch.stack([centre.square().sum() for centre in centres])
    for vector in vectors:
        k = int((lengths - 2 * (centres @ vector)).argmin())
        if counts[k] < MAX_PER_CLUSTER:
            offset = vector - centres[k]  # small numbers keep the variance accurate in fp32
            counts[k] += 1
            sums[k] += offset
            squares[k] += float(offset.square_().sum())
    means = [
        max(0.0, 2 * (square - float(total.square().sum()) / n) / (n - 1))
        for n, square, total in zip(counts, squares, sums, strict=True)
        if n > 1
    ]
    return sum(means) / len(means) if means else None
