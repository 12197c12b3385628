"""Times `data check` on thousands of images that share a name, and on a large frame with many labels.

Usage: python -m perf.large_exports DIR
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from defectbench.runtime.files import write_json, write_text

IMAGES, LABELS, FRAME = 5000, 200, (4000, 6000)


def many_images(root: Path, same_name: bool) -> Path:
    """Each in a folder of its own, with a YOLO label."""
    rng = np.random.default_rng(0)
    for index in range(IMAGES):
        stem = root / f"part{index}" / ("image" if same_name else f"image{index}")
        write_text(stem.with_suffix(".txt"), "0 .5 .5 .2 .2" if index % 2 else "")
        Image.fromarray(rng.integers(256, size=(32, 32), dtype=np.uint8)).save(stem.with_suffix(".png"))
    return root


def large_frame(root: Path) -> Path:
    """With its boxes in two formats."""
    rng = np.random.default_rng(0)
    corners = rng.integers(0, np.array(FRAME[::-1]) - 60, (LABELS, 2)).tolist()
    rows = [f"0 {(x + 20) / FRAME[1]} {(y + 20) / FRAME[0]} {40 / FRAME[1]} {40 / FRAME[0]}\n" for x, y in corners]
    shapes = [{"label": "pit", "shape_type": "rectangle", "points": [[x, y], [x + 40, y + 40]]} for x, y in corners]
    write_text(root / "frame.txt", "".join(rows))
    write_json(root / "frame.json", {"shapes": shapes})
    Image.fromarray(rng.integers(120, 140, (*FRAME, 3), dtype=np.uint8)).save(root / "frame.jpg")
    return root


def check(root: Path) -> str:
    """The time and peak memory of the command."""
    start = time.monotonic()
    command = [
        Path(sys.executable).with_name("defectbench"),
        "data",
        "check",
        "--dataset",
        root,
        "--out",
        f"{root}-out",
    ]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"data check failed on {root}")
    seconds = f"{time.monotonic() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of processor time)"
    return f"{root.name}: {seconds}, {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    folder = Path(sys.argv[1])
    roots = (
        many_images(folder / "distinct", False),
        many_images(folder / "one name", True),
        large_frame(folder / "large"),
    )
    print(*map(check, roots), sep="\n")


if __name__ == "__main__":
    main()
