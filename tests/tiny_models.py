"""Random models with Stable Diffusion's structure: factor 8, 4 latent channels, epsilon prediction, 77 tokens."""

import torch
from diffusers import (
    AutoencoderKL,
    ControlNetModel,
    DDIMScheduler,
    StableDiffusionInpaintPipeline,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPConfig, CLIPModel, CLIPTextConfig, CLIPTextModel

from defectbench.methods.backbones.mini_networks import letter_tokenizer

SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "clip_sample": False}


def scheduler():
    return DDIMScheduler(**SCHEDULE, steps_offset=1, set_alpha_to_one=False)


def vae(widths, layers, groups):
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    return AutoencoderKL(**blocks, block_out_channels=widths, layers_per_block=layers, norm_num_groups=groups)


def text_config(tokenizer, width=16, layers=1, heads=2):
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    return {"vocab_size": len(tokenizer), "num_attention_heads": heads, **sizes, **ids}


def save_all(root):
    torch.manual_seed(0)
    tokenizer = letter_tokenizer(77)
    for name, pipeline, channels in (
        ("inpaint", StableDiffusionInpaintPipeline, 9),
        ("turbo", StableDiffusionPipeline, 4),
    ):
        unet = UNet2DConditionModel(
            sample_size=8,
            in_channels=channels,
            block_out_channels=(16, 16, 16),
            layers_per_block=1,
            down_block_types=("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=16,
            attention_head_dim=2,
            norm_num_groups=4,
        )
        text_encoder = CLIPTextModel(CLIPTextConfig(**text_config(tokenizer)))
        parts = vae((8, 8, 16, 16), 1, 4), text_encoder, tokenizer, unet, scheduler()
        pipeline(*parts, None, None, requires_safety_checker=False).save_pretrained(root / name)
    controlnet = ControlNetModel.from_unet(unet, conditioning_embedding_out_channels=(4, 4, 8, 8))
    for parameter in controlnet.parameters():  # its zero convolutions would hide a wiring fault
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    controlnet.save_pretrained(root / "controlnet")
    vision = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = CLIPConfig(text_config=text_config(tokenizer), vision_config=vision, projection_dim=8)
    CLIPModel(config).save_pretrained(root / "clip")
    tokenizer.save_pretrained(root / "clip")
    return {name: root / name for name in ("inpaint", "turbo", "controlnet", "clip")}


def full_size(version, in_channels):
    """Stable Diffusion 1.5 or 2. Build it on the meta device."""
    from defectbench.methods.backbones.backbone import Backbone

    tokenizer, second = letter_tokenizer(77), version == 2
    unet = UNet2DConditionModel(
        in_channels=in_channels,
        cross_attention_dim=1024 if second else 768,
        attention_head_dim=(5, 10, 20, 20) if second else 8,
        use_linear_projection=second,
    )
    text = CLIPTextModel(CLIPTextConfig(**text_config(tokenizer, *((1024, 23, 16) if second else (768, 12, 12)))))
    with torch.device("cpu"):
        schedule = scheduler()
    networks = (network.requires_grad_(False) for network in (vae((128, 256, 512, 512), 2, 32), unet, text))
    return Backbone(*networks, tokenizer, schedule)
