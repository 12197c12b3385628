"""DefectFill's losses against their formulas, computed with stock diffusers and loops."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from defectbench.diffusion import WindowConfig
from defectbench.methods.defectfill.config import DefectFillConfig
from defectbench.methods.defectfill.losses import attention_loss, defect_loss, object_loss, random_boxes
from defectbench.methods.defectfill.method import ADAPTER, DefectFill
from defectbench.runtime.devices import DeviceChoice, using
from perf.gpu.stages import generate_batch, recipe, window_of

CONFIG = DefectFillConfig(window=WindowConfig(size=64, largest_size=64), steps=3, batch=2, views=4, lr=0.05)


@given(st.integers(0, 1000), st.floats(0.1, 1))
def test_each_loss_is_its_formula(seed, alpha):
    rng = np.random.default_rng(seed)
    error, attention, masks = rng.normal(size=(2, 3, 4, 5)), rng.random((2, 1, 4, 5)), rng.random((2, 1, 4, 5)) < 0.4
    masks[:, :, 0, 0] = True

    def direct(outside):
        total = 0
        for image in range(2):
            weights = {cell: 1 if masks[image, 0][cell] else outside for cell in np.ndindex(4, 5)}
            norm = sum((weight * error[image, c][cell]) ** 2 for c in range(3) for cell, weight in weights.items())
            total += norm / (3 * sum(weight**2 for weight in weights.values())) / 2
        return total

    e, a, m = (torch.tensor(array, dtype=torch.float64) for array in (error, attention, masks))
    assert defect_loss(e, m).item() == pytest.approx(direct(0))
    assert object_loss(e, m, alpha).item() == pytest.approx(direct(alpha))
    assert attention_loss(a, m).item() == pytest.approx(np.linalg.norm((attention - masks).ravel()) ** 2 / 40)


def test_the_boxes_hide_about_what_thirty_of_their_sizes_would():
    hidden = np.mean([random_boxes(256, np.random.default_rng(seed))[64:192, 64:192] for seed in range(50)])
    assert hidden == pytest.approx(1 - (1 - (0.14 / 0.83) ** 2) ** 30, abs=0.05)


@pytest.fixture(scope="module")
def fitted(support, tiny, pretrained, tmp_path_factory):
    method = DefectFill(CONFIG, support, 0, {"backbone": tiny["inpaint"], "vgg16": pretrained["vgg16"]})
    method.fit(folder := tmp_path_factory.mktemp("fit"))
    return method, folder


def test_a_fit_moves_the_word_the_text_encoder_and_the_unets_attention(fitted):
    state = load_file(fitted[1] / ADAPTER)
    moved = {key.split(".")[0] for key, value in state.items() if "lora_B" in key and value.any()}
    assert moved == {"1", "2"} and not torch.equal(*state["0.embedding"])
    assert not [key for key in state if "conv" in key]


def test_the_defect_loss_hides_the_defect_and_the_object_loss_random_boxes(fitted):
    method, calls = fitted[0], []
    backbone = method.backbone
    with backbone.unet.register_forward_hook(lambda _, inputs, output: calls.append((*inputs, output.sample))):
        losses = method.losses(np.random.default_rng(0))
    batch = method.views.batch(2, np.random.default_rng(0))
    for (inputs, t, text, prediction), name in zip(calls, ("defect", "object"), strict=True):
        alpha = backbone.scheduler.alphas_cumprod[t].view(2, 1, 1, 1)
        noise = (inputs[:, :4] - alpha.sqrt() * batch.latents) / (1 - alpha).sqrt()
        weights = batch.masks if name == "defect" else batch.masks + 0.3 * (1 - batch.masks)
        norms = [((w * e) ** 2).sum() / (4 * (w**2).sum()) for w, e in zip(weights, noise - prediction, strict=True)]
        assert losses[name].item() == pytest.approx(
            {"defect": 0.5, "object": 0.2}[name] * sum(norms).item() / 2, rel=1e-3
        )
        assert torch.equal(inputs[:, 4:5], batch.masks) == (name == "defect")
        prompt = "{token}" if name == "defect" else "a vials with {token}"
        assert torch.allclose(text, method.token(method.token.embedding[batch.types], prompt))
    attention = method.attention.of(method.token.place("a vials with {token}"))
    assert losses["attention"].item() == pytest.approx(0.05 * (attention - batch.masks).square().mean().item())


def test_the_candidate_that_differs_most_inside_the_mask_is_kept(fitted):
    method = DefectFill(replace(CONFIG), fitted[0].support, 0, fitted[0].weights)
    method.load(fitted[1])
    normals, masks = torch.zeros(2, 3, 96, 96), torch.zeros(2, 1, 96, 96)
    masks[..., 4:20, 4:20] = 1
    candidates = normals.repeat(3, 1, 1, 1, 1)
    for k, image in itertools.product(range(3), range(2)):
        area = np.s_[4:20, 4:20] if k == image else np.s_[60:, 60:]
        candidates[k, image, :, *area] = torch.rand(3, *masks[0, 0][area].shape) - 0.5
    assert torch.equal(method._most_visible(candidates, normals, masks), candidates[[0, 1], [0, 1]])


def test_it_fits_and_paints_in_bf16(tiny, pretrained, support, tmp_path):
    changes = window_of(64) | {
        f"defectfill.{key}": 1 for key in ("steps", "batch", "sample_steps", "samples_per_batch")
    }
    method = recipe("defectfill", "fast", changes | {"defectfill.views": 2}, support, tiny | pretrained)
    with using(DeviceChoice(device="cpu", precision="bf16")):
        method.build().fit(tmp_path)
        (sample,) = generate_batch(method, tmp_path)
    assert sample.image[sample.mask].std() > 0
