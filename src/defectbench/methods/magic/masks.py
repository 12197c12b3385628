"""The mask generator: textual inversion on the reference masks, with its own perturbation."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from defectbench.datasets.geometry import bounds, components, middle, resize_mask, similarity
from defectbench.datasets.picture import Picture, Support
from defectbench.diffusion import ATTENTION, CONVOLUTIONS, Backbone, Token, add_lora, ddim
from defectbench.methods.magic.config import MagicConfig
from defectbench.methods.placement.defects import defects_of
from defectbench.runtime.compute import cast_frozen_weights, device, mask_tensor, randn, randn_each, upload
from defectbench.runtime.errors import UserError
from defectbench.runtime.training import Losses, cosine_lr, make_optimizer, optimizer_step, train

REDRAWS = 20
SOFTNESS = 1.5
"""The blur of a centred shape, in pixels. A soft edge is learnt sooner, and is cut at the same outline."""


class MaskGenerator(nn.Module):
    """Its trainable state is an embedding for each type, and the adapter if there is one."""

    def __init__(self, backbone: Backbone, config: MagicConfig, types: list[str], seed: int) -> None:
        super().__init__()
        self.backbone, self.config, self.types, self.seed = backbone, config, types, seed
        self.token = Token(backbone, len(types), config.masks.vectors)
        self.unet = backbone.unet
        torch.manual_seed(seed)
        if config.masks.adapter_rank:
            add_lora(self.unet, config.masks.adapter_rank, ("conv_in", *ATTENTION, *CONVOLUTIONS))
        # The inpainting U-Net makes a whole image when everything is masked.
        everything = torch.ones(1, 1, config.masks.size, config.masks.size, device=device())
        self.condition = backbone.condition(everything.expand(1, 3, -1, -1), everything)

    def fit(self, support: Support, folder: Path) -> None:
        config, settings = self.config, self.config.masks
        cast_frozen_weights(self.unet, self.backbone.vae)
        examples = [
            (self.types.index(reference.label), canvas)
            for reference in support.references
            for canvas in self._canvases(reference)
        ]
        types = upload([defect_type for defect_type, _ in examples])
        latents = torch.cat([self._encode(canvas) for _, canvas in examples])
        optimizer = make_optimizer(config.optimizer, self.parameters())
        condition = self.condition.expand(settings.batch, -1, -1, -1)

        def step(index: int, rng: np.random.Generator) -> Losses:
            """MAGIC Eq. 5."""
            picks = upload(rng.integers(len(latents), size=settings.batch))
            vectors = self.token.embedding[types[picks]]
            perturbation = randn(vectors.shape, rng)
            if config.mask_gpp_train:
                vectors = vectors + config.mask_sigma * perturbation
            loss = self.backbone.denoising_loss(latents[picks], condition, self.token(vectors), rng)
            if settings.adapter_rank:
                return {"loss": optimizer_step(optimizer, loss, cosine_lr(settings.lr, index, settings.steps))}
            return {"loss": optimizer_step(optimizer, loss, settings.lr, clip=None)}

        train("masks", settings.steps, step, {"generator": self, "optimizer": optimizer}, folder, self.seed)

    def _encode(self, canvas: np.ndarray) -> Tensor:
        image = _softened(canvas) if self.config.masks.centred else canvas.astype(np.float32)
        return self.backbone.encode(mask_tensor([image]).expand(1, 3, -1, -1) * 2 - 1)

    def _canvases(self, reference: Picture) -> list[np.ndarray]:
        size = self.config.masks.size
        if not self.config.masks.centred:
            return [resize_mask(reference.mask(), size, size)]
        return [_fill_canvas(defect.outline(), size) for defect in defects_of(reference)]

    @torch.no_grad()
    def sample(self, defect_type: str, rngs: Sequence[np.random.Generator]) -> list[np.ndarray]:
        """One mask for each stream. An empty one is redrawn, as is one that fills a third of a border."""
        masks: dict[int, np.ndarray] = {}
        waiting = list(range(len(rngs)))
        for attempt in range(REDRAWS):
            for i, mask in zip(waiting, self._draw(defect_type, [rngs[i] for i in waiting]), strict=True):
                spills = max(line.mean() for line in (mask[0], mask[-1], mask[:, 0], mask[:, -1])) > 1 / 3
                if mask.any() and (not spills or attempt >= REDRAWS // 4):
                    masks[i] = _without_specks(mask) if self.config.masks.centred else mask
            if not (waiting := [i for i in waiting if i not in masks]):
                return [masks[i] for i in range(len(rngs))]
        raise UserError(
            f"MAGIC's mask generator drew {REDRAWS} empty masks in a row for '{defect_type}'. "
            "Raise magic.masks.steps or lower magic.masks.threshold."
        )

    def _draw(self, defect_type: str, rngs: Sequence[np.random.Generator]) -> np.ndarray:
        config, settings = self.config, self.config.masks
        noise = randn_each((self.backbone.channels, *self.condition.shape[2:]), rngs)
        vectors = self.token.embedding[self.types.index(defect_type)].expand(len(rngs), -1, -1)
        if config.mask_gpp_sample:
            vectors = vectors + config.mask_sigma * randn_each(vectors.shape[1:], rngs)
        condition = self.condition.expand(len(rngs), -1, -1, -1)
        latents = ddim(self.backbone, noise, condition, self.token(vectors), settings.sample_steps, settings.guidance)
        return (self.backbone.decode(latents).mean(1) > settings.threshold).cpu().numpy()


def sized_like(shape: np.ndarray, template: np.ndarray, area: float) -> np.ndarray:
    """A centred shape at about `area`, and as slender as `template`'s largest part.

    A long crack is learned far too thick, so at the right area alone it would be a short blob.
    """
    zoom = np.sqrt(area / shape.sum())
    stretch = max(1.0, _slenderness(max(components(template), key=np.sum)) / _slenderness(shape))
    height, width = (max(4, round(len(shape) * zoom * factor)) for factor in (1 / stretch, stretch))
    return resize_mask(shape, height, width)


def _slenderness(mask: np.ndarray) -> float:
    """The spread along the mask's long axis, over the root of its area. Stretching at one area multiplies it."""
    points = np.argwhere(mask)
    variance = np.linalg.eigvalsh(np.cov(points.T, bias=True).reshape(2, 2))[-1] + 1 / 12
    return float(np.sqrt(variance / len(points)))


