"""Loads the parts of a diffusers-format folder."""

from pathlib import Path
from typing import Any

from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from diffusers.utils import logging as diffusers_logging
from transformers import CLIPTextModel, CLIPTokenizer
from transformers.utils import logging as transformers_logging

from defectbench.networks.streamline import streamline
from defectbench.runtime.compute import freeze

diffusers_logging.disable_progress_bar()
transformers_logging.disable_progress_bar()


def load_pipeline_parts(folder: Path) -> dict[str, Any]:
    """Frozen and in fp32. Whatever scheduler the folder names, its noise schedule is read as DDIM's."""
    return {
        "vae": streamline(freeze(AutoencoderKL.from_pretrained(folder, subfolder="vae"))),
        "unet": streamline(freeze(UNet2DConditionModel.from_pretrained(folder, subfolder="unet"))),
        "text_encoder": freeze(CLIPTextModel.from_pretrained(folder, subfolder="text_encoder").float()),
        "tokenizer": CLIPTokenizer.from_pretrained(folder, subfolder="tokenizer"),
        "scheduler": DDIMScheduler.from_pretrained(folder, subfolder="scheduler", clip_sample=False),
    }


def load_controlnet(folder: Path) -> ControlNetModel:
    return freeze(ControlNetModel.from_pretrained(folder))
