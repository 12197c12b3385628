"""Small images, and settings that make a real run take seconds."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from defectbench.datasets.demo.render import render
from defectbench.datasets.picture import Support, from_arrays

TINY = {
    "run.count": 3,
    "mini.unet_steps": 3,
    "mini.crops": 16,
    "magic.steps": 2,
    "magic.views": 8,
    "magic.masks.steps": 2,
    "magic.masks.sample_steps": 1,
    "magic.masks.threshold": -2,
    "magic.sample_steps": 2,
    "magic.candidates": 1,
    "magic.match_size": 28,
    "defectfill.steps": 2,
    "defectfill.views": 8,
    "defectfill.sample_steps": 2,
    "tfidg.steps": 2,
    "aliaug.steps": 2,
    "aliaug.batch": 2,
    "quality.size": 56,
    "quality.lpips_size": 32,
    "classifier.size": 64,
    "classifier.steps_per_type": 2,
    "classifier.views": 8,
    "segmenter.views": 8,
    "segmenter.size": 64,
    "segmenter.crop": 32,
    "segmenter.steps": 3,
    "segmenter.batch": 4,
    "detector.views": 8,
    "detector.crop": 64,
    "detector.size": 64,
    "detector.steps": 4,
    "detector.batch": 2,
}


def sets(values):
    return [part for key, value in values.items() for part in ("--set", f"{key}={value}")]


def small(out, workers=0, **changes):
    """Options for a tiny run. Write a setting's dots as double underscores."""
    values = TINY | {key.replace("__", "."): value for key, value in changes.items()}
    return ["--preset", "quick", "--out", out, "--workers", workers, *sets(values)]


def rendered(seed, kind=None, size=(96, 96)):
    image, mask = render(seed, kind, size)
    return from_arrays(f"{kind}-{seed}", kind or "good", (image * 255).round().astype(np.uint8), mask)


def noise(seed, size=(48, 64)):
    return np.random.default_rng(seed).integers(40, 200, (*size, 3), dtype=np.uint8)


def box(size=(48, 64), top=10, left=20, height=8, width=12):
    mask = np.zeros(size, bool)
    mask[top : top + height, left : left + width] = True
    return mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pixels, np.ndarray):
        pixels = Image.fromarray(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    pixels.save(path, **options)
    return path


def read(path):
    return np.asarray(Image.open(path))


def tree(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()}


def scores(out):
    return pd.read_csv(out / "scores.csv", keep_default_na=False)


def checked(cli, tmp_path, dataset, *options, ok=True):
    """`data check --json` as {image: row}."""
    run = cli("data", "check", "--dataset", dataset, "--json", "--out", tmp_path / "out", *options, ok=ok)
    return {row["image"]: row for row in map(json.loads, run.out.splitlines())} if ok else run.err


def crack_with_a_rim():
    """A support whose one crack blurs a pixel past its mask, and the mask of that rim."""
    plain, mask = np.full((64, 64, 3), 150, np.uint8), box((64, 64), 30, 10, 3, 40)
    rim, cracked = box((64, 64), 29, 10, 5, 40) & ~mask, plain.copy()
    cracked[mask], cracked[rim] = 40, 100
    normal, reference = from_arrays("plain", "good", plain), from_arrays("cracked", "crack", cracked, mask)
    return Support("plate", (normal,), (reference,), texture=True), rim