def _fill_canvas(region: np.ndarray, size: int) -> np.ndarray:
    """The shape with its long axis level, filling four fifths of the canvas's width and at least a third of its height.

    In proportion, a crack would be thinner than a pixel and fall into pieces.
    A winding one still is, so a shape that the blur would erase is thickened.
    """
    x, y, w, h = bounds(region)
    shape = region[y : y + h, x : x + w].astype(np.float32)
    moments = cv2.moments(shape)
    tilt = np.degrees(np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2)
    fine = max(4 * size, 2 * max(w, h))
    matrix = similarity(middle(shape.shape), middle((fine, fine)), -tilt, 0.6 * fine / max(w, h))
    level = cv2.warpAffine(shape, matrix, (fine, fine)) >= 0.4
    x, y, w, h = bounds(level)
    zoom = 0.8 * size / max(w, h)
    height, width = max(size // 3, round(zoom * h)), max(1, round(zoom * w))
    top, left = (size - height) // 2, (size - width) // 2
    level, canvas = level[y : y + h, x : x + w], np.zeros((size, size), bool)
    inner = canvas[top : top + height, left : left + width]
    inner[:] = resize_mask(level, height, width)
    if (_softened(canvas) > 0.5).sum() > canvas.sum() / 2:
        return canvas
    inner[:] = cv2.resize(level.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA) > 0
    return cv2.dilate(canvas.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0


def _softened(canvas: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), SOFTNESS)


def _without_specks(mask: np.ndarray) -> np.ndarray:
    parts = components(mask)
    largest = max(part.sum() for part in parts)
    return np.any([part for part in parts if part.sum() >= 0.15 * largest], axis=0)
