"""The share of MAGIC's mask area, before clipping, on a screw silhouette that owes nothing to our estimator.

Usage: on_object.py OUT_FOLDER MVTEC_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.filters import threshold_otsu

out, data = map(Path, sys.argv[1:])
for manifest in sorted(out.glob("store/generate/*/manifest.json")):
    on = total = 0
    for entry in json.loads(manifest.read_text())["samples"]:
        if entry["category"] == "screw" and "unclipped" in entry:
            grey = np.asarray(Image.open(data / "screw" / entry["normal"]).convert("L"))
            mask = np.asarray(Image.open(manifest.parent / entry["unclipped"])) > 0
            on, total = on + (mask & (grey < threshold_otsu(grey))).sum(), total + mask.sum()
    if total:
        print(json.loads(manifest.with_name("stage.json").read_text())["title"], f"{100 * on / total:.1f}%")
