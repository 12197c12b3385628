"""The guided DDIM loop."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from defectbench.diffusion import Backbone
from defectbench.methods.tfidg.attention import AttentionState, instrument
from defectbench.methods.tfidg.config import TfidgConfig
from defectbench.methods.tfidg.energies import ENERGIES, Estimate, Target, adaptive_mask
from defectbench.methods.tfidg.geometry import distance_prior, fusion_mask, grow
from defectbench.runtime.compute import autocast, cast_frozen_weights, mask_tensor, randn_each, to_images, upload


class Sampler:
    def __init__(self, backbone: Backbone, controlnet: Any, config: TfidgConfig) -> None:
        self.backbone, self.controlnet, self.config = backbone, controlnet, config
        self.attention = AttentionState()
        self.features: list[Tensor] = []
        self.reference_features: list[Tensor] = []
        instrument(backbone.unet, self.attention, self.features)
        cast_frozen_weights(backbone.unet, backbone.vae)
        if controlnet is not None:
            cast_frozen_weights(controlnet)
        if config.checkpointing:
            backbone.vae.enable_gradient_checkpointing()

    @torch.no_grad()
    def sample(
        self,
        normals: Tensor,
        references: Tensor,
        masks: Tensor,
        prompts: list[str],
        rngs: Sequence[np.random.Generator],
        zooms: Sequence[float] = (),
    ) -> Tensor:
        """Windows (B, 3, S, S) with defects. Each reference already has its defect under the mask.

        `zooms` say how many times each window was enlarged.
        """
        self.prepare(normals, references, masks, prompts, rngs, zooms)
        return self.backbone.decode(self.denoise())

    @torch.no_grad()
    def denoise(self) -> Tensor:
        """The clean latents (B, C, h, w) of the batch that was prepared."""
        config, backbone, target = self.config, self.backbone, self.target
        total = min(backbone.horizon - 1, round(config.steps / max(config.strength, 1e-3)))
        steps = backbone.ddim_steps(total)[-config.steps :]
        start = backbone.add_noise(target.reference_latent, self.noise, steps[0][0])
        latents = self.noise if config.strength == 1 else start

        for index, (t, t_next) in enumerate(steps):
            progress = index / len(steps)
            early = progress < config.guided_share
            guided = early and (progress < config.guided_share / 3 or index % 2 == 0) and config.step_size > 0
            background = backbone.add_noise(target.normal_latent, self.noise, t)
            if not early:
                latents = torch.lerp(latents, adain(latents, background, 1 - target.blend), config.adain)
            latents = torch.lerp(background, latents, target.blend)  # Eq. 12

            self.look_at_branches(t, texture=config.shared_attention and not early)
            prediction, push = self.guidance(latents, t, config.energy_weights() if guided else {})
            if config.guidance != 1:
                empty = self._predict(latents, t, self.empty)
                prediction = empty + config.guidance * (prediction - empty)
            clean, noise = backbone.estimates(prediction, latents, t)
            # Eq. 3 with the sign that lowers the energy. As in the original, only the clean estimate moves.
            signal, sigma = backbone.levels(t)
            clean = clean - (sigma / signal).clamp(max=15) * config.step_size * push
            latents = backbone.add_noise(clean, noise, t_next)
        return torch.lerp(target.normal_latent, latents, target.blend)

    @torch.no_grad()
    def prepare(
        self,
        normals: Tensor,
        references: Tensor,
        masks: Tensor,
        prompts: list[str],
        rngs: Sequence[np.random.Generator],
        zooms: Sequence[float] = (),
    ) -> None:
        config, backbone = self.config, self.backbone
        normal, reference, cells = (backbone.encode(normals), backbone.encode(references), backbone.latent_mask(masks))
        blend = fusion_mask(cells) if config.caf else cells
        self.target = Target(
            backbone.decode(normal), backbone.decode(reference), masks, normal, reference, cells, blend
        )
        self.edges = None if self.controlnet is None else canny(references, zooms or [1.0] * len(references))
        self.condition = backbone.condition(normals, grow(masks, backbone.factor))
        self.text, self.empty = backbone.embed(prompts), backbone.embed([""]).expand(len(prompts), -1, -1)
        self.noise = config.temperature * randn_each(normal.shape[1:], rngs)
        self.attention.reference_mask = cells if config.reference_attention else None
        self.attention.prior = distance_prior(cells) if config.esc else None
        self.attention.gate = self.target.roi if config.sra else None

    @torch.no_grad()
    def look_at_branches(self, t: int, texture: bool) -> None:
        """Run the reference, and in the texture steps the normal image, at this noise level and keep their keys."""
        self.attention.memory.clear()
        if texture:
            self.attention.record, normal = "normal", self.target.normal_latent
            whole = torch.cat([torch.zeros_like(self.target.cells), normal], 1)[:, : self.condition.shape[1]]
            self.backbone.predict(self.backbone.add_noise(normal, self.noise, t), t, self.empty, whole)
        # With the sample's own prompt and condition, so that the features differ only where the images do.
        self.attention.record = "reference"
        self._predict(self.backbone.add_noise(self.target.reference_latent, self.noise, t), t, self.text)
        self.attention.record = ""
        self.reference_features = list(self.features)

    def energy(self, latents: Tensor, t: int, weights: dict[str, float]) -> tuple[Tensor, Tensor, Tensor | None]:
        """The prompted prediction, each sample's weighted energy, and the adaptive mask."""
        prediction = self._predict(latents, t, self.text)
        estimate = self.estimate(self.backbone.estimates(prediction, latents, t)[0])
        total = latents.new_zeros(len(latents))
        for name, weight in weights.items():
            total = total + weight * ENERGIES[name](estimate)
        return prediction, total, estimate.focus

    def estimate(self, clean: Tensor) -> Estimate:
        """What the energies see of a clean latent, with the features of the U-Net's last call."""
        config = self.config
        focus = adaptive_mask(clean, self.target) if config.adaptive_mask else None
        features = list(self.features), self.reference_features
        return Estimate(self.target, clean, *features, focus, self.backbone.decode, config.points, config.epsilon)

    def guidance(self, latents: Tensor, t: int, weights: dict[str, float]) -> tuple[Tensor, Tensor]:
        """The prompted prediction, and the energy's gradient at a root mean square of 1 in the generated cells."""
        if not weights:
            return self._predict(latents, t, self.text), torch.zeros_like(latents)
        with torch.enable_grad():
            latents = latents.detach().requires_grad_(True)
            prediction, energy, focus = self.energy(latents, t, weights)
            (slope,) = torch.autograd.grad(energy.sum(), latents)
        where = self.target.blend if focus is None else self.target.blend * (0.3 + 0.7 * focus)
        slope = slope * where
        size = slope.square().mean(1, keepdim=True).sum((2, 3), keepdim=True) / where.sum((2, 3), keepdim=True)
        return prediction.detach(), slope / size.sqrt().clamp(min=1e-12)

    def _predict(self, latents: Tensor, t: int, text: Tensor) -> Tensor:
        control = {}
        if self.controlnet is not None:
            with autocast():
                down, middle = self.controlnet(latents, upload(t), text, self.edges, return_dict=False)
            control = {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}
        return self.backbone.predict(latents, t, text, self.condition, **control)


