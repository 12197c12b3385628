from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDPMScheduler
from fakes import box, crack_with_a_rim

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.geometry import dilate
from defectbench.datasets.picture import Support, from_arrays
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.aliaug.critics import perceptual_distances
from defectbench.methods.aliaug.generator import Generator
from defectbench.methods.aliaug.method import AliAug
from defectbench.methods.aliaug.pairs import training_pairs
from defectbench.methods.aliaug.trainer import Trainer
from defectbench.methods.mini.networks import untrained_mini
from defectbench.methods.mini.training import _train_text_encoder
from defectbench.methods.window import WindowConfig
from defectbench.networks.vision import lpips_vgg
from defectbench.runtime.compute import image_tensor, mask_tensor
from perf.gpu.random_models import SCHEDULE

CONFIG = AliAugConfig(window=WindowConfig(64, 64, whole_frame=True), steps=3, dropout=0.1, lpips_stages=2)


@pytest.fixture(scope="module")
def weights(tiny, pretrained):
    return {"backbone": tiny["turbo"], **tiny, **pretrained}


@pytest.fixture(scope="module")
def fitted(weights, support, tmp_path_factory):
    method, folder = AliAug(CONFIG, support, 0, weights), tmp_path_factory.mktemp("fit")
    method.fit(folder)
    return method, folder


def draws(support):
    return [draw(support, 0, "stain", index) for index in range(3)]


def test_a_batch_takes_one_unet_call(fitted, support):
    method, calls = fitted[0], []
    with method.generator.unet.register_forward_hook(lambda _, inputs, __: calls.append(len(inputs[0]))):
        method.generate(draws(support))
    assert calls == [3]


def test_the_step_is_the_stock_schedulers(fitted):
    generator, stock = fitted[0].generator, DDPMScheduler(**SCHEDULE, timestep_spacing="trailing")
    stock.set_timesteps(1)
    latents, text = torch.randn(2, 4, 8, 8), generator.backbone.embed(["add crack"] * 2)
    with torch.no_grad():
        theirs = stock.step(generator.unet(latents, 999, text).sample, stock.timesteps[0], latents).prev_sample
        torch.testing.assert_close(generator.denoise(latents, text, latents[:, :0]), theirs, atol=1e-3, rtol=1e-4)


def test_only_the_adapters_the_first_convolution_and_the_zero_convolutions_train(fitted, weights):
    fresh, trained = Generator(Backbone.load(weights["backbone"]), CONFIG, 0), fitted[0].generator.state_dict()
    assert not any(layer.weight.any() for layer in [*fresh.skips, fresh.fuse])
    changed = {key for key, value in fresh.state_dict().items() if not torch.equal(value, trained[key])}
    whole = {"unet.conv_in.weight", "unet.conv_in.bias", "fuse.weight", *(f"skips.{i}.weight" for i in range(4))}
    assert {key for key in changed if ".lora_" not in key} == whole
    assert all(any(k.startswith(part) and ".lora_B" in k for k in changed) for part in ("vae.enc", "unet", "vae.dec"))


def test_a_saved_adapter_reloads_to_the_same_image(fitted, weights, support):
    method, folder = fitted
    again, unfitted = AliAug(CONFIG, support, 0, weights), AliAug(CONFIG, support, 0, weights)
    again.load(folder)
    method.generator.requires_grad_(False)  # as loading does: torch picks other kernels for trainable weights
    unfitted.generator = Generator(Backbone.load(weights["backbone"]), CONFIG, 0)
    first, second, third = (m.generate(draws(support))[0].image for m in (method, again, unfitted))
    assert (first == second).all() and (first != third).any()


def test_from_a_mask_alone_the_image_has_no_effect(fitted):
    generator, mask = fitted[0].generator, mask_tensor([box((64, 64))])
    rest = mask, generator.backbone.embed(["add stain"])
    for keep in (0.0, 1.0):
        a, b = (
            generator(torch.full((1, 3, 64, 64), v), *rest, torch.tensor(keep), torch.zeros(1, 2, 4, 8, 8))
            for v in (-1.0, 1.0)
        )
        assert torch.equal(a, b) == (keep == 0)


