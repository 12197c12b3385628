"""Whether the opens and shorts that `augment` adds to circuit boards really part and join copper.

Usage: python -m studies.boards METHOD EXPORT [--count N] [--seed N] [--out DIR]

EXPORT is a black-and-white export such as DeepPCB, with dark copper and the classes `open` and `short`.
"""

import argparse
import json
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from defectbench import api

MARGIN, MIN_AREA = 6, 15
CHANGE = {"open": 1, "short": -1}


def conductors(image: np.ndarray, box: np.ndarray) -> int:
    """The dark connected parts that reach the border of a window about the label's box."""
    left, top, right, bottom = box.round().astype(int) + [-MARGIN, -MARGIN, MARGIN, MARGIN]
    window = image[max(0, top) : bottom, max(0, left) : right] < 128
    _, labels, stats, _ = cv2.connectedComponentsWithStats(window.astype(np.uint8))
    on_border = np.unique(np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]]))
    return int((stats[on_border[on_border > 0], cv2.CC_STAT_AREA] > MIN_AREA).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method")
    parser.add_argument("export", type=Path)
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    request = api.Request(methods=options.method, dataset=options.export, first_seed=options.seed, out=options.out)
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder)
        api.augment(request, options.count, "yolo", made)
        for entry in json.loads((made / "manifest.json").read_text())["samples"]:
            if entry["kind"] == "synthetic" and entry["type"] in CHANGE:
                paths = made / entry["image"], options.export / entry["normal"]
                sample, normal = (np.asarray(Image.open(path).convert("L")) for path in paths)
                rows = np.loadtxt(made / "labels/train" / f"{paths[0].stem}.txt", ndmin=2)
                for centre, size in rows[:, 1:].reshape(-1, 2, 2) * sample.shape[::-1]:
                    box = np.concatenate([centre - size / 2, centre + size / 2])
                    change = conductors(sample, box) - conductors(normal, box)
                    found[entry["type"]].append(np.sign(change) == CHANGE[entry["type"]])
    for label, real in found.items():
        print(f"{label}: {sum(real)} of {len(real)}")


if __name__ == "__main__":
    main()
