"""Which GPUs work, and which device and precision a stage uses. Nothing here imports torch."""

import ctypes
import gc
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Literal

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "bf16"]

GIB = 2**30
CHECK_SECONDS = 180
NO_DRIVER = "this machine has no NVIDIA driver"
NO_CUDA_ON_MACOS = "macOS has no CUDA, and defectbench does not use Apple's GPUs"
_CHOICE_VARIABLE = "DEFECTBENCH_DEVICE_CHOICE"


@dataclass(frozen=True, kw_only=True)
class DeviceChoice:
    """`auto` leaves it to the process that computes: CUDA if it works, and bf16 if the card has it."""

    device: Device = "auto"
    precision: Precision = "auto"


@dataclass(frozen=True, kw_only=True)
class Gpu:
    """A card on which a small kernel gave the right answer."""

    id: str
    """As `CUDA_VISIBLE_DEVICES` names it."""
    name: str
    memory_gib: float
    has_bf16: bool


@dataclass(frozen=True, kw_only=True)
class CudaReport:
    """The cards that work, and why the others do not."""

    gpus: tuple[Gpu, ...] = ()
    problem: str = ""


@cache
def check_cuda() -> CudaReport:
    """Run a small kernel on every card.

    Counting cards is not enough: they are counted even if the driver is too old for torch, or torch has no kernels
    for them. The kernels run in another process, so that this one holds no GPU memory.
    """
    if not _has_driver():
        return CudaReport(problem=NO_CUDA_ON_MACOS if sys.platform == "darwin" else NO_DRIVER)
    command = [sys.executable, "-P", "-m", "defectbench.runtime.kernel_check"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        return CudaReport(problem=f"a small test kernel did not finish in {CHECK_SECONDS} s")
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        return CudaReport(problem=f"a small test kernel crashed with exit status {done.returncode} ({last_line})")
    found = json.loads(done.stdout.splitlines()[-1])
    return CudaReport(gpus=tuple(Gpu(**gpu) for gpu in found["gpus"]), problem=found["problem"])


def driver_version() -> str:
    """As `nvidia-smi` gives it, or empty if that cannot tell."""
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=CHECK_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip().partition("\n")[0]


def _has_driver() -> bool:
    if shutil.which("nvidia-smi"):
        return True
    try:  # a container may have the driver's library without its tools
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def current_choice() -> DeviceChoice:
    """What the innermost `using` set, in this process or in one that started it."""
    return DeviceChoice(**json.loads(os.environ.get(_CHOICE_VARIABLE, "{}")))


@contextmanager
def using(choice: DeviceChoice) -> Iterator[None]:
    """Compute with `choice` inside the block, and in the processes that the block starts."""
    before = os.environ.get(_CHOICE_VARIABLE, "{}")
    os.environ[_CHOICE_VARIABLE] = json.dumps(vars(choice))
    try:
        yield
    finally:
        os.environ[_CHOICE_VARIABLE] = before


def take_cuda_peak() -> int:
    """The most bytes that this process's tensors have held on the GPU since the last call."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    peak = torch.cuda.max_memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    return peak


def release_cuda_memory() -> None:
    """Hand this process's unused GPU memory back to the driver. Otherwise torch keeps it from other processes."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        gc.collect()  # networks with hooks are reference cycles
        torch.cuda.empty_cache()
