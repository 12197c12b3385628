"""The untrained networks of `mini`: Stable Diffusion inpainting's structure at two million parameters."""

import string

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from defectbench.diffusion import Backbone
from defectbench.networks.block_dct import CHANNELS, BlockDct
from defectbench.networks.streamline import streamline
from defectbench.runtime.compute import freeze

SIZE = 64
TEXT_WIDTH = 32
TOKENS = 40


def letter_tokenizer(length: int) -> CLIPTokenizer:
    """One token a byte, so that a defect type in any script is a distinct prompt."""
    letters = [*string.printable[:94], *map(chr, range(161, 324))]
    names = [*letters, *(letter + "</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    return CLIPTokenizer(vocab={name: i for i, name in enumerate(names)}, merges=[], model_max_length=length)


def untrained_mini(channels: int = len(CHANNELS)) -> Backbone:
    """With the same random weights each time."""
    torch.manual_seed(0)
    tokenizer = letter_tokenizer(TOKENS)
    text_encoder = CLIPTextModel(
        CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=TEXT_WIDTH,
            intermediate_size=2 * TEXT_WIDTH,
            num_hidden_layers=1,
            num_attention_heads=4,
            max_position_embeddings=TOKENS,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )
    vae = BlockDct(channels)
    vae.set_scales(torch.zeros(channels), torch.ones(channels))
    unet = UNet2DConditionModel(
        sample_size=SIZE // 4,
        in_channels=2 * channels + 1,
        out_channels=channels,
        block_out_channels=(48, 64, 64),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        cross_attention_dim=TEXT_WIDTH,
        attention_head_dim=2,
        norm_num_groups=4,
        use_linear_projection=True,
    )
    # Predicting v keeps the clean estimate bounded at the noisiest step, which few steps need.
    scheduler = DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
        clip_sample=False,
        steps_offset=1,
    )
    return Backbone(freeze(vae), streamline(freeze(unet)), freeze(text_encoder), tokenizer, scheduler)
