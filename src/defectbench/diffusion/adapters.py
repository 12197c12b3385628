"""LoRA through peft, and the file that holds whatever was trained."""

from functools import partial
from pathlib import Path
from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Conv2d as LoraConv2d
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file, save
from torch import Tensor, nn

from defectbench.runtime.files import atomic
from defectbench.runtime.training import load_trained_state, trained_state

ATTENTION = ("to_q", "to_k", "to_v", "to_out.0")
TEXT_ATTENTION = ("q_proj", "k_proj", "v_proj", "out_proj")
CONVOLUTIONS = ("conv1", "conv2", "conv_shortcut", "conv", "conv_out")
MAX_FOLDED_WEIGHTS = 128 * 64


def add_lora(network: nn.Module, rank: int, targets: tuple[str, ...], alpha: int | None = None) -> None:
    """Freeze `network` and give those of the `targets` that it has trainable adapters. Seed torch first."""
    config = LoraConfig(r=rank, lora_alpha=alpha or rank, target_modules=list(targets), init_lora_weights="gaussian")
    inject_adapter_in_model(config, network)
    for layer in network.modules():
        if isinstance(layer, LoraLayer):
            layer.cast_input_dtype_enabled = False  # under autocast, peft would copy each input to fp32 in vain
        if isinstance(layer, LoraConv2d) and layer.in_features * layer.out_features <= MAX_FOLDED_WEIGHTS:
            layer.forward = partial(_folded, layer)


def merge_lora(network: nn.Module) -> None:
    """Add the adapters to the weights and remove them, so that sampling pays nothing for them."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            network.set_submodule(name, layer.base_layer)


def _folded(layer: Any, inputs: Tensor) -> Tensor:
    """peft's convolution with the update added to the kernel: in a narrow layer, one pass is cheaper than three."""
    base, down, up = layer.base_layer, layer.lora_A["default"].weight, layer.lora_B["default"].weight
    update = (up.flatten(1) @ down.flatten(1)).view_as(base.weight)
    return base._conv_forward(inputs, base.weight.add(update, alpha=layer.scaling["default"]), base.bias)


def save_trained(network: nn.Module, path: Path) -> None:
    """Save only what training can change."""
    with atomic(path) as temporary:
        temporary.write_bytes(save({key: value.clone() for key, value in trained_state(network).items()}))


def load_trained(network: nn.Module, path: Path) -> None:
    """Into a network built as it was for training, so ranks and scales come from the config, not the file."""
    load_trained_state(network, load_file(path))
    network.requires_grad_(False)
