"""What a perfect sample loses in the window and the autoencoder, with no diffusion.

Usage: python -m studies.round_trip CATEGORY_FOLDER... [--only mini|fast] [--seeds N] [--out DIR]
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from huggingface_hub import snapshot_download

from defectbench.benchmark.config.settings import configure, preset_values
from defectbench.datasets.geometry import box_around
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.contract import Draw, Synthetic
from defectbench.methods.controls import CutPaste
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.mini.networks import untrained_mini
from defectbench.methods.placement.place import place
from defectbench.methods.window import FEATHER, Window, WindowConfig
from defectbench.networks.diffusion import load_autoencoder
from defectbench.runtime.compute import image_tensor, to_images
from studies.trials import plan, print_table, run


def real_autoencoder() -> Path:
    """The folder of Stable Diffusion's, downloaded if necessary."""
    revision, files = "31f26fdeee1355a5c34592e401dd41e45d25a493", ["config.json", "*.safetensors"]
    return Path(snapshot_download("stabilityai/sd-vae-ft-mse", revision=revision, allow_patterns=files))


def window_on(preset: str) -> WindowConfig:
    return configure(MagicConfig, "magic", preset_values(MagicConfig, "magic", preset)).window


@torch.no_grad()
def through(
    backbone: Backbone, window: Window, image: np.ndarray, mask: np.ndarray, normal: np.ndarray | None = None
) -> np.ndarray:
    """The image's window, encoded, decoded and pasted onto `normal` or onto the image itself."""
    (canvas,) = to_images(backbone.decode(backbone.encode(image_tensor([window.image(image)]))))
    return window.paste(image if normal is None else normal, mask, canvas)


def finest_texture(image: np.ndarray, original: np.ndarray, mask: np.ndarray) -> float:
    """The strength in `mask` of what a blur of 1 px removes, as a share of the original's."""
    greys = [each.astype(np.float32).mean(2) for each in (image, original)]
    ours, theirs = ((grey - cv2.GaussianBlur(grey, (0, 0), 1))[mask].std() for grey in greys)
    return float(ours / theirs)


class Trip(CutPaste):
    """Cut-paste, with the reference sent through an upright window and `mini`'s autoencoder."""

    name = "trip"

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        backbone, samples = untrained_mini(), []
        for draw in draws:
            placement = place(self.support, draw)
            window = Window.around(placement.mask, window_on("cpu"), placement.matrix)
            pasted = CutPaste.generate(self, [draw])[0].image
            image = through(backbone, window, pasted, placement.mask, draw.normal.image())
            samples.append(placement.sample(image, placement.mask))
        return samples


def on_mini(folders: list[Path], seeds: int, out: Path) -> None:
    trials = {
        (name, folder.name): plan(method, {}, [folder], seeds, out)
        for name, method in (("cut-paste", "cut-paste"), ("through the trip", f"{__file__}:Trip"))
        for folder in folders
    }
    run(trials.values())
    print_table(
        ["samples", "category", "pixel AP"],
        ([*key, f"{np.mean([t.score() for t in own]):.1f}"] for key, own in trials.items()),
    )


def on_fast(folders: list[Path]) -> None:
    """The middle of each category's first normal image, in the window that a small defect gets."""
    backbone, rows = replace(untrained_mini(), vae=load_autoencoder(real_autoencoder())), []
    for folder in folders:
        image = cv2.imread(str(min((folder / "train/good").iterdir())), cv2.IMREAD_COLOR_RGB)
        speck = np.zeros(image.shape[:2], bool)
        speck[image.shape[0] // 2, image.shape[1] // 2] = True
        window = Window.around(speck, window_on("fast"))
        inner = np.zeros_like(speck)
        inner[box_around(speck, min(window.shape) // 2 - 2 * FEATHER)] = True
        rows.append([folder.name, f"{finest_texture(through(backbone, window, image, inner), image, inner):.0%}"])
    print_table(["category", "finest texture"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", choices=["mini", "fast"])
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs"))
    options = parser.parse_args()
    if options.only != "fast":
        on_mini(options.folders, options.seeds, options.out)
    if options.only != "mini":
        on_fast(options.folders)


if __name__ == "__main__":
    main()
