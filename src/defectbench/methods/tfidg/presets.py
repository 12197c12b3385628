"""TF-IDG's values on each preset, and the rows of the paper's Table 14."""

from typing import Any

from defectbench.methods.diffusion_config import ON_MINI
from defectbench.runtime.settings import Presets

CPU: dict[str, Any] = {
    **ON_MINI,
    "checkpointing": False,
    "controlnet": False,
    "prompt": "",
    "steps": 10,
    "strength": 0.3,
    "temperature": 0.4,
    "step_size": 0.07,
    "guidance": 1,
    "points": 128,
}
FAST: dict[str, Any] = {"steps": 20, "step_size": 0.15}
PRESETS: Presets = {"quick": CPU | {"steps": 5}, "cpu": CPU, "fast": FAST}

_SWITCHED_OFF = [
    ("fdg", "caf", "esc", "sra"),
    ("caf", "esc", "sra"),
    ("fdg", "esc", "sra"),
    ("esc", "sra"),
    ("fdg", "caf"),
    ("sra",),
]
ABLATIONS = [dict.fromkeys(switches, False) for switches in _SWITCHED_OFF]
