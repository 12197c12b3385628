"""Prints fixed-seed statistics of each method's samples as JSON. Usage: samples.py WORK METHOD..."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from defectbench.api import Request, generate

METHODS = ["magic", "tfidg", "aliaug", "cut-paste", "sham"]
TOLERANCE = {"mask_area": 1.0, "mask_x": 0.1, "mask_y": 0.1, "change": 0.25, "change_size": 0.25, "roughness": 0.25}
"""In pixels and grey levels."""

SHORT = {
    "mini.vae_steps": 20,
    "mini.unet_steps": 10,
    "mini.crops": 48,
    "magic.steps": 8,
    "magic.views": 24,
    "magic.masks.steps": 8,
    "magic.sample_steps": 4,
    "magic.candidates": 1,
    "aliaug.steps": 6,
    # Strong guidance, so that a fault in it is not lost in the rounding.
    "magic.guidance": 4,
    "tfidg.step_size": 1.0,
}


def statistics(work: Path, method: str) -> dict[str, float]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder)
        generate(
            Request((method,), str(work / "vials"), preset="quick", settings=SHORT, out=work / "short", workers=0),
            4,
            made,
        )
        for entry in json.loads((made / "manifest.json").read_text())["samples"]:
            image, normal = (
                np.asarray(Image.open(p), float) for p in (made / entry["image"], work / "vials" / entry["normal"])
            )
            mask, change = np.asarray(Image.open(made / entry["mask"])) > 0, image - normal
            rows, columns = np.nonzero(mask)
            rough = np.abs(change - np.roll(change, 1, 1))
            values = (
                mask.sum(),
                columns.mean(),
                rows.mean(),
                change[mask].mean(),
                np.abs(change[mask]).mean(),
                rough[mask].mean(),
            )
            for name, value in zip(TOLERANCE, values, strict=True):
                found.setdefault(f"{entry['type']} {name}", []).append(value)
    return {key: round(float(np.mean(values)), 3) for key, values in found.items()}


def differences(found: dict, baseline: dict) -> list[str]:
    return [
        f"{method}: {key} is {values[key]}, and its baseline {expected}"
        for method, values in found.items()
        for key, expected in baseline[method].items()
        if abs(values[key] - expected) > TOLERANCE[key.split()[1]]
    ]


if __name__ == "__main__":
    print(json.dumps({method: statistics(Path(sys.argv[1]), method) for method in sys.argv[2:]}))
