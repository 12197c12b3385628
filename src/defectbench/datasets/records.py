"""What a loader returns: where each image is and how it is labelled. No pixels are read yet."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from defectbench.datasets.imaging.masks import MaskReading
from defectbench.datasets.picture import GOOD

COMBINED = "combined"
UNTYPED = "defect"
UNLABELLED = "unlabelled"

Subset = Literal["train", "val", "test", ""]
Doubt = Literal["", "label", "name", "silence"]
"""What keeps an image without a labelled defect from being good, from the strongest to the weakest."""


@dataclass(frozen=True, kw_only=True)
class Declarations:
    """What the user says of the data. It outranks every guess."""

    normals: str = ""
    defects: tuple[str, ...] = ()
    group: str = ""
    masks: MaskReading = "auto"


class MaskSource(Protocol):
    def draw(self, size: tuple[int, int]) -> np.ndarray:
        """A boolean mask. `size` is the image's; a source with a size of its own returns that."""


@dataclass(frozen=True)
class Region:
    label: str
    source: MaskSource | None
    """None where the mask that should exist was not found."""
    class_id: int | None = None
    """Where the label file numbers its classes."""


@dataclass(frozen=True)
class Photo:
    path: Path
    regions: tuple[Region, ...] = ()
    subset: Subset = ""
    """Where the dataset itself puts the image, if it says."""
    scene: str = ""
    """Shots of one physical part share this, and stay on one side of a split."""
    embedded: bool = False
    """`path` is a LabelMe file with the image inside it."""
    unused: str = ""
    """Why the image is left out."""
    doubt: Doubt = ""
    good_because: str = "their folder is named so"
    origin: dict[str, Any] | None = field(default=None, hash=False)
    """The manifest's entry, if the image is synthetic. Nothing learns from it, and nothing is tested on it."""
    other_regions: tuple[Region, ...] = ()
    """Shapes of a class such as `ok` or `rivet`. They are no defects, but they are the user's labels."""
    ignored: tuple[Region, ...] = ()
    """Areas that nobody could judge. They are blanked, or a model would learn them as background."""
    outlines: tuple[Region, ...] = ()
    """The same defects in a second format, such as masks beside boxes."""

    @property
    def held_out(self) -> bool:
        return self.subset in ("val", "test")

    @property
    def label(self) -> str:
        if self.doubt:
            return UNLABELLED
        labels = {region.label for region in self.regions}
        return COMBINED if len(labels) > 1 else next(iter(labels), GOOD)


@dataclass(frozen=True)
class Classes:
    """The classes that an export declares, used or not."""

    names: dict[int, str] = field(default_factory=dict)
    numbered: bool = False
    """The keys are the export's own ids. Otherwise they give only the order."""


@dataclass
class Category:
    name: str
    root: Path
    photos: list[Photo]
    texture: bool | None = None
    reference_count: int | None = None
    """A fixed number of references a type, in place of the few-shot third."""
    problems: list[str] = field(default_factory=list)
    """Faults in the label files, reported together with those in the images."""
    notes: list[str] = field(default_factory=list)
    """What was left out or decided while reading, for the user to know."""
    is_export: bool = False
    """Read from a labelling tool's files, in which an image may be good in one place and defective in another."""
    classes: Classes = field(default_factory=Classes)
    other_files: dict[Path, str] | None = None
    """Of a user's own data: each file that is no photograph, with why it is left out, or nothing if it is used."""
