"""Where in the image the U-Net attends to a prompt's tokens."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from defectbench.runtime.compute import autocast


class AttentionMaps:
    """Records the cross-attention of the U-Net's decoder from now on. Gradients flow through the maps."""

    def __init__(self, unet: Any) -> None:
        self._layers: list[tuple[Any, Tensor, Tensor]] = []
        self._cells, self._in_call = (0, 0), False
        unet.register_forward_pre_hook(self._start)
        unet.register_forward_hook(self._stop)
        for name, layer in unet.up_blocks.named_modules():
            if name.endswith("attn2"):
                layer.register_forward_pre_hook(self._record, with_kwargs=True)

    def of(self, tokens: slice) -> Tensor:
        """(B, 1, h, w): the share of each cell's attention that went to those tokens in the U-Net's last call.

        It is the mean over heads and layers, at the latent's size.
        """
        maps = []
        for layer, hidden, text in self._layers:
            with autocast():
                projected = layer.to_q(hidden), layer.to_k(text)
            query, key = (each.float().unflatten(2, (layer.heads, -1)).transpose(1, 2) for each in projected)
            shares = (layer.scale * query @ key.mT).softmax(3)[..., tokens].sum(3).mean(1, keepdim=True)
            height, width = self._cells
            while height * width > shares.shape[2]:
                height, width = -(-height // 2), -(-width // 2)
            maps.append(F.interpolate(shares.unflatten(2, (height, width)), self._cells, mode="bilinear"))
        return torch.stack(maps).mean(0)

    def _start(self, _unet: Any, inputs: tuple[Tensor, ...]) -> None:
        self._layers, self._cells, self._in_call = [], (inputs[0].shape[2], inputs[0].shape[3]), True

    def _stop(self, *_: Any) -> None:
        self._in_call = False

    def _record(self, layer: Any, inputs: tuple[Tensor, ...], named: dict[str, Any]) -> None:
        if self._in_call:  # gradient checkpointing calls each layer again in the backward pass
            self._layers.append((layer, inputs[0], named["encoder_hidden_states"]))
