"""The built-in methods, by name. Their classes import torch, so what planning needs of them stands here."""

from dataclasses import dataclass

REAL_ONLY, CUT_PASTE, SHAM = "real-only", "cut-paste", "sham"
MARK_PASTE = "mark-paste"
RIVALS = (REAL_ONLY, CUT_PASTE)
"""The controls that run beside every method, and that gains are measured against."""


@dataclass(frozen=True, kw_only=True)
class BuiltInMethod:
    description: str
    title: str = ""
    """Its paper's spelling of its name."""
    version: int = 1
    """Raise it when the same settings give other samples."""
    method: str = ""
    """`module:Class` below `defectbench.methods`. Empty for the control that makes no samples."""
    config: str = ""
    in_all: bool = True
    """Whether `--method all` runs it."""


METHODS = {
    "magic": BuiltInMethod(
        description="fine-tuned inpainting with prompt perturbation, adaptive guidance and mask alignment",
        version=4,
        title="MAGIC",
        method="magic.method:Magic",
        config="magic.config:MagicConfig",
    ),
    "tfidg": BuiltInMethod(
        description="training-free energy guidance with four added constraints",
        version=4,
        title="TF-IDG",
        method="tfidg.method:Tfidg",
        config="tfidg.config:TfidgConfig",
    ),
    "aliaug": BuiltInMethod(
        description="a defect in one U-Net call, by LoRA and skip connections",
        version=4,
        title="Ali-AUG",
        method="aliaug.method:AliAug",
        config="aliaug.config:AliAugConfig",
    ),
    REAL_ONLY: BuiltInMethod(description="control: the references alone"),
    CUT_PASTE: BuiltInMethod(
        description="control: the references pasted onto normals",
        version=1,
        method="controls:CutPaste",
        config="controls:ControlConfig",
    ),
    SHAM: BuiltInMethod(
        description="control: masks on untouched normals",
        version=1,
        method="controls:Sham",
        config="controls:ControlConfig",
    ),
    MARK_PASTE: BuiltInMethod(
        description="baseline, and augment's default: varied pastes, and marks that resemble the references",
        version=1,
        method="mark_paste:MarkPaste",
        config="mark_paste:MarkPasteConfig",
        in_all=False,
    ),
    "warp-paste": BuiltInMethod(
        description="baseline: the references pasted, stretched, bent and varied in contrast",
        version=2,
        method="baselines:WarpPaste",
        config="baselines:WarpPasteConfig",
        in_all=False,
    ),
    "procedural": BuiltInMethod(
        description="baseline: marks of no type, from noise and displaced normal texture",
        version=2,
        method="baselines:Procedural",
        config="baselines:ProceduralConfig",
        in_all=False,
    ),
}
