"""MAGIC's two loops beside plain diffusers: on `mini`, or at Stable Diffusion 2's full size. Weights are random."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import StableDiffusionInpaintPipeline
from torch import Tensor

from defectbench.benchmark.config.settings import configure, preset_values
from defectbench.datasets.picture import Picture, Support
from defectbench.diffusion.backbone import Backbone
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.magic.sampler import inpaint
from defectbench.methods.magic.texture import TextureTrainer
from defectbench.methods.mini.networks import untrained_mini
from defectbench.networks.streamline import streamline
from defectbench.runtime.compute import (
    autocast,
    cast_frozen_weights,
    device,
    freeze,
    image_tensor,
    mask_tensor,
    randn,
    randn_each,
    uses_bf16,
)
from perf.gpu.random_models import random_backbone
from perf.gpu.stages import DEFECT, rendered
from perf.race import Race


def magic_races(full: bool | None = None) -> Iterator[Race]:
    """At full size by default only on CUDA. Each race builds its own networks, so only one need fit in memory."""
    full = device().type == "cuda" if full is None else full
    yield sampling_race(full)
    yield fine_tuning_race(full)


def sampling_race(full: bool) -> Race:
    config, plain = _config(full), _plain_backbone(full)
    count, prompt, backbone = config.samples_per_batch, config.prompt_for(DEFECT), _our_copy(plain)
    cast_frozen_weights(backbone.unet, backbone.vae)
    images, masks = _tensors(_pictures(count, config))
    side = config.window.size // backbone.factor
    stock = StableDiffusionInpaintPipeline(
        **vars(plain), safety_checker=None, feature_extractor=None, requires_safety_checker=False
    )
    stock.set_progress_bar_config(disable=True)
    if _on_cuda():
        stock.to(dtype=torch.float16)

    def streams() -> list[np.random.Generator]:
        return [np.random.default_rng(i) for i in range(count)]

    def ours() -> np.ndarray:
        made = inpaint(backbone, config, images, masks, backbone.embed([prompt] * count), streams())
        return (made / 2 + 0.5).clamp(0, 1).cpu().numpy()

    def peer() -> np.ndarray:
        options = {"num_inference_steps": config.sample_steps, "guidance_scale": config.guidance, "output_type": "pt"}
        latents = randn_each((backbone.channels, side, side), streams()).to(stock.dtype)
        made = [
            stock(prompt, images[[i]] / 2 + 0.5, masks[[i]], latents=latents[[i]], **options).images
            for i in range(count)
        ]
        return torch.cat(made).float().cpu().numpy()

    work = f"MAGIC sampling, {count} images, {config.sample_steps} steps, {_size_name(full)}"
    tolerance = 0.2 if _is_rounded() else 1e-3
    return Race(work, "the stock pipeline, one image a call", ours, peer, 2 if full else 1.5, tolerance)


def fine_tuning_race(full: bool) -> Race:
    config, plain = _config(full), _plain_backbone(full)
    pictures = _pictures(config.batch, config)
    images, masks = _tensors(pictures)
    trainer = TextureTrainer(_our_copy(plain), config, Support("vials", (), pictures), 0)
    optimizer = torch.optim.AdamW(plain.unet.requires_grad_(True).parameters(), config.lr)

    def ours() -> float:
        return trainer.step(0, np.random.default_rng(0))["loss"].item()

    def peer() -> float:
        rng, scale = np.random.default_rng(0), plain.vae.config.scaling_factor
        picks = rng.choice(config.batch, config.batch, replace=False)
        with torch.no_grad():
            clean = plain.vae.encode(images[picks]).latent_dist.sample() * scale
            masked = plain.vae.encode(images[picks] * (1 - masks[picks])).latent_dist.sample() * scale
            text = plain.text_encoder(plain.token_ids([config.prompt_for(DEFECT)] * config.batch))[0]
        randn(clean.shape, rng), randn(text.shape, rng)  # the draws that ours makes first
        t, noise = torch.from_numpy(rng.integers(1000, size=config.batch)).to(device()), randn(clean.shape, rng)
        noisy = plain.scheduler.add_noise(clean, noise, t)
        inputs = torch.cat([noisy, F.interpolate(masks[picks], clean.shape[2:]), masked], 1)
        predicts_noise = plain.scheduler.config.prediction_type == "epsilon"
        target = noise if predicts_noise else plain.scheduler.get_velocity(clean, noise, t)
        loss = F.mse_loss(plain.unet(inputs, t, text).sample, target)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(plain.unet.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    work = f"MAGIC fine-tuning step, batch {config.batch}, {_size_name(full)}"
    tolerance = 0.02 if _is_rounded() else 1e-4
    return Race(work, "an fp32 diffusers loop that encodes each batch", ours, peer, 4 if full else None, tolerance)


def layout_race(full: bool) -> Race:
    """Shows whether `diffusion_layout` chooses well on this device."""
    config, backbone = _config(full), _our_copy(_plain_backbone(full))
    cast_frozen_weights(backbone.unet)
    name, layout = ("channels-last", torch.channels_last) if _on_cuda() else ("channels-first", torch.contiguous_format)
    other = backbone.with_own_unet().unet.to(memory_format=layout)
    count, side = 2 * config.samples_per_batch, config.window.size // backbone.factor
    inputs = randn((count, backbone.unet.config.in_channels, side, side), np.random.default_rng(0))
    text = backbone.embed([""] * count)

    def ours() -> np.ndarray:
        return backbone.predict(inputs, 500, text, inputs[:, :0]).cpu().numpy()

    def peer() -> np.ndarray:
        with autocast():
            return other(inputs.contiguous(memory_format=layout), 500, text).sample.float().cpu().numpy()

    return Race(f"one U-Net call, batch {count}, {_size_name(full)}", f"the same, {name}", ours, peer, None, 0.1)


def _on_cuda() -> bool:
    return device().type == "cuda"


def _is_rounded() -> bool:
    """Whether a side computes with less than fp32's precision."""
    return _on_cuda() or uses_bf16()


