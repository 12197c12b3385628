"""Muon (Jordan et al., 2024), for the short trainings of small networks.

In a few hundred steps Adam learns little but the directions of largest variance, which for images
means blur. torch's own Muon takes no convolutions and iterates in bf16, which most CPUs emulate.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def orthogonalise(matrices: Tensor, iterations: int = 4) -> Tensor:
    """Push the singular values of (B, n, m) matrices towards 1, by quintic Newton-Schulz steps."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    # Each step multiplies x by a polynomial of x xᵀ, so all of them can be taken on that small matrix.
    gram = x @ x.mT
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    identity = torch.eye(x.shape[1], device=x.device)
    gram, total = gram / squared_norm, identity * squared_norm.rsqrt()
    for _ in range(iterations):
        factor = torch.baddbmm(3.4445 * identity - 4.775 * gram, gram, gram, alpha=2.0315)
        gram, total = factor @ gram @ factor, factor @ total
    x = total @ x
    return x.mT if tall else x


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for weight matrices and AdamW for the rest, at one learning rate. Only matrices decay."""

    def __init__(self, parameters: Iterable[nn.Parameter], weight_decay: float = 0.0) -> None:
        trainable = [p for p in parameters if p.requires_grad]
        groups = [{"params": [p for p in trainable if (p.dim() > 1) == kind]} for kind in (True, False)]
        super().__init__(groups, betas=(0.9, 0.99), weight_decay=0.0, fused=True)
        self.param_groups[0]["weight_decay"] = weight_decay

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        matrices = self.param_groups[0]
        by_shape = defaultdict(list)
        for p in matrices["params"]:
            if p.grad is not None:
                momentum = self.state[p].setdefault("momentum", torch.zeros_like(p))
                self.state[p].setdefault("step", torch.zeros(()))  # AdamW expects one when it loads a state
                momentum.lerp_(p.grad, 0.1)
                by_shape[p.shape].append((p, p.grad.lerp_(momentum, 0.9).flatten(1)))
                p.grad = None  # which makes AdamW pass it over
        for shape, group in by_shape.items():
            updates = orthogonalise(torch.stack([update for _, update in group]))
            # Scaled to the size of a typical AdamW update.
            lr = matrices["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            for (p, _), update in zip(group, updates, strict=True):
                p.mul_(1 - matrices["lr"] * matrices["weight_decay"]).sub_(update.reshape(shape), alpha=lr)
        super().step()
