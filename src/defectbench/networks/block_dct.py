"""`mini`'s autoencoder: a cosine transform of 4×4 blocks, with the interface of diffusers' `AutoencoderKL`.

It is exact for brightness, and keeps colour at half the resolution, as a camera's sensor does. A trained
autoencoder of this size blurs, and a segmenter then learns that blur in place of the defect.
"""

from collections import OrderedDict

import numpy as np
import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.models.autoencoders.vae import DecoderOutput, DiagonalGaussianDistribution
from diffusers.models.modeling_outputs import AutoencoderKLOutput
from scipy.fft import dct
from torch import Tensor, nn

BLOCK = 4
COLOURS = dct(np.eye(3), norm="ortho", axis=0)
"""Rows: brightness, and two differences of colours."""
WAVES = dct(np.eye(BLOCK), norm="ortho", axis=0)
CHANNELS = [
    (colour, down, across)
    for colour, waves in enumerate((BLOCK, BLOCK // 2, BLOCK // 2))
    for down in range(waves)
    for across in range(waves)
]
"""The colour and the two waves of each latent channel. A grey product needs only the first `GREY_CHANNELS`."""
GREY_CHANNELS = BLOCK**2
LOG_VARIANCE = -30.0
"""The posterior is a point."""


class BlockDct(ModelMixin, ConfigMixin):
    _supports_gradient_checkpointing = True
    gradient_checkpointing = False
    """It may be switched on, and has nothing to save."""

    @register_to_config
    def __init__(
        self,
        latent_channels: int = len(CHANNELS),
        block_out_channels: tuple[int, ...] = (3, 12, 48),
        scaling_factor: float = 1.0,
    ) -> None:
        super().__init__()
        width = block_out_channels[-1]
        down = nn.Sequential(nn.PixelUnshuffle(2), nn.PixelUnshuffle(2), nn.Identity())
        up = nn.Sequential(nn.PixelShuffle(2), nn.PixelShuffle(2), nn.Identity())
        analysis = nn.Conv2d(width, latent_channels, 3, padding=1, padding_mode="replicate")
        synthesis = nn.Conv2d(latent_channels, width, 3, padding=1, padding_mode="replicate")
        self.encoder = nn.Sequential(OrderedDict(down_blocks=down, conv_out=analysis))
        self.decoder = nn.Sequential(OrderedDict(conv_in=synthesis, up_blocks=up))

    @torch.no_grad()
    def set_scales(self, mean: Tensor, spread: Tensor) -> None:
        """Make each latent channel its cosine coefficient less `mean`, over `spread`. Both are (channels,)."""
        channels = CHANNELS[: len(mean)]
        blocks = [np.einsum("c,y,x->cyx", COLOURS[c], WAVES[down], WAVES[across]) for c, down, across in channels]
        basis = self.encoder[0](torch.tensor(np.stack(blocks)).to(mean)).flatten(1)
        own = torch.zeros(len(mean), len(mean), 3, 3).to(mean)
        own[:, :, 1, 1] = torch.eye(len(mean))
        smooth = _smooth_surface(channels).to(mean)
        state = {
            "encoder.conv_out.weight": torch.einsum("o,oiyx,ip->opyx", 1 / spread, own - smooth, basis),
            "encoder.conv_out.bias": -mean / spread,
            "decoder.conv_in.weight": torch.einsum("op,oiyx,i->piyx", basis, own + smooth, spread),
            "decoder.conv_in.bias": torch.einsum("op,oiyx,i->p", basis, own + smooth, mean),
        }
        self.load_state_dict(state)

    def encode(self, images: Tensor, return_dict: bool = True) -> AutoencoderKLOutput:
        """(B, 3, H, W) in [-1, 1] to (B, channels, H / 4, W / 4)."""
        mean = self.encoder(images)
        moments = torch.cat([mean, torch.full_like(mean, LOG_VARIANCE)], 1)
        return AutoencoderKLOutput(DiagonalGaussianDistribution(moments))

    def decode(self, latents: Tensor, return_dict: bool = True, generator: object = None) -> DecoderOutput:
        """The inverse of `encode`."""
        return DecoderOutput(self.decoder(latents))


def _smooth_surface(channels: list[tuple[int, int, int]]) -> Tensor:
    """(channels, channels, 3, 3): the waves of a parabola through the means of a block and its neighbours.

    The latent holds what differs from it, as in JPEG's Annex K.8. So an error in a mean leaves no step between blocks.
    """
    x = (np.arange(BLOCK) - (BLOCK - 1) / 2) / BLOCK
    bend = x**2 - np.mean(x**2)
    along_axis = WAVES @ np.stack([(bend - x) / 2, 1 - bend, (bend + x) / 2], 1) / BLOCK**0.5
    kernel = np.zeros((len(channels), len(channels), 3, 3))
    for index, (colour, down, across) in enumerate(channels):
        if down or across:
            kernel[index, channels.index((colour, 0, 0))] = np.outer(along_axis[down], along_axis[across])
    return torch.tensor(kernel)
