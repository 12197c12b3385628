"""The discriminator, heads on a frozen encoder, LPIPS and CLIP similarity. Images are (B, 3, H, W) in [-1, 1]."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from defectbench.networks.vision import CLIP, rescale, resnet_stages, standardise
from defectbench.runtime.compute import upload

Encoder = Callable[[Tensor], list[Tensor]]
"""Images to two feature maps and one pooled (B, C, 1, 1) vector."""

REAL = 0.8


def clip_encoder(model: Any) -> Encoder:
    """Features of CLIP's image tower, as in pix2pix-turbo."""

    def encode(images: Tensor) -> list[Tensor]:
        pixels = standardise(rescale(images, model.config.vision_config.image_size), CLIP)
        output = model.vision_model(pixels, output_hidden_states=True)
        depth, side = len(output.hidden_states) - 1, round((output.last_hidden_state.shape[1] - 1) ** 0.5)
        maps = [output.hidden_states[depth * k // 3][:, 1:].mT.unflatten(2, (side, side)) for k in (1, 2)]
        return [*maps, model.visual_projection(output.pooler_output)[..., None, None]]

    return encode


def resnet_encoder(network: Any) -> Encoder:
    """Features of a ResNet's first two stages, for small crops."""

    def encode(images: Tensor) -> list[Tensor]:
        _, first, second = resnet_stages(network, images, 2)
        return [first, second, second.mean((2, 3), keepdim=True)]

    return encode


def perceptual_distances(
    metric: Any, images: Tensor, targets: Tensor, masks: Tensor | None, stages: int
) -> tuple[Tensor, Tensor]:
    """LPIPS over the first `stages` of its trunk, and the texture distance on the pixels and the same features.

    The texture distance sorts every feature, 32 million at 512 px. Without `masks` it is left out, as 0.
    """
    ours, theirs = metric.scaling_layer(images), metric.scaling_layer(targets)
    lpips = images.new_zeros(())
    texture = images.new_zeros(()) if masks is None else _texture_distance(ours, theirs, masks)
    for stage, head in list(zip(metric.net.children(), metric.lins, strict=True))[:stages]:
        ours, theirs = stage(ours), stage(theirs)
        lpips = lpips + head((F.normalize(ours, eps=1e-10) - F.normalize(theirs, eps=1e-10)).square()).float().mean()
        if masks is not None:
            texture = texture + _texture_distance(ours, theirs, masks)
    return lpips, texture / (stages + 1)


def _texture_distance(ours: Tensor, theirs: Tensor, masks: Tensor) -> Tensor:
    """How far each channel's histogram inside the mask is from the target's, wherever its values lie."""
    inside = F.adaptive_max_pool2d(masks, ours.shape[2])
    a, b = ((features.float() * inside).flatten(2).sort().values for features in (ours, theirs))
    return ((a - b).square().sum() / (b.square().sum() + 1e-6) + 1e-8).sqrt()


def clip_distance(model: Any, images: Tensor, prompts: Tensor) -> Tensor:
    """1 - cosine of each image and its own prompt's (B, D) embedding."""
    pixels = standardise(rescale(images, model.config.vision_config.image_size), CLIP)
    embedding = model.visual_projection(model.vision_model(pixels).pooler_output)
    return 1 - F.cosine_similarity(embedding, prompts).mean()


class Discriminator(nn.Module):
    """Unconditional: it sees neither mask nor prompt. Only the heads are its parameters."""

    def __init__(self, encoder: Encoder, example: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        *maps, pooled = (features.shape[1] for features in encoder(example))
        self.heads = nn.ModuleList([*(_head(channels, 3) for channels in maps), _head(pooled, 1)])

    def forward(self, images: Tensor, target: float) -> Tensor:
        """Cross-entropy against `target`, averaged over positions and summed over heads."""
        logits = [head(f).float() for head, f in zip(self.heads, self.encoder(augment(images)), strict=True)]
        return torch.stack([F.binary_cross_entropy_with_logits(x, torch.full_like(x, target)) for x in logits]).sum()


def _head(channels: int, kernel: int) -> nn.Module:
    width = min(256, channels)
    return nn.Sequential(
        spectral_norm(nn.Conv2d(channels, width, kernel, padding=kernel // 2)),
        nn.LeakyReLU(0.2),
        nn.AvgPool2d(kernel, 2, kernel // 2),
        spectral_norm(nn.Conv2d(width, 1, 1)),
    )


def augment(images: Tensor) -> Tensor:
    """Differentiable colour, shift and cutout, which keep the heads from memorising a few references."""
    batch, _, side, _ = images.shape
    brightness, saturation, contrast = upload(torch.rand(3, batch, 1, 1, 1))
    images = images + brightness - 0.5
    images = torch.lerp(images.mean(1, keepdim=True), images, 2 * saturation)
    images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast + 0.5)
    reach = side // 8
    top, left = torch.randint(2 * reach + 1, (2,)).tolist()
    images = F.pad(images, (reach,) * 4)[..., top : top + side, left : left + side]
    near = (torch.arange(side) - torch.randint(side, (2, batch, 1, 1))).abs() < side // 4
    return images * upload(~(near[0, ..., None] & near[1, :, :, None]))
