"""What the generators do for a GPU's sake, shown on small models. `make gpu-memory` has the full-size peaks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from fakes import box, noise
from torch.utils._python_dispatch import TorchDispatchMode

from defectbench.diffusion.adapters import ATTENTION, CONVOLUTIONS, add_lora, merge_lora
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.aliaug.config import AliAugConfig
from defectbench.methods.aliaug.generator import Generator
from defectbench.methods.tfidg.config import TfidgConfig
from defectbench.methods.tfidg.sampler import Sampler
from defectbench.runtime import compute
from defectbench.runtime.compute import cast_frozen_weights, image_tensor, mask_tensor
from defectbench.runtime.devices import DeviceChoice, using
from perf.gpu.random_models import random_unet
from perf.gpu.stages import recipe, window_of

BF16 = DeviceChoice(device="cpu", precision="bf16")
SHORT = window_of(64) | {"magic.steps": 1, "magic.views": 2, "magic.masks.steps": 1, "aliaug.steps": 1}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(operation.overloadpacket.__name__)
        return operation(*args, **kwargs or {})


def predict(backbone):
    latents = torch.randn(2, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    return backbone.predict(latents, 500, backbone.embed(["a", "b"]), latents[:, :0])


def relative_error(values, reference):
    return ((values - reference).norm() / reference.norm()).item()


def test_bf16_weights_change_nothing_under_autocast_which_stays_near_fp32(tiny):
    exact = predict(Backbone.load(tiny["turbo"]))
    with using(BF16):
        backbone = Backbone.load(tiny["turbo"])
        before = predict(backbone)
        cast_frozen_weights(backbone.unet)
        assert backbone.unet.conv_in.weight.dtype == torch.bfloat16 and torch.equal(predict(backbone), before)
    assert 0 < relative_error(before, exact) < 0.05


def test_the_one_step_of_aliaug_is_not_rounded_to_bf16(tiny):
    def clean_estimate():
        generator = Generator(Backbone.load(tiny["turbo"]), AliAugConfig(), 0)
        latents = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))
        return generator.denoise(latents, generator.backbone.embed(["add crack"]), latents[:, :0])

    exact = clean_estimate()
    with using(BF16):
        assert relative_error(clean_estimate(), exact) < 1e-4


@pytest.mark.parametrize("weight", [0, 1])
def test_aliaug_sorts_features_only_for_a_texture_loss_that_counts(weight, tiny, pretrained, support, tmp_path):
    changes = SHORT | {"aliaug.texture_weight": weight, "aliaug.lpips_stages": 1}
    with Operations() as operations:
        recipe("aliaug", "fast", changes, support, tiny | pretrained).build().fit(tmp_path)
    assert ("sort" in operations.names) == bool(weight)


def test_large_images_pass_the_autoencoder_one_at_a_time_with_the_same_result(tiny, monkeypatch):
    backbone, images = Backbone.load(tiny["turbo"]), image_tensor([noise(seed, (32, 32)) for seed in range(3)])
    together, batches = backbone.decode(backbone.encode(images)), []
    monkeypatch.setattr("defectbench.diffusion.backbone.MAX_AUTOENCODER_PIXELS", 32 * 32)
    for half in (backbone.vae.encoder, backbone.vae.decoder):
        half.register_forward_pre_hook(lambda _, inputs: batches.append(len(inputs[0])))
    torch.testing.assert_close(backbone.decode(backbone.encode(images)), together, atol=1e-4, rtol=0)
    assert batches == [1] * 6


def test_magic_generates_with_one_text_encoder_and_autoencoder_and_no_adapters(tiny, support, tmp_path):
    method = recipe("magic", "fast", SHORT, support, tiny).build()
    method.fit(tmp_path)
    method.load(tmp_path)
    texture, masks = method.backbone, method.masks.backbone
    assert texture.vae is masks.vae and texture.text_encoder is masks.text_encoder
    assert not any("lora" in key for backbone in (texture, masks) for key in backbone.unet.state_dict())
    assert not torch.equal(texture.unet.conv_out.weight, masks.unet.conv_out.weight)


def test_merged_adapters_compute_the_same(tiny):
    backbone = Backbone.load(tiny["turbo"])
    untrained = predict(backbone)
    torch.manual_seed(0)
    add_lora(backbone.unet, 2, ATTENTION + CONVOLUTIONS, alpha=4)
    for parameter in backbone.unet.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.05)
    adapted = predict(backbone)
    merge_lora(backbone.unet)
    assert relative_error(predict(backbone), adapted) < 1e-4 < relative_error(untrained, adapted)


def test_tfidg_recomputes_its_decoder_block_by_block_for_the_same_gradient(tiny):
    def push_and_calls(checkpointing):
        sampler = Sampler(Backbone.load(tiny["inpaint"]), None, replace(TfidgConfig(), checkpointing=checkpointing))
        images = [image_tensor([noise(seed, (64, 64))]) for seed in (0, 1)]
        sampler.prepare(*images, mask_tensor([box((64, 64))]), [""], [np.random.default_rng(0)])
        sampler.look_at_branches(400, texture=False)
        calls = []
        for index, block in enumerate(sampler.backbone.vae.decoder.up_blocks):
            block.resnets[0].register_forward_pre_hook(lambda *_, index=index: calls.append(index))
        return sampler.guidance(sampler.noise, 400, {"frequency": 1.0})[1], calls

    (plain, _), (push, calls) = push_and_calls(False), push_and_calls(True)
    assert calls == [0, 1, 2, 3, 3, 2, 1, 0]
    torch.testing.assert_close(push, plain)


@pytest.mark.parametrize("has_group_norm", [False, True])
def test_on_cuda_only_networks_without_group_norm_are_channels_last(has_group_norm, monkeypatch):
    network = random_unet(full=False, version=2, in_channels=4) if has_group_norm else torch.nn.Conv2d(3, 3, 3)
    layouts = []
    monkeypatch.setattr(type(compute.accelerator()), "device", torch.device("cuda"))
    monkeypatch.setattr(network, "to", lambda device, memory_format: layouts.append(memory_format))
    compute.to_device(network)
    assert layouts == [torch.contiguous_format if has_group_norm else torch.channels_last]
