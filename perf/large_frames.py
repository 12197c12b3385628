"""`augment` on a camera's frames: time, memory, and that the output is true to the source. Usage: large_frames.py DIR

The case is rendered: 200 normals and 8 defects from 6 px up, 1920×1200, 16 bits. Then memory with ten
times the normals, and time and memory with ten times the samples, both on smaller frames.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

from defectbench.datasets.demo.render import render
from defectbench.datasets.geometry import bounds, dilate

SCALES = {"particle": (0.11, 0.14, 0.3, 0.5), "crack": (0.1, 0.15, 0.25, 0.4)}
SHORT = ["--set", "mini.unet_steps=20", "--set", "tfidg.steps=2"]


def save(pixels: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_case(folder: Path, size: tuple[int, int], normals: int, distinct: int) -> None:
    """Past `distinct`, a normal is an earlier one a level brighter, which is quicker than rendering."""
    if folder.exists():
        return
    for seed in range(distinct):
        pixels = (render(seed, None, size)[0][..., 1] * 65000).astype(np.uint16)
        for copy in range(normals // distinct):
            save(pixels + copy, folder / f"train/good/{copy * distinct + seed}.tif")
    for kind, scales in SCALES.items():
        for index, scale in enumerate(scales):
            image, mask = render(1000 + index + 10 * len(kind), kind, size, scale * 1200 / size[0])
            save((image[..., 1] * 65000).astype(np.uint16), folder / f"test/{kind}/{index}.tif")
            save(mask, folder / f"ground_truth/{kind}/{index}.png")
            print(f"{folder.name}: {kind} of {max(bounds(mask)[2:])} px", flush=True)


def augment(data: Path, method: str, count: int, to: Path, *options: str) -> str:
    """Wall time, and the peak resident memory of all its processes together."""
    command = [sys.executable, "-m", "defectbench", "augment", data, "--method", method, "--count", count, "--to", to]
    command += ["--format", "mvtec", "--preset", "cpu", "--out", to.parent / f"{data.name}-cache", *options]
    start, process, peak = time.monotonic(), psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.25)
    if process.returncode:
        sys.exit(process.returncode)
    return f"{time.monotonic() - start:.0f} s, {peak / 1e9:.2f} GB"


def verify(data: Path, made: Path) -> str:
    manifest = json.loads((made / "manifest.json").read_text())
    entries, changes = [entry for entry in manifest["samples"] if entry["kind"] == "synthetic"], []
    for entry in entries:
        source = np.round(np.asarray(Image.open(data / entry["normal"])) * (255 / manifest["intensity_window"][1]))
        change = np.abs(np.asarray(Image.open(made / entry["image"])) - source)
        mask_name = entry["image"].replace("train/", "ground_truth_train/", 1).replace(".png", "_mask.png")
        mask = np.asarray(Image.open(made / mask_name)) > 0
        if change[~dilate(mask, 3)].any():
            sys.exit(f"{entry['image']} differs from its source away from the mask")
        changes.append(change[mask].mean())
    return f"{len(entries)} samples, changed in the mask by {min(changes):.0f} to {max(changes):.0f} grey levels"


def main(work: Path) -> None:
    write_case(frames := work / "frames", (1200, 1920), 200, 200)
    for method in ("tfidg", "aliaug", "magic"):  # the first trains the backbone that they share
        print(f"{method}: {augment(frames, method, 50, work / method)}; {verify(frames, work / method)}", flush=True)
    for normals, count in ((200, 10), (2000, 10), (200, 100)):
        write_case(data := work / f"normals{normals}", (400, 640), normals, 50)
        cost = augment(data, "tfidg", count, work / f"scale{normals}-{count}", *SHORT, "--out", f"{data}-{count}-cache")
        print(f"{normals} normals, {2 * count} samples: {cost}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
