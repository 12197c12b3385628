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
                if not self.state[p]:  # AdamW expects a step when it loads a state
                    self.state[p] = {"momentum": torch.zeros_like(p), "step": torch.zeros(())}
                by_shape[p.shape].append(p)
        for shape, weights in by_shape.items():
            gradients, momenta = [p.grad for p in weights], [self.state[p]["momentum"] for p in weights]
            torch._foreach_lerp_(momenta, gradients, 0.1)
            torch._foreach_lerp_(gradients, momenta, 0.9)
            updates = orthogonalise(torch.stack(gradients).flatten(2))
            # Scaled to the size of a typical AdamW update.
            lr = matrices["lr"] * 0.2 * max(updates.shape[1:]) ** 0.5
            if matrices["weight_decay"]:
                torch._foreach_mul_(weights, 1 - matrices["lr"] * matrices["weight_decay"])
            torch._foreach_sub_(weights, updates.reshape(-1, *shape).unbind(), alpha=lr)
            for p in weights:
                p.grad = None  # which makes AdamW pass it over
        super().step()
