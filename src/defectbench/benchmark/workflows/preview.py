"""One page that shows every synthetic sample beside the real defect that it follows."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from defectbench.datasets.exports.writers.examples import SyntheticExample
from defectbench.datasets.folders import natural
from defectbench.datasets.geometry import bounds
from defectbench.datasets.imaging.sheets import close_up, outlined, whole
from defectbench.datasets.picture import from_arrays
from defectbench.methods.contract import Draw
from defectbench.methods.placement.defects import defect_of
from defectbench.runtime.files import write_text
from defectbench.runtime.progress import track

SIDE = 256
"""Of each picture on the page."""


def write_preview(path: Path, title: str, samples: dict[str, SyntheticExample]) -> None:
    """`samples` are keyed by their files. The pictures are inside the page, so it can be sent on as one file."""
    rows: dict[tuple[str, str, tuple[int, ...]], dict[str, Any]] = {}
    for file, sample in track(list(samples.items()), "preview"):
        reference = sample.reference
        followed = defect_of(Draw(reference.label, 0, sample.seed, sample.normal, reference)).outline()
        if (key := (reference.label, reference.name, bounds(followed))) not in rows:
            rows[key] = {"name": reference.name, "model_made": sample.from_model_made_mask, "samples": []}
            rows[key] |= _views(reference.image(), followed)
        rows[key]["samples"].append(_sample(sample, file))
    types = defaultdict(list)
    for (label, *_), row in sorted(rows.items(), key=lambda pair: natural(pair[0])):
        types[label].append(row)
    environment = Environment(loader=PackageLoader(__name__.rpartition(".")[0], "."), autoescape=True)
    page = environment.get_template("preview.html").render(title=title, types=types, count=len(samples), side=SIDE)
    write_text(path, page)


def _sample(sample: SyntheticExample, file: str) -> dict[str, str]:
    image, mask = sample.image(), sample.picture.mask()
    frame = _data_uri(whole(from_arrays(file, sample.label, image, mask), mask, SIDE))
    return _views(image, mask) | {"frame": frame, "file": file, "on": sample.normal.name}


def _views(image: np.ndarray, mask: np.ndarray) -> dict[str, str]:
    """A close-up of the defect, plain and outlined."""
    near = close_up(mask, SIDE)
    plain = near.image(image)
    return {"plain": _data_uri(plain), "outlined": _data_uri(outlined(plain, near.mask(mask)))}


def _data_uri(pixels: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
