"""What a loader returns: where each image is and how it is labelled. No pixels are read yet."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

from defectbench.datasets.picture import GOOD

COMBINED = "combined"
UNTYPED = "defect"

Subset = Literal["train", "test", ""]


class MaskSource(Protocol):
    def draw(self, size: tuple[int, int]) -> np.ndarray:
        """A boolean mask. `size` is the image's; a source with a size of its own returns that."""


@dataclass(frozen=True)
class Region:
    label: str
    source: MaskSource | None
    """None where the mask that should exist was not found."""


@dataclass(frozen=True)
class Sample:
    path: Path
    regions: tuple[Region, ...] = ()
    subset: Subset = ""
    """Where the dataset itself puts the image, if it says."""
    scene: str = ""
    """Shots of one physical part share this, and stay on one side of a split."""
    embedded: bool = False
    """`path` is a LabelMe file with the image inside it."""
    empty_is_good: bool = False
    unused: str = ""
    """Why the dataset's own rules leave the image out."""

    @property
    def label(self) -> str:
        labels = {region.label for region in self.regions}
        return COMBINED if len(labels) > 1 else next(iter(labels), GOOD)


@dataclass
class Category:
    name: str
    root: Path
    samples: list[Sample]
    texture: bool | None = None
    reference_count: int | None = None
    """A fixed number of references a type, in place of the few-shot third."""
    problems: list[str] = field(default_factory=list)
    """Faults in the label files, reported together with those in the images."""
