"""One page that shows every synthetic sample beside the real defect that it follows."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from PIL import Image

from defectbench.benchmark.workflows.exclusions import line_of
from defectbench.datasets.exports.writers.examples import SyntheticExample
from defectbench.datasets.folders import natural
from defectbench.datasets.imaging.sheets import close_up, outlined, whole
from defectbench.methods.contract import Draw
from defectbench.methods.placement.defects import defect_of
from defectbench.runtime.files import write_text
from defectbench.runtime.hashing import digest
from defectbench.runtime.progress import track

SIDE = 256
"""Of each picture on the page."""


def write_preview(path: Path, title: str, samples: list[SyntheticExample], struck: list[SyntheticExample]) -> None:
    """The pictures go into a folder beside the page, which loads only those in view. `struck` were left out before."""
    (folder := path.parent / "pictures").mkdir(parents=True)
    rows: dict[tuple[str, str, tuple[int, ...]], dict[str, Any]] = {}
    for sample in track(samples, "preview"):
        reference = sample.reference
        followed = defect_of(Draw(reference.label, 0, sample.seed, sample.normal, reference))
        if (key := (reference.label, reference.name, followed.drawn.outline.box)) not in rows:
            picture = _save_views(folder / f"real_{len(rows)}.jpg", reference.image(), followed.outline())
            rows[key] = {"name": reference.name, "model_made": sample.from_model_made_mask, "picture": picture}
        picture = _save_views(folder / f"{sample.name.stem}.jpg", sample.image(), sample.picture.mask())
        shown = {"picture": picture, "name": sample.name, "on": sample.normal.name, "line": line_of(sample)}
        rows[key].setdefault("samples", []).append(shown)
    types = defaultdict(list)
    for (label, *_), row in sorted(rows.items(), key=lambda pair: natural(pair[0])):
        types[label].append(row)
    environment = Environment(loader=PackageLoader(__name__.rpartition(".")[0], "."), autoescape=True)
    about = {"title": title, "count": len(samples), "side": SIDE, "set": digest([line_of(each) for each in samples])}
    write_text(path, environment.get_template("preview.html").render(about, types=types, struck=map(line_of, struck)))


def _save_views(path: Path, image: np.ndarray, mask: np.ndarray) -> str:
    """Side by side: a close-up, the same with its outline, and the whole frame. Returns the page's link to them."""
    near = close_up(mask, SIDE)
    plain = near.image(image)
    views = np.hstack([plain, outlined(plain, near.mask(mask)), whole(image, mask, SIDE)])
    Image.fromarray(views).save(path, quality=90, subsampling=0)
    return f"{path.parent.name}/{path.name}"
