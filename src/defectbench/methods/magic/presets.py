"""MAGIC's values on each preset, and the rows of the paper's ablation tables."""

from typing import Any

from defectbench.runtime.settings import Presets

_ON_A_BUDGET = {
    "checkpointing": False,
    "lr_decay": True,
    "erase_rim": True,
    "turn": True,
    "candidates": 3,
    "masks.centred": True,
    "masks.threshold": 0,
}
CPU: dict[str, Any] = {
    **_ON_A_BUDGET,
    "upright": True,
    "per_type": False,
    "prompt": "{type}",
    "steps": 800,
    "batch": 12,
    "optimizer": "muon",
    "lr": 5e-3,
    "views": 1024,
    "mask_weight": 15,
    "masks.steps": 300,
    "masks.batch": 12,
    "masks.lr": 1e-2,
    "masks.vectors": 8,
    "masks.size": 32,
    "masks.adapter_rank": 8,
    "masks.sample_steps": 8,
    "masks.guidance": 1,
    "sample_steps": 10,
    "guidance": 1.5,
    "min_guidance": 1,
    "match_size": 112,
}
FAST: dict[str, Any] = {
    **_ON_A_BUDGET,
    "samples_per_batch": 8,
    "steps": 600,
    "lr": 2e-4,
    "lora_rank": 16,
    "views": 128,
    "mask_weight": 2,
    "mask_sigma": 0.01,
    "masks.steps": 400,
    "masks.batch": 8,
    "masks.lr": 1e-3,
    "masks.adapter_rank": 4,
    "masks.sample_steps": 20,
    "sample_steps": 20,
    "match_size": 224,
}
PRESETS: Presets = {"quick": CPU | {"steps": 300, "views": 512, "masks.steps": 150}, "cpu": CPU, "fast": FAST}

_TEXTURE, _MASK = ("gpp_train", "gpp_sample"), ("mask_gpp_train", "mask_gpp_sample")
_SWITCHED_OFF = [
    # Table 5, from the plain inpainter up. Its first three rows are also rows of Table 6.
    (*_MASK, *_TEXTURE, "sag", "cama"),
    (*_TEXTURE, "sag", "cama"),
    ("sag", "cama"),
    ("cama",),
    # Table 6: perturbation at inference alone, of masks and of textures.
    ("mask_gpp_train", *_TEXTURE, "sag", "cama"),
    ("gpp_train", "sag", "cama"),
]
ABLATIONS = [dict.fromkeys(switches, False) for switches in _SWITCHED_OFF]
