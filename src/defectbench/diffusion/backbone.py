"""A latent diffusion model. Every size and convention is read from its configs."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from defectbench.networks.diffusion import load_pipeline_parts
from defectbench.runtime.compute import autocast, diffusion_layout, randn, upload

MAX_AUTOENCODER_PIXELS = 512 * 512
"""In one call. An image of this size fills a GPU, and each further one would take 0.6 GiB more."""


@dataclass
class Backbone:
    vae: Any
    unet: Any
    text_encoder: Any
    tokenizer: Any
    scheduler: Any

    @classmethod
    def load(cls, folder: Path) -> "Backbone":
        """Frozen, from a diffusers folder with Stable Diffusion's parts."""
        return cls(**load_pipeline_parts(folder))

    def with_own_unet(self) -> "Backbone":
        """A backbone whose U-Net can change without this one's. The other parts are shared."""
        return replace(self, unet=copy.deepcopy(self.unet))

    @property
    def factor(self) -> int:
        return 2 ** (len(self.vae.config.block_out_channels) - 1)

    @property
    def channels(self) -> int:
        return self.vae.config.latent_channels

    @property
    def inpaints(self) -> bool:
        return self.unet.config.in_channels == 2 * self.channels + 1

    @property
    def horizon(self) -> int:
        return self.scheduler.config.num_train_timesteps

    def token_ids(self, prompts: list[str]) -> Tensor:
        tokens = self.tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt")
        return upload(tokens.input_ids)

    @torch.no_grad()
    def embed(self, prompts: list[str]) -> Tensor:
        """(B, tokens, width): the text encoder's final hidden states."""
        return self.text_encoder(self.token_ids(prompts))[0]

    def posterior(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation of the scaled latent of (B, 3, H, W) images in [-1, 1]."""
        images = images.contiguous() if diffusion_layout() == torch.contiguous_format else images
        with autocast():
            parts = [self.vae.encode(part).latent_dist for part in _split(images, zoom=1)]
        mean, std = torch.cat([part.mean for part in parts]), torch.cat([part.std for part in parts])
        scale = self.vae.config.scaling_factor
        return mean.float() * scale, std.float() * scale

    def encode(self, images: Tensor) -> Tensor:
        return self.posterior(images)[0]

    def decode(self, latents: Tensor) -> Tensor:
        parts = _split(latents / self.vae.config.scaling_factor, zoom=self.factor)
        with autocast():
            return torch.cat([self.vae.decode(part).sample for part in parts]).float()

    def latent_mask(self, masks: Tensor, nearest: bool = False) -> Tensor:
        """Max-pooled, so that a thin defect keeps its cells. The stock pipeline takes the `nearest` pixel."""
        return masks[..., :: self.factor, :: self.factor] if nearest else F.max_pool2d(masks, self.factor)

    def condition(self, images: Tensor, masks: Tensor, nearest: bool = False) -> Tensor:
        """What follows the latent in the U-Net's input: (B, 1 + C, h, w), or no channels without inpainting."""
        small = self.latent_mask(masks, nearest)
        return torch.cat([small, self.encode(images * (1 - masks))], 1) if self.inpaints else small[:, :0]

    def predict(self, latents: Tensor, t: Tensor | int, text: Tensor, condition: Tensor, **extra: Any) -> Tensor:
        """The U-Net's output. Here and below, `t` is a number or a (B,) tensor on the host."""
        with autocast():
            return self.predict_in_fp32(latents, t, text, condition, **extra).float()

    def predict_in_fp32(
        self, latents: Tensor, t: Tensor | int, text: Tensor, condition: Tensor, **extra: Any
    ) -> Tensor:
        """`predict` without its `autocast`."""
        inputs = torch.cat([latents, condition], 1).contiguous(memory_format=diffusion_layout())
        return self.unet(inputs, upload(t), text, **extra).sample

    def levels(self, t: Tensor | int) -> tuple[Tensor, Tensor]:
        """The shares of signal and noise at `t`, sqrt(alpha-bar) and sqrt(1 - alpha-bar), as (B, 1, 1, 1)."""
        index = torch.as_tensor(t).reshape(-1, 1, 1, 1)
        table = self.scheduler.alphas_cumprod
        alpha = upload(torch.where(index >= 0, table[index.clamp(min=0)], self.scheduler.final_alpha_cumprod))
        return alpha.sqrt(), (1 - alpha).sqrt()

    def add_noise(self, clean: Tensor, noise: Tensor, t: Tensor | int) -> Tensor:
        signal, sigma = self.levels(t)
        return signal * clean + sigma * noise

    def estimates(self, prediction: Tensor, latents: Tensor, t: Tensor | int) -> tuple[Tensor, Tensor]:
        """The clean latent and the noise that a prediction stands for (TF-IDG Eq. 1)."""
        signal, sigma = self.levels(t)
        if self.scheduler.config.prediction_type == "v_prediction":
            return signal * latents - sigma * prediction, signal * prediction + sigma * latents
        return (latents - sigma * prediction) / signal, prediction

    def ddim_steps(self, count: int) -> list[tuple[int, int]]:
        """(t, the next t) from the noisiest step on. A DDIM update is `add_noise(*estimates, next t)`."""
        self.scheduler.set_timesteps(count)
        return [(t, t - self.horizon // count) for t in self.scheduler.timesteps.tolist()]

    def denoising_loss(
        self, clean: Tensor, condition: Tensor, text: Tensor, rng: np.random.Generator, weight: Tensor | None = None
    ) -> Tensor:
        """The latent diffusion loss (MAGIC Eq. 1), optionally weighted by a (B, 1, h, w) map."""
        squares = self.denoising_error(clean, condition, text, rng).square()
        return squares.mean() if weight is None else (squares * weight).mean() / weight.mean()

    def denoising_error(self, clean: Tensor, condition: Tensor, text: Tensor, rng: np.random.Generator) -> Tensor:
        """(B, C, h, w): the prediction less its target, which is the noise or v, at random noise levels."""
        t = torch.from_numpy(rng.integers(self.horizon, size=len(clean)))
        noise = randn(clean.shape, rng)
        target = noise
        if self.scheduler.config.prediction_type == "v_prediction":
            signal, sigma = self.levels(t)
            target = signal * noise - sigma * clean
        return self.predict(self.add_noise(clean, noise, t), t, text, condition) - target


def _split(batch: Tensor, zoom: int) -> tuple[Tensor, ...]:
    """Parts that the autoencoder takes at once. `zoom` is the image's side over that of `batch`."""
    pixels = batch.shape[2] * batch.shape[3] * zoom**2
    return batch.split(max(1, MAX_AUTOENCODER_PIXELS // pixels))