def test_the_prompt_chooses_the_defect(tmp_path):
    """Two types with the same mask and background, so that nothing but the prompt tells them apart."""
    grey, mask = np.full((32, 32, 3), 128, np.uint8), box((32, 32), 8, 8, 16, 16)
    references = [
        from_arrays(name, name, np.where(mask[..., None], np.uint8(level), grey), mask)
        for name, level in (("soot", 0), ("glare", 255))
    ]
    support = Support("plate", (from_arrays("n", "good", grey),), tuple(references), texture=True)
    losses = {"lpips_weight": 0, "adversarial_weight": 0, "clip_weight": 0, "checkpointing": False}
    config = replace(
        CONFIG,
        **losses,
        window=WindowConfig(32, 32, whole_frame=True),
        steps=50,
        batch=4,
        lr=6e-3,
        dropout=0,
        optimizer="muon",
        lr_decay=True,
    )
    _train_text_encoder(backbone := untrained_mini(), 40, tmp_path)
    generator = Generator(backbone, config, 0)
    Trainer(generator, support, {}, 0).run(tmp_path)
    text = generator.backbone.embed(["add soot", "add glare"])
    with torch.no_grad():
        soot, glare = generator(
            image_tensor([grey] * 2), mask_tensor([mask] * 2), text, torch.tensor(1.0), torch.zeros(2, 2, 1, 1, 1)
        )
    assert soot[:, 8:24, 8:24].mean() < -0.3 and glare[:, 8:24, 8:24].mean() > 0.3


@pytest.mark.parametrize("eraser", ["telea", "aligned"])
def test_a_paired_input_is_the_reference_without_its_defect(support, eraser):
    config = replace(CONFIG, eraser=eraser, window=WindowConfig(96, 96, whole_frame=True))
    (source, target), mask = training_pairs(support, config, np.random.default_rng(0))[0][1].view(None)
    assert source[mask].mean() > target[mask].mean() + 15  # a dark particle is gone
    assert (source == target)[~dilate(mask, 4)].mean() > 0.95


def test_an_unpaired_input_is_a_normal_image(support):
    config = replace(CONFIG, paired=False, window=WindowConfig(96, 96, whole_frame=True))
    (source, _), _ = training_pairs(support, config, np.random.default_rng(0))[0][1].view(None)
    assert any((source == normal.image()).all() for normal in support.normals)


def test_the_lpips_loss_is_the_packages(pretrained):
    metric, (a, b) = lpips_vgg(pretrained["vgg16"]), torch.rand(2, 2, 3, 32, 32) * 2 - 1
    assert perceptual_distances(metric, a, b, a[:, :1], 5)[0].item() == pytest.approx(
        metric(a, b).mean().item(), rel=1e-4
    )


@pytest.mark.parametrize(("latent_image", "skips"), [(True, False), (False, True), (False, False)])
def test_the_image_reaches_the_result_only_through_the_zero_convolutions(tiny, latent_image, skips):
    generator = Generator(Backbone.load(tiny["inpaint"]), replace(CONFIG, latent_image=latent_image, skips=skips), 0)
    for weight in (*generator.fuse.parameters(), *generator.skips.parameters()):
        if weight.requires_grad:
            torch.nn.init.normal_(weight)
    rest = mask_tensor([box((64, 64))]), generator.backbone.embed([""]), torch.ones(1), torch.zeros(1, 2, 4, 8, 8)
    dark, bright = (generator(torch.full((1, 3, 64, 64), value), *rest) for value in (-1.0, 1.0))
    assert torch.equal(dark, bright) == (not latent_image and not skips)


@pytest.mark.parametrize("eraser", ["telea", "aligned"])
def test_a_paired_input_keeps_no_rim_of_its_defect(eraser):
    support, rim = crack_with_a_rim()
    config = replace(CONFIG, eraser=eraser, window=WindowConfig(64, 64, whole_frame=True))
    (source, target), _ = training_pairs(support, config, np.random.default_rng(0))[0][1].view(None)
    assert source[rim].min() > 140 and target[rim].max() == 100
