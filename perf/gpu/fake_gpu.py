"""A GPU made of fake tensors, which have shapes, types and a device, but no values.

It shows how much memory the tensors of a stage take, where tensors on two devices meet, and where the program would
wait for the GPU. It cannot show speed, numbers, or the memory that CUDA's libraries take for themselves.

torch runs a backward pass only on a device that exists. So on `cuda` backward passes are left out, and a stage that
has them is run again on a fake `cpu`.
"""

import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from diffusers import ModelMixin
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import PreTrainedModel

import defectbench
from perf.gpu.random_models import builders

aten = torch.ops.aten
PACKAGE = str(Path(defectbench.__file__).parent)


class FakeGpu(TorchDispatchMode):
    """Sees every operation. Tensors on the device are fake, and those on the host are real."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.fake_mode = device, FakeTensorMode(allow_non_fake_inputs=True)
        self.bytes = self.peak_bytes = 0
        self.waits: set[str] = set()
        """The functions of defectbench that waited for the GPU."""
        self._counted: set[int] = set()

    def __torch_dispatch__(self, operation: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        from_device = bool(args) and isinstance(args[0], FakeTensor)
        to_gpu = kwargs.get("device") is not None and kwargs["device"].type == "cuda"
        if self._waits(operation, args, kwargs, from_device, to_gpu):
            self._note_wait()
        if from_device and operation is aten._local_scalar_dense.default:
            return True if args[0].dtype == torch.bool else 1
        if from_device and operation is aten.nonzero.default:  # the most that it can return
            result = args[0].new_empty(args[0].numel(), args[0].dim(), dtype=torch.long)
        elif to_gpu and not from_device and operation is aten._to_copy.default:
            result = self.like(args[0], kwargs.get("dtype"))
        elif to_gpu:
            with self.fake_mode:
                result = operation(*args, **kwargs)
        else:
            result = operation(*args, **kwargs)
        for tensor in tree_leaves(result):
            self._count(tensor)
        return result

    def like(self, tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """A copy on the device."""
        with self.fake_mode:
            copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=dtype or tensor.dtype, device=self.device)
        self._count(copy)
        return copy

    def to_host(self, tensor: Tensor) -> Tensor:
        """A real tensor of ones, so that the program can go on with it."""
        self._note_wait()
        return torch.ones(tensor.shape, dtype=tensor.dtype)

    def _count(self, tensor: object) -> None:
        if not isinstance(tensor, FakeTensor) or tensor.fake_device.type != self.device.type:
            return
        storage = tensor.untyped_storage()
        if id(storage) not in self._counted:
            self._counted.add(id(storage))
            self.bytes += storage.nbytes()
            self.peak_bytes = max(self.peak_bytes, self.bytes)
            weakref.finalize(storage, self._free, id(storage), storage.nbytes())

    def _free(self, key: int, size: int) -> None:
        self._counted.remove(key)
        self.bytes -= size

    def _waits(self, operation: Any, args: tuple, kwargs: dict, from_device: bool, to_gpu: bool) -> bool:
        if operation is aten._to_copy.default:
            if from_device and args[0].is_cuda:
                return kwargs.get("device") is not None and not to_gpu
            return to_gpu and not kwargs.get("non_blocking")
        if not from_device or not args[0].is_cuda:
            return False
        if operation is aten.index.Tensor:
            return any(index is not None and (index.dtype == torch.bool or not index.is_cuda) for index in args[1])
        return operation in (aten._local_scalar_dense.default, aten.nonzero.default)

    def _note_wait(self) -> None:
        frame: Any = sys._getframe()
        while frame and not frame.f_code.co_filename.startswith(PACKAGE):
            frame = frame.f_back
        if frame:
            self.waits.add(frame.f_code.co_qualname.partition(".<locals>")[0])


@contextmanager
def fake_gpu(device_type: str, precision: str) -> Iterator[FakeGpu]:
    """Inside the block, defectbench computes on fake tensors, and loads `random_models` at full size."""
    gpu = FakeGpu(torch.device("cuda:0" if device_type == "cuda" else "cpu"))
    bf16 = precision == "bf16"
    autocast = partial(torch.autocast, device_type, torch.bfloat16, enabled=bf16)
    accelerator = SimpleNamespace(device=gpu.device, mixed_precision="bf16" if bf16 else "no", autocast=autocast)
    accelerator.backward = Tensor.backward if device_type == "cpu" else lambda loss: None
    stand_ins: dict[str, Any] = {
        "defectbench.runtime.compute._accelerator": lambda choice: accelerator,
        "defectbench.networks.streamline._is_plain": lambda upsampler: False,  # a shortcut that CUDA does not take
        "defectbench.diffusion.adapters.trained_state": lambda network: {},  # there are no values to save
        "defectbench.runtime.training.trained_state": lambda network: {},
        "defectbench.methods.magic.method.release_cuda_memory": gc.collect,
        "torch.nn.Module._apply": lambda module, convert, recurse=True: _apply(gpu, module, convert),
        "torch._subclasses.fake_tensor.FakeTensor.cpu": lambda tensor: gpu.to_host(tensor),
    }
    if device_type == "cpu":
        stand_ins["torch.Tensor.to"] = partialmethod(_upload_to_fake_cpu, gpu, Tensor.to)
    else:
        stand_ins |= {
            "torch.cuda._lazy_init": lambda: None,
            "torch.cuda.get_device_name": lambda: "fake",
            "torch.cuda.is_bf16_supported": lambda *_, **__: True,
            "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
            "torch.Tensor.pin_memory": lambda tensor: tensor,
            "torch.autograd.grad": lambda output, inputs: (torch.empty_like(inputs),),
            "torch.nn.functional.scaled_dot_product_attention": _attention,
            "torch.utils.checkpoint.checkpoint": partial(torch.utils.checkpoint.checkpoint, preserve_rng_state=False),
        }
        torch._C._ensureCUDADeviceGuardSet()
        torch._C._set_only_lift_cpu_tensors(True)  # makes `torch.tensor(..., device=...)` show as a copy
    with ExitStack() as stack:
        for name, stand_in in stand_ins.items():
            stack.enter_context(patch(name, stand_in))
        for model_class in (ModelMixin, PreTrainedModel):
            stack.enter_context(patch.object(model_class, "from_pretrained", _from_pretrained))
        yield stack.enter_context(gpu)


def _from_pretrained(folder: Path, subfolder: str = "", **_: Any) -> nn.Module:
    path = (folder / subfolder).as_posix()
    build = next(build for name, build in builders(full=True).items() if path.endswith(f"/{name}"))
    with torch.device("meta"), torch.utils._python_dispatch._disable_current_modes():
        return build()


def _apply(gpu: FakeGpu, module: nn.Module, convert: Callable[[Tensor], Tensor]) -> nn.Module:
    """`Module.to` changes parameters in place, which a real tensor that turns fake does not allow."""

    def moved(tensor: Tensor) -> Tensor:
        return convert(tensor if isinstance(tensor, FakeTensor) else gpu.like(tensor))

    for part in module.modules():
        for name, parameter in part._parameters.items():
            if parameter is not None:
                with torch.no_grad():
                    new = moved(parameter)
                if new is not parameter:
                    part._parameters[name] = nn.Parameter(new, parameter.requires_grad)
        for name, buffer in part._buffers.items():
            if buffer is not None:
                part._buffers[name] = moved(buffer)
    return module


def _upload_to_fake_cpu(tensor: Tensor, gpu: FakeGpu, real_to: Any, *args: Any, **kwargs: Any) -> Tensor:
    """A move from the CPU to the CPU does nothing. An upload is known by being `non_blocking`."""
    is_upload = kwargs.get("non_blocking") and not isinstance(tensor, FakeTensor)
    return gpu.like(tensor) if is_upload else real_to(tensor, *args, **kwargs)


def _attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, scale: Any = None, **_: Any) -> Tensor:
    """The memory-efficient kernel, which every card has. torch would ask the card before it chose one."""
    if torch.is_autocast_enabled("cuda"):
        query, key, value = query.bfloat16(), key.bfloat16(), value.bfloat16()
    return aten._scaled_dot_product_efficient_attention(query, key, value, None, query.requires_grad, scale=scale)[0]
