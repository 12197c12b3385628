"""The energies that guide sampling. Each gives one number a sample, (B,)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from defectbench.methods.tfidg.geometry import grow, shrink, soft_distance, soft_response
from defectbench.methods.tfidg.sinkhorn import sinkhorn_divergence
from defectbench.runtime.compute import upload


@dataclass(frozen=True)
class Target:
    """What stays fixed while a batch of windows is sampled."""

    normal: Tensor
    """(B, 3, S, S), through the autoencoder, so that its losses do not count as a defect."""
    reference: Tensor
    """(B, 3, S, S), with its defect under the mask, likewise."""
    mask: Tensor
    """(B, 1, S, S)."""
    normal_latent: Tensor
    reference_latent: Tensor
    cells: Tensor
    """(B, 1, h, w): the mask at the latent's size."""
    blend: Tensor
    """(B, 1, h, w): the share of each cell that is generated."""

    @cached_property
    def roi(self) -> Tensor:
        return grow(self.cells, max(1, min(self.cells.shape[2:]) // 32))

    @cached_property
    def cell_indices(self) -> list[Tensor]:
        return _indices(self.cells)


@dataclass
class Estimate:
    """One step's view of the result: its clean latent (Eq. 1) and decoder features (Eq. 4)."""

    target: Target
    clean: Tensor
    features: list[Tensor]
    reference_features: list[Tensor]
    focus: Tensor | None
    """The adaptive anomaly mask."""
    decode: Callable[[Tensor], Tensor]
    points: int
    epsilon: float

    @cached_property
    def image(self) -> Tensor:
        return self.decode(self.clean)

    @cached_property
    def response(self) -> Tensor:
        response = soft_response(self.image, self.target.normal, self.target.reference, self.target.mask)
        return F.adaptive_avg_pool2d(response, (self.clean.shape[2], self.clean.shape[3]))

    @cached_property
    def distance_error(self) -> Tensor:
        return soft_distance(self.response) - soft_distance(self.target.cells)

    @cached_property
    def content_error(self) -> Tensor:
        """|T(x) - T(normal)|, with T a 4× average pool."""
        return F.avg_pool2d(self.image - self.target.normal, 4).abs().mean(1, keepdim=True)


def adaptive_mask(clean: Tensor, target: Target) -> Tensor:
    """The cells of the mask that still look more normal than its average."""
    change = (clean.detach() - target.normal_latent).square().mean(1, keepdim=True)
    return target.cells * (change <= _mean_over(change, target.cells)[:, None, None, None] * (1 + 1e-6))


def sinkhorn(e: Estimate) -> Tensor:
    """Eq. 5, between the features inside the mask and the reference's; a mean in which the adaptive mask counts 2.5."""

    def inside(features: Tensor, indices: Tensor) -> Tensor:
        vectors = F.interpolate(features[None].float(), e.clean.shape[2:])[0].flatten(1).T
        keep = upload(torch.linspace(0, len(indices) - 1, min(len(indices), e.points)).long())
        return F.normalize(vectors[indices[keep]], dim=1)

    parts = [(1.0, e.target.cell_indices)] + ([] if e.focus is None else [(2.5, _indices(e.focus))])
    total = [e.clean.new_zeros(())] * len(e.clean)
    for generated, reference in zip(e.features, e.reference_features, strict=True):
        for i, indices in enumerate(e.target.cell_indices):
            wanted = inside(reference[i], indices)
            for weight, part in parts:
                total[i] = total[i] + weight * sinkhorn_divergence(inside(generated[i], part[i]), wanted, e.epsilon)
    return torch.stack(total) / (len(e.features) * sum(weight for weight, _ in parts))


def frequency(e: Estimate) -> Tensor:
    """Eqs. 6 to 9, on the grey image about the defect."""
    taper = torch.outer(*(torch.hann_window(side, device=e.image.device) for side in e.image.shape[2:]))
    near = F.interpolate(e.target.roi, e.image.shape[2:], mode="bilinear")

    def log_spectrum(image: Tensor) -> Tensor:
        grey = image.mean(1, keepdim=True)
        signal = (grey - _mean_over(grey, near)[:, None, None, None]) * near * taper
        return (torch.fft.rfft2(signal, norm="ortho").abs() + 1e-3).log()

    return (log_spectrum(e.image) - log_spectrum(e.target.reference)).abs().mean((1, 2, 3))


def content(e: Estimate) -> Tensor:
    """Eq. 10, outside the region of interest: over the whole image it would penalise the defect itself."""
    return _mean_over(e.content_error, 1 - F.interpolate(e.target.roi, e.content_error.shape[2:]))


def context(e: Estimate) -> Tensor:
    """Eq. 13, on a band about the mask's outline that is 8 px wide at 512 px."""
    radius = max(1, min(e.target.mask.shape[2:]) // 128)
    return _mean_over(e.content_error, F.avg_pool2d(grow(e.target.mask, radius) - shrink(e.target.mask, radius), 4))


def style(e: Estimate) -> Tensor:
    """Eq. 14, on the fused clean estimate."""
    normal = e.target.normal_latent
    mixed = torch.lerp(normal, e.clean, e.target.blend)
    return ((mixed.mean((2, 3)) - normal.mean((2, 3))).abs() + (mixed.std((2, 3)) - normal.std((2, 3))).abs()).mean(1)


def contour(e: Estimate) -> Tensor:
    """The first term of Eq. 20, with P a 4× average pool."""
    return F.avg_pool2d(e.distance_error, 4).abs().mean((1, 2, 3))


def gradient(e: Estimate) -> Tensor:
    """The second term of Eq. 20."""
    return e.distance_error.diff(dim=2).abs().mean((1, 2, 3)) + e.distance_error.diff(dim=3).abs().mean((1, 2, 3))


def anchor(e: Estimate) -> Tensor:
    """L_anchor of Eq. 27, which the paper leaves undefined: the share of the mask that shows no defect."""
    return 1 - _mean_over(e.response, e.target.cells)


def roi(e: Estimate) -> Tensor:
    """Eq. 26."""
    return ((1 - e.target.roi) * e.response).mean((1, 2, 3))


ENERGIES = {f.__name__: f for f in (sinkhorn, frequency, content, context, style, contour, gradient, anchor, roi)}


def _indices(cells: Tensor) -> list[Tensor]:
    """The flat positions of each sample's cells. Their number is known only once the GPU has caught up."""
    return [sample.flatten().nonzero()[:, 0] for sample in cells]


def _mean_over(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3)).clamp(min=1e-6)
