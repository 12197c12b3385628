"""DefectFill from end to end. Its masks come from the shared placement."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from defectbench import diffusion
from defectbench.methods.contract import Draw, Method, Synthetic
from defectbench.methods.defectfill.config import DefectFillConfig
from defectbench.methods.defectfill.losses import attention_loss, defect_loss, object_loss, random_boxes
from defectbench.methods.placement.place import Placement, place

ADAPTER = "adapter.safetensors"
WARM_UP_STEPS = 100


class DefectFill(Method):
    Config = DefectFillConfig
    config: DefectFillConfig

    def fit(self, folder: Path) -> None:
        config, trained = self.config, self._build()
        backbone = self.backbone
        diffusion.cast_frozen_weights(backbone.unet, backbone.vae)
        if config.checkpointing:
            backbone.unet.enable_gradient_checkpointing()
        poses = {"upright": config.upright, "erase_rim": config.erase_rim}
        self.views = diffusion.TrainingViews(backbone, self.support, config.window, config.views, self.seed, **poses)
        self.attention = diffusion.AttentionMaps(backbone.unet)
        optimizer = diffusion.make_optimizer(config.optimizer, backbone.unet.parameters())
        of_text = diffusion.make_optimizer("adamw", [*self.token.parameters(), *backbone.text_encoder.parameters()])

        def step(index: int, rng: np.random.Generator) -> dict[str, Tensor]:
            lr = config.lr * min(1, (index + 1) / WARM_UP_STEPS)
            if config.lr_decay:
                lr = diffusion.cosine_lr(config.lr, index, config.steps)
            losses = self.losses(rng)
            diffusion.optimizer_step(optimizer, torch.stack(list(losses.values())).sum(), lr)
            diffusion.apply_gradients(of_text, lr * config.text_lr_share)
            return {name: loss.detach() for name, loss in losses.items()}

        state: dict[str, nn.Module | torch.optim.Optimizer] = {
            "trained": trained,
            "optimizer": optimizer,
            "of_text": of_text,
        }
        diffusion.train("adapters", config.steps, step, state, folder, self.seed)
        diffusion.save_trained(trained, folder / ADAPTER)

    def losses(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """The weighted losses of one batch."""
        config, backbone = self.config, self.backbone
        batch = self.views.batch(config.batch, rng)
        word = self.token.embedding[batch.types]
        error = backbone.denoising_error(batch.latents, batch.condition, self.token(word), rng)
        losses = {"defect": config.defect_weight * defect_loss(error, batch.masks)}
        if config.object_weight or config.attention_weight:
            boxes = diffusion.mask_tensor([random_boxes(config.window.size, rng) for _ in batch.images])
            condition = backbone.condition(diffusion.image_tensor(batch.images), boxes)
            error = backbone.denoising_error(batch.latents, condition, self.token(word, self._prompt()), rng)
            attention = self.attention.of(self.token.place(self._prompt()))
            losses["object"] = config.object_weight * object_loss(error, batch.masks, config.background)
            losses["attention"] = config.attention_weight * attention_loss(attention, batch.masks)
        return losses

    def load(self, folder: Path) -> None:
        trained = self._build()
        diffusion.load_trained(trained, folder / ADAPTER)
        diffusion.merge_lora(trained)
        diffusion.cast_frozen_weights(self.backbone.unet, self.backbone.vae)
        self.lpips = diffusion.Lpips(self.weights["vgg16"])

    def generate(self, draws: Sequence[Draw]) -> list[Synthetic]:
        config, placements = self.config, [place(self.support, draw) for draw in draws]
        masks = [placement.mask for placement in placements]

        def painter(group: list[int], windows: list[diffusion.Window], normals: Tensor, inside: Tensor) -> Tensor:
            holes = inside
            if config.erase_rim:
                rims = [window.mask(diffusion.with_rim(masks[i])) for i, window in zip(group, windows, strict=True)]
                holes = diffusion.mask_tensor(rims)
            types = diffusion.upload([self.support.types.index(draws[i].defect_type) for i in group])
            text = self.token(self.token.embedding[types], self._prompt())
            rngs = [draws[i].rng("noise") for i in group]
            candidates = [
                diffusion.inpaint(self.backbone, normals, holes, text, rngs, config.sample_steps, config.guidance)
                for _ in range(config.candidates)
            ]
            return self._most_visible(torch.stack(candidates), normals, inside)

        images = diffusion.paint(draws, masks, config.window, painter, [p.matrix for p in placements if config.upright])
        return list(map(Placement.sample, placements, images, masks))

    def _most_visible(self, candidates: Tensor, normals: Tensor, masks: Tensor) -> Tensor:
        """Low-fidelity selection: of (K, B, 3, H, W) candidates, those with the highest LPIPS inside their masks."""
        if len(candidates) == 1:
            return candidates[0]
        distances = torch.stack([self.lpips(each.clamp(-1, 1), normals, masks) for each in candidates])
        return candidates.take_along_dim(distances.argmax(0).view(1, -1, 1, 1, 1), 0)[0]

    def _build(self) -> nn.Module:
        """All that trains."""
        config = self.config
        torch.manual_seed(self.seed)
        self.backbone = backbone = diffusion.Backbone.load(self.weights["backbone"])
        self.token = diffusion.Token(backbone, len(self.support.types))
        layers = diffusion.ATTENTION + (diffusion.CONVOLUTIONS if config.adapt_convolutions else ())
        diffusion.add_lora(backbone.unet, config.rank, layers, alpha=2 * config.rank)
        diffusion.add_lora(backbone.text_encoder, config.rank, diffusion.TEXT_ATTENTION, alpha=2 * config.rank)
        return nn.ModuleList([self.token, backbone.unet, backbone.text_encoder])

    def _prompt(self) -> str:
        return self.config.prompt.replace("{category}", self.support.category.replace("_", " ").replace("{", ""))
