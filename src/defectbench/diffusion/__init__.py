"""What a diffusion method is built from. It works alike on `mini` and on Stable Diffusion.

Images are (B, 3, H, W) tensors in [-1, 1], and masks are (B, 1, H, W) tensors of 0 and 1.
"""

from defectbench.diffusion.adapters import (
    ATTENTION,
    CONVOLUTIONS,
    TEXT_ATTENTION,
    add_lora,
    load_trained,
    merge_lora,
    save_trained,
)
from defectbench.diffusion.attention import AttentionMaps
from defectbench.diffusion.backbone import Backbone
from defectbench.diffusion.painting import paint
from defectbench.diffusion.perceptual import Lpips
from defectbench.diffusion.sampler import ddim, inpaint
from defectbench.diffusion.token import Token
from defectbench.diffusion.views import TrainingViews
from defectbench.methods.diffusion_config import DiffusionConfig
from defectbench.methods.window import Window, WindowConfig, with_rim
from defectbench.runtime.compute import cast_frozen_weights, image_tensor, mask_tensor, randn, randn_each, upload
from defectbench.runtime.training import apply_gradients, cosine_lr, make_optimizer, optimizer_step, train

__all__ = [
    "ATTENTION",
    "CONVOLUTIONS",
    "TEXT_ATTENTION",
    "AttentionMaps",
    "Backbone",
    "DiffusionConfig",
    "Lpips",
    "Token",
    "TrainingViews",
    "Window",
    "WindowConfig",
    "add_lora",
    "apply_gradients",
    "cast_frozen_weights",
    "cosine_lr",
    "ddim",
    "image_tensor",
    "inpaint",
    "load_trained",
    "make_optimizer",
    "mask_tensor",
    "merge_lora",
    "optimizer_step",
    "paint",
    "randn",
    "randn_each",
    "save_trained",
    "train",
    "upload",
    "with_rim",
]
