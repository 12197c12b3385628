"""The one-step generator: a shared encoder, one U-Net call, and a decoder with skips from the image."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from defectbench.diffusion import ATTENTION, CONVOLUTIONS, Backbone, add_lora
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.runtime.compute import autocast, cast_frozen_weights, diffusion_layout, to_device, upload

UNET_TARGETS = (*ATTENTION, *CONVOLUTIONS, "proj_in", "proj_out", "ff.net.0.proj", "ff.net.2")
VAE_TARGETS = (*ATTENTION, *CONVOLUTIONS, "conv_in")
MIN_ALPHA = 8
"""pix2pix-turbo leaves peft's alpha at 8 whatever the rank."""
SKIP_SHARE = 0.2
"""Each skip's input is scaled to this share of what it is added to. In Stable Diffusion the finest is a hundredth of
that, which a short training cannot make up. At a full share, the normal image shows through the defect."""
Hook = Callable[[int, Tensor], Tensor | None]
"""Given a block's index and input, returns another input or None."""


def zero_convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """A 1×1 convolution that starts by passing nothing."""
    layer = nn.Conv2d(inputs, outputs, 1, bias=False)
    nn.init.zeros_(layer.weight)
    return layer


class Generator(nn.Module):
    def __init__(self, backbone: Backbone, config: AliAugConfig, seed: int) -> None:
        super().__init__()
        self.backbone, self.config = backbone, config
        self.vae, self.unet = backbone.vae, backbone.unet
        torch.manual_seed(seed)
        add_lora(self.vae, config.vae_rank, VAE_TARGETS, max(MIN_ALPHA, config.vae_rank))
        add_lora(self.unet, config.unet_rank, UNET_TARGETS, max(MIN_ALPHA, config.unet_rank))
        self.unet.conv_in.requires_grad_(True)
        if config.checkpointing:
            self.unet.enable_gradient_checkpointing()
            # Not diffusers' own switch, which would repeat a block in the backward pass without its skip.
            for block in (*self.vae.encoder.down_blocks, *self.vae.decoder.up_blocks):
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        to_device(self)
        ends = self._ends_of_skips()
        self.skips = nn.ModuleList(zero_convolution(source.shape[1], target.shape[1]) for source, target in ends)
        self.gains = [SKIP_SHARE * (target.square().mean() / source.square().mean()).sqrt() for source, target in ends]
        self.skips.requires_grad_(config.skips)
        self.fuse = zero_convolution(backbone.channels, backbone.channels).requires_grad_(config.latent_image)
        to_device(self)
        cast_frozen_weights(self.vae)

    def forward(self, images: Tensor, masks: Tensor, text: Tensor, keep: Tensor, noise: Tensor) -> Tensor:
        """(B, 3, S, S) images with defects in the (B, 1, S, S) masks.

        `keep` (B, 1, 1, 1) is 0 where the image is dropped. `noise` (B, 2, C, h, w) samples the two posteriors.
        """
        with autocast():
            image_latent, activations = self.encode(images, noise[:, 0])
            mask_latent = self.encode((masks * 2 - 1).expand_as(images), noise[:, 1])[0]
        image_latent = self.fuse(image_latent * keep)
        latents = mask_latent + image_latent  # F = F_M + ZeroConv(F_I)
        latents = latents + self.config.latent_noise * noise[:, 1]
        # An inpainting U-Net has further inputs. Its image also comes through the convolution.
        extra = torch.cat([self.backbone.latent_mask(masks), image_latent], 1)
        clean = self.denoise(latents, text, extra if self.backbone.inpaints else extra[:, :0])

        def with_skip(level: int, hidden: Tensor) -> Tensor:
            return hidden + self.gains[level] * self.skips[level](activations[level] * keep)

        with autocast():
            return self.decode(clean, with_skip).float()

    def denoise(self, latents: Tensor, text: Tensor, condition: Tensor) -> Tensor:
        """The single step: no noise is added, and the clean estimate is the result.

        At t = 999 that estimate is 14.6 times the U-Net's output, rounding included, so the U-Net stays in fp32.
        """
        t = min(self.config.timestep, self.backbone.horizon - 1)
        return self.backbone.estimates(self.backbone.predict_in_fp32(latents, t, text, condition), latents, t)[0]

    def encode(self, images: Tensor, noise: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A scaled sample of the posterior, and the input of each down block, from the coarsest up."""
        activations: list[Tensor] = []
        with _before(self.vae.encoder.down_blocks, lambda _, hidden: activations.insert(0, hidden)):
            posterior = self.vae.encode(images.contiguous(memory_format=diffusion_layout())).latent_dist
        return (posterior.mean.float() + posterior.std.float() * noise) * self.vae.config.scaling_factor, activations

    def decode(self, latents: Tensor, hook: Hook) -> Tensor:
        """`hook` sees the input of each up block."""
        with _before(self.vae.decoder.up_blocks, hook):
            return self.vae.decode(latents / self.vae.config.scaling_factor).sample

    @torch.no_grad()
    def _ends_of_skips(self) -> list[tuple[Tensor, Tensor]]:
        """What each skip takes and what it is added to, for a made-up image."""
        blotches = torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(0)) - 0.5
        image = upload(F.interpolate(blotches, 64, mode="bicubic"))
        latent, sources = self.encode(image, image.new_zeros(()))
        targets: list[Tensor] = []
        self.decode(latent, lambda _, hidden: targets.append(hidden))
        return list(zip(sources, targets, strict=True))


@contextmanager
def _before(blocks: Iterable[nn.Module], hook: Hook) -> Iterator[None]:
    def call(index: int, _: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        changed = hook(index, inputs[0])
        return None if changed is None else (changed, *inputs[1:])

    with ExitStack() as handles:
        for index, block in enumerate(blocks):
            handles.enter_context(block.register_forward_pre_hook(partial(call, index)))
        yield
