"""Settings of the `mini` backbone."""

from dataclasses import dataclass
from typing import ClassVar

from defectbench.runtime.settings import Count, Presets

VERSION = 2
"""Raise it when the same settings train another backbone. It is part of the name of every result on `mini`."""


@dataclass(frozen=True)
class MiniConfig:
    unet_steps: Count = 700
    """Training steps of the U-Net."""
    crops: Count = 2048
    """Crops of normal images, cut once and then drawn from."""

    presets: ClassVar[Presets] = {"quick": {"unet_steps": 250, "crops": 768}}
