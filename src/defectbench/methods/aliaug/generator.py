"""The one-step generator: a shared encoder, one U-Net call, and a decoder with skips from the image."""

import torch
from torch import Tensor, nn

from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.backbones.adapters import ATTENTION, CONVOLUTIONS, add_lora
from defectbench.methods.backbones.backbone import Backbone
from defectbench.runtime.compute import autocast, cast_frozen_weights, diffusion_layout, to_device

UNET_TARGETS = (*ATTENTION, *CONVOLUTIONS, "proj_in", "proj_out", "ff.net.0.proj", "ff.net.2")
VAE_TARGETS = (*ATTENTION, *CONVOLUTIONS, "conv_in")
MIN_ALPHA = 8
"""pix2pix-turbo leaves peft's alpha at 8 whatever the rank."""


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
        # Up block j takes what went into down block L - 1 - j.
        widths = list(self.vae.config.block_out_channels)
        sources, targets = [widths[0], *widths[:-1]][::-1], [widths[-1], *widths[:0:-1]]
        self.skips = nn.ModuleList(zero_convolution(*pair) for pair in zip(sources, targets, strict=True))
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
        image_latent = image_latent * keep
        latents = mask_latent + self.fuse(image_latent)  # F = F_M + ZeroConv(F_I)
        latents = latents + self.config.latent_noise * noise[:, 1]
        # An inpainting U-Net has further inputs. That for an image stays empty, or it would bypass the convolution.
        extra = torch.cat([self.backbone.latent_mask(masks), torch.zeros_like(image_latent)], 1)
        clean = self.denoise(latents, text, extra if self.backbone.inpaints else extra[:, :0])
        activations = [activation * keep for activation in activations]
        with autocast():
            return self.decode(clean, activations).float()

    def denoise(self, latents: Tensor, text: Tensor, condition: Tensor) -> Tensor:
        """The single step: no noise is added, and the clean estimate is the result.

        At t = 999 that estimate is 14.6 times the U-Net's output, rounding included, so the U-Net stays in fp32.
        """
        t = min(self.config.timestep, self.backbone.horizon - 1)
        return self.backbone.estimates(self.backbone.predict_in_fp32(latents, t, text, condition), latents, t)[0]

    def encode(self, images: Tensor, noise: Tensor) -> tuple[Tensor, list[Tensor]]:
        """A scaled sample of the posterior, and the input of each down block."""
        encoder, activations = self.vae.encoder, []
        hidden = encoder.conv_in(images.contiguous(memory_format=diffusion_layout()))
        for block in encoder.down_blocks:
            activations.append(hidden)
            hidden = self._run(block, hidden)
        hidden = encoder.conv_out(encoder.conv_act(encoder.conv_norm_out(encoder.mid_block(hidden))))
        mean, log_variance = self.vae.quant_conv(hidden).float().chunk(2, 1)
        return (mean + (log_variance.clamp(-30, 20) / 2).exp() * noise) * self.vae.config.scaling_factor, activations

    def decode(self, latents: Tensor, activations: list[Tensor]) -> Tensor:
        decoder = self.vae.decoder
        hidden = decoder.mid_block(decoder.conv_in(self.vae.post_quant_conv(latents / self.vae.config.scaling_factor)))
        for block, skip, activation in zip(decoder.up_blocks, self.skips, activations[::-1], strict=True):
            hidden = self._run(block, hidden + skip(activation))
        return decoder.conv_out(decoder.conv_act(decoder.conv_norm_out(hidden)))

    def _run(self, block: nn.Module, hidden: Tensor) -> Tensor:
        if self.config.checkpointing and torch.is_grad_enabled():
            return torch.utils.checkpoint.checkpoint(block, hidden, use_reentrant=False)
        return block(hidden)
