"""A synthetic set on disk: `<category>/<type>/image/N.png` and `mask/N.png`, with a manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from defectbench.datasets.picture import NO_TYPE, Picture, pixel_digest
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import atomic, read_json, write_json
from defectbench.runtime.naming import file_name

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Entry = dict[str, Any]
FILE_KEYS = ("image", "mask", "unclipped")
"""The keys of an entry that name files."""


@dataclass(frozen=True)
class _Files:
    image_path: Path
    mask_path: Path

    def image(self) -> np.ndarray:
        with Image.open(self.image_path) as image:
            return np.asarray(image.convert("RGB"))

    def mask(self) -> np.ndarray:
        with Image.open(self.mask_path) as mask:
            return np.asarray(mask) > 0


def save_png(pixels: np.ndarray, path: Path) -> None:
    """Masks as 0 and 255, and grey images with one channel."""
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.ndim == 3 and (pixels[..., 0] == pixels[..., 1]).all() and (pixels[..., 0] == pixels[..., 2]).all():
        pixels = pixels[..., 0]
    with atomic(path) as temporary:
        Image.fromarray(pixels).save(temporary, compress_level=2)


def write_sample(root: Path, category: str, defect_type: str, index: int, image: np.ndarray, mask: np.ndarray) -> Entry:
    """Save a sample and its mask, and return its entry for the manifest."""
    folder = f"{file_name(category)}/{file_name(defect_type)}"
    paths = {"image": f"{folder}/image/{index}.png", "mask": f"{folder}/mask/{index}.png"}
    save_png(image, root / paths["image"])
    save_png(mask, root / paths["mask"])
    digest = pixel_digest(image) + pixel_digest(mask)
    return {
        "category": category,
        "type": defect_type,
        "index": index,
        **paths,
        "digest": digest,
        "size": list(mask.shape),
    }


def write_manifest(root: Path, samples: list[Entry], **about: Any) -> None:
    """`about` describes the whole set."""
    write_json(root / MANIFEST, {"format_version": FORMAT_VERSION, **about, "samples": samples})


def read_manifest(root: Path) -> dict[str, Any]:
    """Raises `UserError` for a newer format."""
    manifest = read_json(root / MANIFEST)
    if manifest["format_version"] > FORMAT_VERSION:
        raise UserError(f"{root} was written by a newer defectbench. Upgrade to read it.")
    return manifest


def drawn_for(entry: Entry, types: Sequence[str]) -> str:
    """The sample's type. Untyped samples stand in for each type in turn."""
    return types[entry["index"] % len(types)] if entry["type"] == NO_TYPE else entry["type"]


def missing_samples(roots: Sequence[Path], types: Sequence[str], count: int) -> dict[str, int]:
    """For each type of which these sets have fewer than `count` samples, how many were dropped."""
    made = Counter(drawn_for(entry, types) for root in roots for entry in read_manifest(root)["samples"])
    return {label: count - made[label] for label in types if made[label] < count}


def as_picture(root: Path, entry: Entry) -> Picture:
    """The sample of a manifest's entry."""
    files = _Files(root / entry["image"], root / entry["mask"])
    return Picture(entry["image"], entry["type"], entry["digest"], tuple(entry["size"]), files)


def read_sets(roots: list[Path]) -> list[tuple[Entry, Picture]]:
    """Every sample of these sets, with its entry."""
    return [(entry, as_picture(root, entry)) for root in roots for entry in read_manifest(root)["samples"]]
