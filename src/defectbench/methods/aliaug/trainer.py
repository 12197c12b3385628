"""Trains the generator against L2, LPIPS, CLIP similarity and a discriminator."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from defectbench.datasets.picture import Support
from defectbench.methods.aliaug.critics import (
    REAL,
    Discriminator,
    clip_distance,
    clip_encoder,
    perceptual_distances,
    resnet_encoder,
)
from defectbench.methods.aliaug.generator import Generator
from defectbench.methods.aliaug.pairs import training_pairs
from defectbench.networks import vision
from defectbench.runtime.compute import autocast, device, image_tensor, mask_tensor, randn, to_device, upload
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.training import Losses, Stateful, adamw, cosine_lr, make_optimizer, optimizer_step, train

MIN_SHARE = 0.05
"""Of the canvas. A smaller mask gets no more weight for each pixel, or a speck would rule a step."""


class Trainer:
    def __init__(self, generator: Generator, support: Support, weights: Mapping[str, Path], seed: int) -> None:
        self.generator, self.config, self.seed, self.types = generator, generator.config, seed, support.types
        config = self.config
        self.pairs = training_pairs(support, config, np.random.default_rng(derive_seed(seed, "pairs")))
        prompts = [config.prompt_for(name) for name in self.types]
        self.text = generator.backbone.embed(prompts)
        self.optimizer = make_optimizer(config.optimizer, generator.parameters())
        self.state: dict[str, Stateful] = {"generator": generator, "optimizer": self.optimizer}
        if "vgg16" in config.networks():
            self.lpips = vision.lpips_vgg(weights["vgg16"])
        if "clip" in config.networks():
            self.clip, tokenizer = vision.clip(weights["clip"])
            ids = upload(tokenizer(prompts, padding=True, truncation=True, return_tensors="pt").input_ids)
            self.clip_text = self.clip.text_projection(self.clip.text_model(ids).pooler_output)
        if config.adversarial_weight:
            if config.encoder == "clip":
                encoder = clip_encoder(self.clip)
            else:
                encoder = resnet_encoder(vision.resnet("resnet18", weights["resnet18"]))
            torch.manual_seed(seed)
            self.discriminator = to_device(Discriminator(encoder, torch.zeros(1, 3, 64, 64, device=device())))
            self.critic_optimizer = adamw(self.discriminator.parameters())
            self.state |= {"discriminator": self.discriminator, "critic_optimizer": self.critic_optimizer}

    def run(self, folder: Path) -> None:
        train("generator", self.config.steps, self.step, self.state, folder, self.seed)

    def step(self, index: int, rng: np.random.Generator) -> Losses:
        config, backbone = self.config, self.generator.backbone
        lr = cosine_lr(config.lr, index, config.steps) if config.lr_decay else config.lr
        picks = [self.pairs[i] for i in rng.integers(len(self.pairs), size=config.batch)]
        views = [patch.view(rng, config.upright) for _, patch in picks]
        sources, targets = (image_tensor([images[k] for images, _ in views]) for k in (0, 1))
        masks = mask_tensor([mask for _, mask in views])
        types = upload([self.types.index(name) for name, _ in picks])
        keep = upload(rng.random((config.batch, 1, 1, 1)) >= config.dropout).float()
        side = config.window.size // backbone.factor
        inputs = (sources, masks, self.text[types], keep, randn((config.batch, 2, backbone.channels, side, side), rng))

        output = self.generator(*inputs)
        terms = self._reconstruction(output, targets, masks, types)
        if config.adversarial_weight and config.joint_step:
            terms["adversarial"] = self._judged(output, REAL)
        optimizer_step(self.optimizer, torch.stack(list(terms.values())).sum(), lr)
        losses = {name: value.detach() for name, value in terms.items()}
        if not config.adversarial_weight:
            return losses
        if not config.joint_step:
            output = self.generator(*inputs)
            losses["adversarial"] = optimizer_step(self.optimizer, self._judged(output, REAL), lr)
        losses["real"] = optimizer_step(self.critic_optimizer, self._judged(targets, REAL), lr)
        losses["fake"] = optimizer_step(self.critic_optimizer, self._judged(output.detach(), 0.0), lr)
        return losses

    def _reconstruction(self, output: Tensor, targets: Tensor, masks: Tensor, types: Tensor) -> dict[str, Tensor]:
        config = self.config
        weight = 1 + config.mask_weight * masks / masks.mean((2, 3), keepdim=True).clamp(min=MIN_SHARE)
        terms = {"l2": config.l2_weight * ((output - targets).square() * weight).mean()}
        with autocast():
            if "vgg16" in config.networks():
                crops = self._crop(output), self._crop(targets), self._crop(masks) if config.texture_weight else None
                lpips, texture = perceptual_distances(self.lpips, *crops, config.lpips_stages)
                terms |= {"lpips": config.lpips_weight * lpips, "texture": config.texture_weight * texture}
            if config.clip_weight:
                terms["clip"] = config.clip_weight * clip_distance(self.clip, output, self.clip_text[types]).float()
        return terms

    def _judged(self, images: Tensor, target: float) -> Tensor:
        with autocast():
            return self.config.adversarial_weight * self.discriminator(self._crop(images), target)

    def _crop(self, images: Tensor) -> Tensor:
        side = min(self.config.loss_size or images.shape[2], images.shape[2])
        start = (images.shape[2] - side) // 2
        return images[..., start : start + side, start : start + side]
