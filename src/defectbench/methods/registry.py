"""The built-in methods and backbones, by name. Nothing heavy is imported here, so `list` answers at once."""

from dataclasses import dataclass

REAL_ONLY, CUT_PASTE, SHAM = "real-only", "cut-paste", "sham"
MARK_PASTE = "mark-paste"
RIVALS = (REAL_ONLY, CUT_PASTE)
"""The controls that run beside every method, and that gains are measured against."""
ALL = ("magic", "tfidg", "aliaug", REAL_ONLY, CUT_PASTE, SHAM)
"""What `--method all` runs."""


@dataclass(frozen=True)
class BuiltIn:
    path: str
    """`module:Class` below `defectbench.methods`. Empty for the control that makes no samples.

    A class that imports torch has a `config.py` beside it, with its `<Class>Config` and its `VERSION`.
    """
    description: str
    title: str = ""
    """Its paper's spelling of its name."""


METHODS = {
    "magic": BuiltIn("magic.method:Magic", "fine-tuned inpainting with perturbed prompts and aligned masks", "MAGIC"),
    "tfidg": BuiltIn("tfidg.method:Tfidg", "training-free energy guidance with four added constraints", "TF-IDG"),
    "aliaug": BuiltIn("aliaug.method:AliAug", "a defect in one U-Net call, by LoRA and skip connections", "Ali-AUG"),
    "defectfill": BuiltIn("defectfill.method:DefectFill", "rival: LoRA inpainting with three losses", "DefectFill"),
    REAL_ONLY: BuiltIn("", "control: the references alone"),
    CUT_PASTE: BuiltIn("controls:CutPaste", "control: the references pasted onto normals"),
    SHAM: BuiltIn("controls:Sham", "control: masks on untouched normals"),
    MARK_PASTE: BuiltIn("baselines.mark_paste:MarkPaste", "baseline, and augment's default: varied pastes and marks"),
    "warp-paste": BuiltIn("baselines.warp_paste:WarpPaste", "baseline: pastes that are stretched, bent and faded"),
    "procedural": BuiltIn("baselines.procedural:Procedural", "baseline: marks of no type, from noise and texture"),
}
BACKBONES = {"mini": BuiltIn("mini.training:Mini", "a small inpainting model")}
"""Those that are trained on a category's normal images, and not downloaded."""
