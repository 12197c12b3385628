"""`fast` with Stable Diffusion's real autoencoder. The U-Nets are narrow and random."""

import json

import numpy as np
import pytest
import torch
from fakes import read, rendered, sets

from defectbench.benchmark.config.setup import all_settings
from defectbench.datasets.geometry import dilate
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.aliaug.generator import SKIP_SHARE, Generator
from defectbench.methods.window import FEATHER
from defectbench.runtime.compute import image_tensor
from perf.gpu.random_models import BACKBONE_OF
from perf.gpu.stages import window_of
from regression.behaviour import BRIEF


@pytest.mark.parametrize("method", BACKBONE_OF)
def test_each_method_paints_in_its_mask_and_nowhere_else(method, cli, vials, with_real_autoencoder, tmp_path):
    models = with_real_autoencoder
    settings = BRIEF | window_of(64) | {f"{method}.backbone": models[BACKBONE_OF[method]], "run.count": 1}
    settings |= {f"networks.{name}": models[name] for name in ("controlnet", "clip", "dinov2")}
    options = "--dataset", vials, "--preset", "fast", "--shots", 1, "--out", tmp_path, "--workers", 0, *sets(settings)
    cli("generate", "--method", method, "--to", tmp_path / "set", *options)
    samples = json.loads((tmp_path / "set/manifest.json").read_text())["samples"]
    assert len(samples) == 2
    for entry in samples:
        mask = read(tmp_path / "set" / entry["mask"]) > 0
        changed = (read(tmp_path / "set" / entry["image"]) != read(vials / entry["normal"])).any(2)
        assert changed[mask].mean() > 0.5 and not changed[~dilate(mask, FEATHER)].any()


@torch.no_grad()
def test_each_skip_of_aliaug_is_on_the_scale_of_what_it_is_added_to(with_real_autoencoder):
    generator = Generator(Backbone.load(with_real_autoencoder["turbo"]), AliAugConfig(), 0)
    latent, sources = generator.encode(image_tensor([rendered(0, size=(64, 64)).image()]), torch.zeros(()))
    targets = []
    generator.decode(latent, lambda _, hidden: targets.append(hidden))
    ratios = np.array(
        [
            source.square().mean().sqrt() / target.square().mean().sqrt()
            for source, target in zip(sources, targets, strict=True)
        ]
    )
    assert ratios.min() < 0.05 and ratios.max() > 5
    assert np.abs(np.log(ratios * np.array(generator.gains) / SKIP_SHARE)).max() < np.log(2)


def test_fast_has_the_mends_whose_cause_is_not_mini():
    for preset in ("cpu", "fast"):
        settings = dict(all_settings(preset))
        assert settings["magic.erase_rim"] and settings["aliaug.eraser"] == "aligned"
