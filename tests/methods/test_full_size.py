"""The `paper` preset's networks at their real sizes, forward and backward, with no memory behind them."""

import numpy as np
import pytest
import torch
from transformers import CLIPConfig, CLIPModel

from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.aliaug.critics import REAL, Discriminator, clip_distance, clip_encoder
from defectbench.methods.aliaug.generator import Generator
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.magic.masks import MaskGenerator
from defectbench.methods.magic.texture import make_trainable
from defectbench.methods.tfidg.config import TfidgConfig
from defectbench.methods.tfidg.energies import Target
from defectbench.methods.tfidg.sampler import Sampler
from defectbench.runtime import compute
from perf.gpu.random_models import random_backbone, random_controlnet

META = torch.device("meta")


@pytest.fixture(autouse=True)
def on_meta(monkeypatch):
    monkeypatch.setattr(type(compute.accelerator()), "device", META)


def empty(*shape):
    return torch.empty(shape, device=META)


def with_gradient(network):
    return sum(p.numel() for p in network.parameters() if p.grad is not None)


def levels_at_one_time(backbone):
    """A meta tensor has no values to look a timestep up with."""
    levels = backbone.levels
    backbone.levels = lambda t: levels(500)


def test_magic():
    with META:
        backbone = random_backbone("inpaint", full=True)
    levels_at_one_time(backbone)
    config, rng = MagicConfig(), np.random.default_rng(0)
    masks = MaskGenerator(backbone, config, ["a"], 0)
    backbone.denoising_loss(empty(1, 4, 32, 32), masks.condition, masks.token(masks.token.embedding), rng).backward()
    assert with_gradient(masks) == 16 * 1024

    make_trainable(backbone, config, 0)
    images = empty(4, 3, 512, 512)
    latents, condition = backbone.encode(images), backbone.condition(images, empty(4, 1, 512, 512), nearest=True)
    backbone.denoising_loss(latents, condition, empty(4, 77, 1024), rng).backward()
    assert with_gradient(backbone.unet) == 865_925_124
    assert backbone.decode(latents).shape == images.shape


def test_tfidg():
    with META:
        backbone = random_backbone("inpaint_v1", full=True)
        controlnet = random_controlnet(full=True)
    sampler = Sampler(backbone, controlnet.requires_grad_(False), TfidgConfig())
    image, latent, cells = empty(1, 3, 512, 512), empty(1, 4, 64, 64), empty(1, 1, 64, 64)
    sampler.target = Target(image, image, empty(1, 1, 512, 512), latent, latent, cells, cells)
    sampler.noise, sampler.edges, sampler.condition = latent, image, empty(1, 5, 64, 64)
    sampler.text = sampler.empty = empty(1, 77, 768)
    sampler.attention.reference_mask = sampler.attention.prior = sampler.attention.gate = cells
    sampler.look_at_branches(500, texture=True)
    # Sinkhorn picks cells by their values, so only the features that it reads are checked here.
    weights = {name: weight for name, weight in sampler.config.energy_weights().items() if name != "sinkhorn"}
    prediction, push = sampler.guidance(latent, 500, weights)
    assert prediction.shape == push.shape == latent.shape
    assert [tuple(f.shape[1:]) for f in sampler.features] == [(1280, 16, 16), (1280, 32, 32)]
    assert all(f.requires_grad for f in sampler.features)


def test_aliaug():
    with META:
        generator = Generator(random_backbone("turbo", full=True), AliAugConfig(), 0)
        clip = CLIPModel(CLIPConfig()).requires_grad_(False)
        discriminator = Discriminator(clip_encoder(clip), empty(1, 3, 64, 64))
    image = generator(
        empty(1, 3, 512, 512), empty(1, 1, 512, 512), empty(1, 77, 1024), empty(1, 1, 1, 1), empty(1, 2, 4, 64, 64)
    )
    (discriminator(image, REAL) + clip_distance(clip, image, empty(1, 512))).backward()
    assert image.shape == (1, 3, 512, 512)
    assert with_gradient(generator.skips) == 491_520
    assert with_gradient(generator) == sum(p.numel() for p in generator.parameters() if p.requires_grad)
    assert with_gradient(discriminator) > 0