def adain(latents: Tensor, style: Tensor, outside: Tensor) -> Tensor:
    """The latents, mapped so that their channel statistics on the cells `outside` the mask are those of `style`.

    Statistics of the whole window could be matched only by erasing the defect.
    """
    weights = (outside + 1e-6) / (outside + 1e-6).sum((2, 3), keepdim=True)

    def statistics(values: Tensor) -> tuple[Tensor, Tensor]:
        mean = (weights * values).sum((2, 3), keepdim=True)
        return mean, (weights * (values - mean).square()).sum((2, 3), keepdim=True).sqrt()

    (mean, std), (style_mean, style_std) = statistics(latents), statistics(style)
    adapted = (latents - mean) / (std + 1e-6) * style_std + style_mean
    return torch.where(outside.sum((2, 3), keepdim=True) >= 4, adapted, latents)


def canny(images: Tensor, zooms: Sequence[float]) -> Tensor:
    """Edges as the ControlNet takes them: (B, 3, S, S) of 0 and 1, in lines of one pixel.

    Enlarging a window flattens every slope, so the thresholds fall with it and find the edges of the frame itself.
    """
    edges = []
    for image, zoom in zip(to_images(images), np.maximum(1, zooms), strict=True):
        smooth = cv2.GaussianBlur(image, (0, 0), zoom / 4)  # or the ripples of enlarging would double the lines
        edges.append(cv2.Canny(smooth, 100 / zoom, 200 / zoom) > 0)
    return mask_tensor(edges).expand(-1, 3, -1, -1)
