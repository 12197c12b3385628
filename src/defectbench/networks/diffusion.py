"""Loads the parts of a diffusers-format folder."""

from pathlib import Path
from typing import Any

from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from diffusers.utils import logging as diffusers_logging
from transformers import CLIPTextModel, CLIPTokenizer
from transformers.utils import logging as transformers_logging

from defectbench.networks.block_dct import BlockDct
from defectbench.networks.layouts import has_file
from defectbench.networks.streamline import streamline
from defectbench.runtime.compute import freeze
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json

diffusers_logging.disable_progress_bar()
transformers_logging.disable_progress_bar()


def load_pipeline_parts(folder: Path) -> dict[str, Any]:
    """Frozen and in fp32. Whatever scheduler the folder names, its noise schedule is read as DDIM's."""
    if not (folder / "unet").is_dir():
        raise UserError(f"{folder} has no unet/. This method needs a backbone with Stable Diffusion's structure.")
    return {
        "vae": load_autoencoder(folder / "vae"),
        "unet": _load(UNet2DConditionModel, folder / "unet"),
        "text_encoder": freeze(CLIPTextModel.from_pretrained(folder, subfolder="text_encoder").float()),
        "tokenizer": CLIPTokenizer.from_pretrained(folder, subfolder="tokenizer"),
        "scheduler": DDIMScheduler.from_pretrained(folder, subfolder="scheduler", clip_sample=False),
    }


def load_autoencoder(folder: Path) -> Any:
    """Frozen and in fp32."""
    is_dct = read_json(folder / "config.json").get("_class_name") == BlockDct.__name__
    return _load(BlockDct if is_dct else AutoencoderKL, folder)


def load_controlnet(folder: Path) -> ControlNetModel:
    """Frozen and in fp32."""
    return _load(ControlNetModel, folder)


def _load(model_class: Any, folder: Path) -> Any:
    # Left to find out for itself that there is only a .bin file, diffusers logs an error.
    use_safetensors = has_file(folder, "diffusion_pytorch_model.safetensors")
    return streamline(freeze(model_class.from_pretrained(folder, use_safetensors=use_safetensors)))
