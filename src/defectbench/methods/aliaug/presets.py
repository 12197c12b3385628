"""Ali-AUG's values on each preset, and the paper's ablation."""

from typing import Any

from defectbench.methods.diffusion_config import ON_MINI
from defectbench.runtime.settings import Presets

CPU: dict[str, Any] = {
    **ON_MINI,
    "checkpointing": False,
    "upright": True,
    "unet_rank": 32,
    "eraser": "aligned",
    "steps": 400,
    "batch": 6,
    "optimizer": "muon",
    "lr": 1e-2,
    "lr_decay": True,
    "joint_step": True,
    "mask_weight": 4,
    "latent_noise": 0.3,
    "texture_weight": 10,
    "lpips_stages": 3,
    "clip_weight": 0,
    "encoder": "resnet18",
    "loss_size": 32,
}
FAST: dict[str, Any] = {"eraser": "aligned", "steps": 1000, "lr": 1e-4, "joint_step": True, "mask_weight": 0.5}
PRESETS: Presets = {"quick": CPU | {"steps": 150}, "cpu": CPU, "fast": FAST}
ABLATIONS = [{"paired": False}]
