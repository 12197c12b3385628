"""Makes diffusers' networks compute the same function in less time."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import Transformer2DModel
from diffusers.models.attention_processor import Attention, AttnProcessor
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn

from defectbench.runtime.compute import device, uses_bf16


def streamline(network: Any) -> Any:
    """Change `network` in place for the current device and precision, and return it."""
    on_cpu = device().type == "cpu"
    for module in network.modules():
        if isinstance(module, nn.GroupNorm | nn.LayerNorm) and module.weight is not None and uses_bf16():
            module.forward = partial(_normalise, module)  # type: ignore[method-assign]
        elif isinstance(module, Attention) and on_cpu and uses_bf16():
            module.set_processor(AttnProcessor())  # on a CPU, the fused kernel is slower in bf16 than two products
        elif isinstance(module, Transformer2DModel) and on_cpu:
            module.register_forward_hook(_back_to_channels_last)
        elif isinstance(module, Upsample2D) and _is_plain(module) and on_cpu:
            module.forward = partial(_upsample, module)  # type: ignore[method-assign]
    return network


def _normalise(norm: nn.GroupNorm | nn.LayerNorm, hidden: Tensor) -> Tensor:
    """In the input's precision, as a model loaded in bf16 does it; the kernels still sum in fp32.

    CUDA's autocast would copy each map to fp32 and back, and keep the copies for the backward pass.
    """
    weight, bias = norm.weight.to(hidden.dtype), norm.bias.to(hidden.dtype)
    with torch.autocast(hidden.device.type, enabled=False):
        if isinstance(norm, nn.GroupNorm):
            return F.group_norm(hidden, norm.num_groups, weight, bias, norm.eps)
        return F.layer_norm(hidden, norm.normalized_shape, weight, bias, norm.eps)


def _is_plain(upsampler: Any) -> bool:
    return upsampler.use_conv and upsampler.interpolate and upsampler.norm is None


def _back_to_channels_last(_module: nn.Module, _inputs: Any, output: tuple[Tensor]) -> tuple[Tensor]:
    """A transformer block returns channels first, which every convolution after it would have to undo."""
    return (output[0].contiguous(memory_format=torch.channels_last),)


def _upsample(module: Any, hidden: Tensor, output_size: Any = None) -> Tensor:
    """Doubling the pixels and a 3×3 convolution are one transposed 4×4 convolution, at 4/9 of the work."""
    pays = hidden.shape[3] >= 8  # on a smaller map, making the kernel costs as much
    if not pays or output_size is not None or type(module.conv) is not nn.Conv2d:  # it may have an adapter
        return Upsample2D.forward(module, hidden, output_size)
    kernel = F.avg_pool2d(F.pad(module.conv.weight, (1, 1, 1, 1)), 2, 1, divisor_override=1)
    kernel = kernel.flip(2, 3).transpose(0, 1).contiguous(memory_format=torch.channels_last)
    return F.conv_transpose2d(hidden, kernel, module.conv.bias, stride=2, padding=1)
