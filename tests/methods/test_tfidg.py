from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from fakes import box, noise
from hypothesis import given
from hypothesis import strategies as st

from defectbench.benchmark.planning.stages.generate import draw
from defectbench.datasets.geometry import dilate, resize_image, resize_mask
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.placement.elastic import perturb
from defectbench.methods.tfidg.attention import biased_attention
from defectbench.methods.tfidg.config import TfidgConfig
from defectbench.methods.tfidg.energies import ENERGIES
from defectbench.methods.tfidg.method import Tfidg
from defectbench.methods.tfidg.sampler import Sampler, adain, canny
from defectbench.methods.tfidg.sinkhorn import sinkhorn_divergence, transport_cost
from defectbench.methods.window import WindowConfig
from defectbench.runtime.compute import image_tensor, mask_tensor

CONFIG = TfidgConfig(window=WindowConfig(96, 96, context=2), steps=3, points=32, checkpointing=False)


def points(seed, n):
    return torch.nn.functional.normalize(torch.from_numpy(np.random.default_rng(seed).normal(size=(n, 6))))


def test_sinkhorn_and_its_gradient_agree_with_pot():
    import ot

    x, y = points(0, 9).requires_grad_(), points(1, 14)
    cost = (1 - x @ y.T).detach().numpy()
    plan = ot.sinkhorn(ot.unif(9), ot.unif(14), cost, 0.05, method="sinkhorn_log", numItermax=5000, stopThr=1e-12)
    ours = transport_cost(x, y, 0.05, 1000)
    assert ours.item() == pytest.approx((plan * cost).sum() + 0.05 * (plan * np.log(plan * 9 * 14)).sum(), abs=1e-6)
    np.testing.assert_allclose(torch.autograd.grad(ours, x)[0], -plan @ y.numpy(), atol=1e-5)
    assert transport_cost(x, y, 0.05, 10).item() == pytest.approx(ours.item(), rel=0.03)  # as many as sampling uses
    assert sinkhorn_divergence(y, y, 0.05) == 0 < sinkhorn_divergence(x, y, 0.05)


def test_the_weights_multiply_out_to_table_4():
    expected = {"sinkhorn": 1, "frequency": 0.154, "content": 0.088, "context": 0.132, "style": 0.066}
    expected |= {"contour": 0.336, "gradient": 0.1008, "anchor": 0.0336, "roi": 0.0784}
    assert CONFIG.energy_weights() == pytest.approx(expected)
    assert replace(CONFIG, fdg=False, caf=False, esc=False, sra=False).energy_weights() == {"sinkhorn": 1}


def test_the_rank_one_bias_is_equation_17():
    torch.manual_seed(0)
    (q, k, v), (g, b) = torch.randn(3, 2, 2, 9, 8), torch.randn(2, 2, 1, 9, 1)
    expected = (q @ k.mT / 8**0.5 + g @ g.mT + b.mT).softmax(-1) @ v
    torch.testing.assert_close(biased_attention(q, g, [(k, v, g, b)]), expected)


@pytest.fixture(scope="module")
def sampler(tiny):
    sampler = Sampler(Backbone.load(tiny["inpaint"]), None, replace(CONFIG, adaptive_mask=False))
    images = [image_tensor([noise(seed, (128, 128))]) for seed in (0, 1)]
    sampler.prepare(*images, mask_tensor([box((128, 128), 40, 32, 48, 56)]), ["a defect"], [np.random.default_rng(0)])
    sampler.look_at_branches(400, texture=False)
    return sampler


@pytest.mark.parametrize("name", ENERGIES)
def test_each_energy_has_a_gradient_and_falls_under_its_own_guidance(sampler, name):
    latents, weights = sampler.backbone.add_noise(sampler.target.reference_latent, sampler.noise, 400), {name: 1.0}
    _, push = sampler.guidance(latents, 400, weights)
    assert push.square().sum() > 1 and torch.isfinite(push).all()
    before, after = (sampler.energy(z, 400, weights)[1] for z in (latents, latents - 0.003 * push))
    assert after < before


def test_the_loop_steps_down_the_energy(tiny):
    """Eq. 3 as printed would raise it."""

    def style_error(step_size):
        only_style = {"sinkhorn": False, "fdg": False, "esc": False, "sra": False, "adain": 0, "guidance": 1}
        config = replace(CONFIG, **only_style, weights=replace(CONFIG.weights, context=0), step_size=step_size)
        sampler = Sampler(Backbone.load(tiny["inpaint"]), None, config)
        sampler.backbone.decode = lambda latents: latents
        images = [image_tensor([noise(seed, (64, 64))]) for seed in (0, 1)]
        final = sampler.sample(*images, mask_tensor([box((64, 64), 16, 16, 32, 32)]), [""], [np.random.default_rng(0)])
        return (final.std((2, 3)) - sampler.target.normal_latent.std((2, 3))).abs().mean()

    assert style_error(0.1) < style_error(0.0)


def test_each_switch_changes_the_image_and_no_weight_changes(tiny, support, tmp_path):
    def made(**changes):
        method = Tfidg(replace(CONFIG, **changes), support, 0, {"backbone": tiny["inpaint"], **tiny})
        method.load(tmp_path)
        sampler = method.sampler
        networks = torch.nn.ModuleList(
            [sampler.backbone.unet, sampler.backbone.vae, sampler.backbone.text_encoder, sampler.controlnet]
        )
        before = {key: value.clone() for key, value in networks.state_dict().items()}
        (result,) = method.generate([draw(support, 0, "stain", 0)])
        assert all(torch.equal(value, before[key]) for key, value in networks.state_dict().items())
        return result.image

    full = made()
    modules = ("fdg", "caf", "esc", "sra")
    for switch in (
        *modules,
        "sinkhorn",
        "adaptive_mask",
        "reference_attention",
        "adain",
        "shared_attention",
        "controlnet",
    ):
        assert (made(**{switch: False}) != full).any(), switch


@given(st.integers(0, 10**6))
def test_the_elastic_warp_moves_image_and_label_together_and_a_little(seed):
    mask = box((80, 80), 25, 20, 24, 36)
    image, warped = perturb(np.dstack([mask * np.uint8(255)] * 3), mask, np.random.default_rng(seed))
    assert ((image[..., 0] > 127) != warped).sum() <= 0.02 * mask.sum()
    assert 0.6 < (warped & mask).sum() / (warped | mask).sum() < 1


def test_adain_corrects_a_drift_of_the_whole_window_and_keeps_the_defect():
    torch.manual_seed(0)
    normal, inside = torch.randn(2, 4, 8, 8), mask_tensor([box((8, 8), 1, 1, 5, 5)] * 2)
    with_defect = normal + 3 * inside
    torch.testing.assert_close(adain(1.5 * with_defect + 0.7, normal, 1 - inside), with_defect, atol=1e-3, rtol=0)


@pytest.mark.parametrize("side", [128, 256, 512])
def test_controlnet_gets_the_edge_of_a_defect_however_far_its_window_is_enlarged(side):
    spot = box((128, 128), 54, 54, 20, 20)
    frame = cv2.GaussianBlur(np.where(spot, 70, 160).astype(np.uint8), (0, 0), 0.7)[..., None].repeat(3, 2)
    edges = canny(image_tensor([resize_image(frame, side, side)]), [side / 128])[0, 0].numpy() > 0
    assert edges.sum() == pytest.approx(4 * 20 * side / 128, rel=0.15)
    assert not (edges & ~resize_mask(dilate(spot, 2), side, side)).any()