def _size_name(full: bool) -> str:
    return "full size" if full else "`mini`"


def _config(full: bool) -> MagicConfig:
    """With the objective and the optimiser that plain diffusers has."""
    config = configure(MagicConfig, "magic", preset_values(MagicConfig, "magic", "paper" if full else "cpu"))
    config = replace(config, views=0, mask_weight=0, optimizer="adamw", gpp_train=False, gpp_sample=False, sag=False)
    window = replace(config.window, largest_size=config.window.size, whole_frame=True)
    return replace(config, window=window, checkpointing=False)


def _pictures(count: int, config: MagicConfig) -> tuple[Picture, ...]:
    return tuple(rendered(seed, DEFECT, config.window.size) for seed in range(count))


def _tensors(pictures: tuple[Picture, ...]) -> tuple[Tensor, Tensor]:
    return image_tensor([p.image() for p in pictures]).contiguous(), mask_tensor([p.mask() for p in pictures])


def _plain_backbone(full: bool) -> Backbone:
    if full:
        with device():
            backbone = random_backbone("inpaint", full=True)
    else:
        # The stock pipeline takes only Stable Diffusion's four latent channels, where `mini` has eight.
        mini = untrained_mini()
        vae = mini.vae.from_config(mini.vae.config, latent_channels=4)
        unet = mini.unet.from_config(mini.unet.config, in_channels=9, out_channels=4)
        vae, unet = (network.to(device()).eval().requires_grad_(False) for network in (vae, unet))
        backbone = replace(mini, vae=vae, unet=unet)
    # Without a posterior width both sides see the same latents, so their results can be compared.
    backbone.vae.quant_conv.weight[backbone.channels :] = 0
    backbone.vae.quant_conv.bias[backbone.channels :] = -30
    return backbone


def _our_copy(plain: Backbone) -> Backbone:
    """The same weights, as defectbench would load them."""
    backbone = copy.deepcopy(plain)
    for network in (backbone.vae, backbone.unet):
        streamline(freeze(network))
    return backbone
