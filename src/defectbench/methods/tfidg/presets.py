"""TF-IDG's values on each preset, and the rows of the paper's Table 14."""

from defectbench.methods.diffusion_config import ON_MINI

CPU = {
    **ON_MINI,
    "checkpointing": False,
    "controlnet": False,
    "prompt": "",
    "steps": 10,
    "strength": 0.3,
    "temperature": 0.4,
    "step_size": 0.15,
    "guidance": 1,
    "points": 128,
}
FAST = {"steps": 20, "step_size": 0.15}
PRESETS = {"quick": CPU | {"steps": 5}, "cpu": CPU, "fast": FAST}

_SWITCHED_OFF = [
    ("fdg", "caf", "esc", "sra"),
    ("caf", "esc", "sra"),
    ("fdg", "esc", "sra"),
    ("esc", "sra"),
    ("fdg", "caf"),
    ("sra",),
]
ABLATIONS = [dict.fromkeys(switches, False) for switches in _SWITCHED_OFF]
