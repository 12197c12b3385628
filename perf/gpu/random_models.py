"""Every pretrained network with random weights: at full size, or small with the same structure.

Speed and memory do not depend on the weights' values, so these stand in for the real ones and need no download.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from safetensors.torch import save_file
from transformers import CLIPConfig, CLIPModel, CLIPTextConfig, CLIPTextModel, Dinov2Config, Dinov2Model

from defectbench.diffusion.backbone import Backbone
from defectbench.methods.mini.networks import letter_tokenizer
from defectbench.runtime.files import write_json

SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "clip_sample": False}
PIPELINES = {"inpaint": (2, 9), "turbo": (2, 4), "inpaint_v1": (1, 9)}
"""Stable Diffusion's version and the U-Net's input channels."""
BACKBONE_OF = {"magic": "inpaint", "aliaug": "turbo", "tfidg": "inpaint_v1", "defectfill": "inpaint"}
CHECKPOINTS = ("resnet18", "resnet34", "vgg16", "inception_v3")
TOKENIZER = letter_tokenizer(77)


def scheduler() -> DDIMScheduler:
    return DDIMScheduler(**SCHEDULE, steps_offset=1, set_alpha_to_one=False)


def random_vae(full: bool) -> AutoencoderKL:
    widths, layers, groups = ((128, 256, 512, 512), 2, 32) if full else ((8, 8, 16, 16), 1, 4)
    blocks = {"down_block_types": ("DownEncoderBlock2D",) * 4, "up_block_types": ("UpDecoderBlock2D",) * 4}
    return AutoencoderKL(**blocks, block_out_channels=widths, layers_per_block=layers, norm_num_groups=groups)


def random_unet(full: bool, version: int, in_channels: int) -> UNet2DConditionModel:
    if not full:
        return UNet2DConditionModel(
            sample_size=8,
            in_channels=in_channels,
            block_out_channels=(16, 16, 16),
            layers_per_block=1,
            down_block_types=("CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=16,
            attention_head_dim=2,
            norm_num_groups=4,
        )
    if version == 1:
        return UNet2DConditionModel(sample_size=64, in_channels=in_channels, cross_attention_dim=768)
    attention = {"cross_attention_dim": 1024, "attention_head_dim": (5, 10, 20, 20), "use_linear_projection": True}
    return UNet2DConditionModel(sample_size=64, in_channels=in_channels, **attention)


def text_config(full: bool, width: int, layers: int, heads: int) -> dict[str, Any]:
    if not full:
        width, layers, heads = 16, 1, 2
    ids = {f"{name}_token_id": getattr(TOKENIZER, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    return {"vocab_size": 49408 if full else len(TOKENIZER), "num_attention_heads": heads, **sizes, **ids}


def random_text_encoder(full: bool, version: int) -> CLIPTextModel:
    sizes = (1024, 23, 16) if version == 2 else (768, 12, 12)
    return CLIPTextModel(CLIPTextConfig(**text_config(full, *sizes)))


def random_controlnet(full: bool) -> ControlNetModel:
    with torch.device("meta"):
        pattern = random_unet(full, version=1, in_channels=4)
    widths = (16, 32, 96, 256) if full else (4, 4, 8, 8)
    network = ControlNetModel.from_unet(
        pattern, conditioning_embedding_out_channels=widths, load_weights_from_unet=False
    )
    zeroed = network.controlnet_down_blocks, network.controlnet_mid_block, network.controlnet_cond_embedding.conv_out
    for parameter in torch.nn.ModuleList(zeroed).parameters():  # zeros would hide a wiring fault
        torch.nn.init.normal_(parameter, std=0.01 if full else 0.1)
    return network


def random_clip(full: bool) -> CLIPModel:
    if full:
        return CLIPModel(CLIPConfig(text_config=text_config(full, 512, 12, 8)))
    vision = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    return CLIPModel(CLIPConfig(text_config=text_config(full, 512, 12, 8), vision_config=vision, projection_dim=8))


def random_dinov2(full: bool) -> Dinov2Model:
    width, layers = (384, 12) if full else (24, 1)
    return Dinov2Model(Dinov2Config(hidden_size=width, num_hidden_layers=layers, num_attention_heads=6, image_size=518))


def builders(full: bool) -> dict[str, Callable[[], Any]]:
    """For each folder that `from_pretrained` reads, the function that builds its network."""
    found = {}
    for name, (version, in_channels) in PIPELINES.items():
        found[f"{name}/unet"] = partial(random_unet, full, version, in_channels)
        found[f"{name}/text_encoder"] = partial(random_text_encoder, full, version)
        found[f"{name}/vae"] = partial(random_vae, full)
    others = {"controlnet": random_controlnet, "clip": random_clip, "dinov2": random_dinov2}
    return found | {name: partial(build, full) for name, build in others.items()}


def random_backbone(name: str, full: bool) -> Backbone:
    """One of `PIPELINES`, frozen, on torch's default device."""
    networks = [builders(full)[f"{name}/{part}"]() for part in ("vae", "unet", "text_encoder")]
    with torch.device("cpu"):
        return Backbone(*(network.eval().requires_grad_(False) for network in networks), TOKENIZER, scheduler())


def save_configs(root: Path) -> dict[str, Path]:
    """What the folders hold besides networks. Returns each model's folder."""
    for name in PIPELINES:
        for part in ("unet", "vae"):
            if not (config := root / name / part / "config.json").exists():  # a simulation saves no network
                write_json(config, {})
        TOKENIZER.save_pretrained(root / name / "tokenizer")
        scheduler().save_pretrained(root / name / "scheduler")
        index = {
            "unet": ["diffusers", "UNet2DConditionModel"],
            "vae": ["diffusers", "AutoencoderKL"],
            "scheduler": ["diffusers", "DDIMScheduler"],
            "text_encoder": ["transformers", "CLIPTextModel"],
            "tokenizer": ["transformers", "CLIPTokenizer"],
            "safety_checker": [None, None],
            "feature_extractor": [None, None],
            "requires_safety_checker": False,
        }
        kind = "StableDiffusionPipeline" if name == "turbo" else "StableDiffusionInpaintPipeline"
        write_json(root / name / "model_index.json", {"_class_name": kind, "_diffusers_version": "0.44.0", **index})
    TOKENIZER.save_pretrained(root / "clip")
    return {name: root / name for name in (*PIPELINES, "controlnet", "clip", "dinov2")}


def save_models(root: Path, full: bool = False, device: str = "cpu") -> dict[str, Path]:
    """The diffusers and transformers models. A GPU as `device` draws their billions of numbers sooner."""
    torch.manual_seed(0)
    for folder, build in builders(full).items():
        with torch.device(device):
            network = build()
        network.save_pretrained(root / folder)
    return save_configs(root)


def save_checkpoints(root: Path, names: tuple[str, ...] = CHECKPOINTS) -> dict[str, Path]:
    """The torchvision networks, which have only their full size."""
    torch.manual_seed(0)
    for name in names:
        if name == "vgg16":  # only its trunk is read, and the rest is 120 million weights
            trunk = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
            state = trunk.state_dict(prefix="features.")
        else:
            options = {"init_weights": False} if name == "inception_v3" else {}
            state = torchvision.models.get_model(name, **options).state_dict()
        (root / name).mkdir(parents=True)
        save_file(state, root / name / "model.safetensors")
    return {name: root / name for name in names}
