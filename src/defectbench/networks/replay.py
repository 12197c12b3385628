"""Runs a U-Net from a recording of its operations, which spares a small one the time spent in diffusers' Python."""

from typing import Any

import torch
from diffusers.models.unets.unet_2d_condition import UNet2DConditionOutput
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx


class Replay:
    """Stands in for a U-Net whose layers no longer change. It shares the weights and gives the same bits."""

    def __init__(self, unet: Any) -> None:
        self.unet = unet
        self._recordings: dict[tuple[torch.Size, ...], GraphModule] = {}

    def __call__(self, latents: Tensor, t: Tensor, text: Tensor) -> UNet2DConditionOutput:
        shapes = latents.shape, t.shape, text.shape
        if shapes not in self._recordings:
            self._recordings[shapes] = self._record(latents, t, text)
        return UNet2DConditionOutput(self._recordings[shapes](latents, t, text))

    def _record(self, *example: Tensor) -> GraphModule:
        recording = make_fx(lambda *inputs: self.unet(*inputs).sample, pre_dispatch=True)(*example)
        for node in filter(_does_nothing, list(recording.graph.nodes)):
            node.replace_all_uses_with(node.args[0])
            recording.graph.erase_node(node)
        recording.recompile()
        return recording


def _does_nothing(node: Node) -> bool:
    """Every block of diffusers' has a dropout of 0, and divides its output by 1."""
    return (node.target, *node.args[1:2]) in ((torch.ops.aten.dropout.default, 0), (torch.ops.aten.div.Tensor, 1))
