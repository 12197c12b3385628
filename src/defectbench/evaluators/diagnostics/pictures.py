"""The first samples of each type, drawn beside what they were made from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from defectbench.datasets.imaging.sheets import CELL, sample_strip, write_sheet
from defectbench.datasets.picture import Picture
from defectbench.evaluators.contract import Origin

GALLERY = "gallery.png"
SHOWN_PER_TYPE = 4

Samples = Sequence[tuple[Picture, Origin]]


def draw_contact_sheet(category: str, samples: Samples, path: Path) -> None:
    """For judging one method closely."""
    tiles = [(f"{label} {number}", strip) for label, number, strip in _strips(samples, SHOWN_PER_TYPE)]
    write_sheet(path, f"{category}: reference | normal | mask | result | whole frame", tiles, 2)


def draw_gallery(types: Sequence[str], samples: Samples, path: Path) -> None:
    """One sample of each type, narrow enough to stand beside the other methods'."""
    tiles = []
    for name in types:
        blank = name, 0, np.full((CELL, 5 * CELL, 3), 230, np.uint8)
        caption, _, strip = next(_strips([each for each in samples if each[0].label == name], 1), blank)
        tiles.append((caption, np.hstack([strip[:, :CELL], strip[:, 3 * CELL :]])))
    write_sheet(path, "real reference | sample | its whole frame", tiles, 1)


def _strips(samples: Samples, per_type: int) -> Iterator[tuple[str, int, np.ndarray]]:
    shown = Counter[str]()
    for picture, origin in samples:
        if shown[picture.label] < per_type:
            yield (
                picture.label if origin.typed else f"no type, sized as {picture.label}",
                shown[picture.label],
                sample_strip(origin.reference, origin.normal, picture),
            )
            shown[picture.label] += 1
