"""Trains `mini` on a category's normal images and on procedural blemishes. It never sees a real defect."""

import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import StableDiffusionInpaintPipeline

from defectbench.datasets.geometry import busy_points, dilate, middle, similarity, warp_image
from defectbench.datasets.imaging.resampling import rescale, to_bytes
from defectbench.datasets.picture import Picture
from defectbench.diffusion import Backbone
from defectbench.methods.mini.blemishes import KINDS, add_blemish, random_shape
from defectbench.methods.mini.config import MiniConfig
from defectbench.methods.mini.networks import SIZE, untrained_mini
from defectbench.networks.block_dct import CHANNELS, GREY_CHANNELS
from defectbench.runtime.compute import image_tensor, mask_tensor, upload
from defectbench.runtime.muon import Muon
from defectbench.runtime.progress import track
from defectbench.runtime.training import Losses, cosine_lr, optimizer_step, train

MAX_NORMALS = 128
PROMPTS = ["", *KINDS]
WHITENING = 0.65
"""At 0 the latent's channels keep their proportions, and at 1 they all have the same spread."""


class Mini:
    Config = MiniConfig

    def __init__(self, config: MiniConfig) -> None:
        self.config = config

    def train(self, normals: Sequence[Picture], folder: Path) -> None:
        """Write a diffusers-format inpainting pipeline to `folder/model`."""
        images, masks, prompts = _training_crops(normals, self.config.crops)
        backbone = untrained_mini(GREY_CHANNELS if (images == images[..., :1]).all() else len(CHANNELS))
        _train_text_encoder(backbone, min(120, self.config.unet_steps), folder)
        _scale_latents(backbone, images)
        _train_unet(backbone, images, masks, prompts, self.config.unet_steps, folder)
        for network in (backbone.vae, backbone.unet):
            network.to(memory_format=torch.contiguous_format)
        pipeline = StableDiffusionInpaintPipeline(
            **vars(backbone), safety_checker=None, feature_extractor=None, requires_safety_checker=False
        )
        pipeline.save_pretrained(folder / "model")


def _training_crops(normals: Sequence[Picture], count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Crops at the zooms that windows have, masks to inpaint, and an index into PROMPTS for each."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(normals))[: min(MAX_NORMALS, count)]
    images, masks, prompts = [], [], []
    for index, share in zip(
        track(chosen.tolist(), "crops"), np.array_split(np.arange(count), len(chosen)), strict=True
    ):
        source = normals[index].image()
        grey = bool((source[..., 0] == source[..., 1]).all())
        for centre in busy_points(source, len(share), rng):
            crop, mask = _crop(source, centre, rng), random_shape(SIZE, rng)
            prompt = int(rng.integers(1, len(PROMPTS))) if rng.random() < 0.75 else 0
            if prompt:
                crop = add_blemish(crop, mask, PROMPTS[prompt], rng)
            images.append(crop[..., [1, 1, 1]] if grey else crop)
            # A mark ends anywhere within its mask, so that the model learns to leave no trace of the outline.
            masks.append(dilate(mask, int(rng.integers(7))))
            prompts.append(prompt if rng.random() < 0.7 else 0)  # the empty prompt stands for anything
    return np.stack(images), np.stack(masks), np.array(prompts)


def _crop(image: np.ndarray, centre: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    longest = max(SIZE, 0.3 * min(image.shape[:2]))
    side = SIZE if rng.random() < 0.4 else round(np.exp(rng.uniform(np.log(36), np.log(longest))))
    matrix = similarity(centre, middle((side, side)), 90.0 * rng.integers(4), flip=rng.random() < 0.5)
    matrix[:, 2] = matrix[:, 2].round()
    return to_bytes(rescale(warp_image(image, matrix, (side, side)), (SIZE, SIZE)))


def _train_text_encoder(backbone: Backbone, steps: int, folder: Path) -> None:
    """Spread prompts apart. Left random, the encoder gives `scratch_head` and `scratch_neck` one embedding."""
    encoder = backbone.text_encoder.requires_grad_(True)
    optimizer = Muon(encoder.parameters())

    def step(index: int, rng: np.random.Generator) -> Losses:
        def word(low: int, high: int) -> str:
            return "".join(rng.choice(list(string.ascii_lowercase + "_ "), rng.integers(low, high)))

        stem = word(0, 16)
        pooled = F.normalize(encoder(backbone.token_ids([stem + word(3, 8) for _ in range(32)]))[0], dim=2).mean(1)
        directions = F.normalize(pooled, dim=1)
        overlap = (directions @ directions.T - torch.eye(32, device=pooled.device)).square().mean()
        loss = overlap + (0.8 - pooled.norm(dim=1)).relu().mean()
        return {"loss": optimizer_step(optimizer, loss, cosine_lr(5e-3, index, steps))}

    train("text", steps, step, {"encoder": encoder, "optimizer": optimizer}, folder, 0)
    encoder.requires_grad_(False)


def _scale_latents(backbone: Backbone, images: np.ndarray) -> None:
    """Centre each channel, and raise the weak ones part of the way, so that the U-Net attends to fine texture too."""
    latents = backbone.encode(image_tensor(images[:256]))
    mean, spread = latents.mean((0, 2, 3)), latents.std((0, 2, 3)) + 0.01
    backbone.vae.set_scales(mean, spread**WHITENING * spread.max() ** (1 - WHITENING))


def _train_unet(
    backbone: Backbone, images: np.ndarray, masks: np.ndarray, prompts: np.ndarray, steps: int, folder: Path
) -> None:
    all_masks = mask_tensor(masks)
    all_masks[::8] = 0  # TF-IDG reads features of whole images
    clean = torch.cat([backbone.encode(image_tensor(part)) for part in _chunks(images)])
    condition = torch.cat(
        [
            backbone.condition(image_tensor(part), mask)
            for part, mask in zip(_chunks(images), all_masks.split(32), strict=True)
        ]
    )
    text = backbone.embed(PROMPTS)
    unet = backbone.unet.requires_grad_(True)
    optimizer = Muon(unet.parameters())
    prompt_of = upload(prompts)

    def step(index: int, rng: np.random.Generator) -> Losses:
        picks = upload(rng.integers(len(images), size=12))
        weight = 1 + 2 * condition[picks, :1]
        loss = backbone.denoising_loss(clean[picks], condition[picks], text[prompt_of[picks]], rng, weight)
        return {"loss": optimizer_step(optimizer, loss, cosine_lr(4e-3, index, steps))}

    train("unet", steps, step, {"unet": unet, "optimizer": optimizer}, folder, 0)
    unet.requires_grad_(False)


def _chunks(images: np.ndarray) -> list[np.ndarray]:
    return [images[start : start + 32] for start in range(0, len(images), 32)]
