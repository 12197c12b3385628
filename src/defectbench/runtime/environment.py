"""Where a result was made. Records hold this, but it is no part of their names."""

import platform
import re
import sys
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from defectbench import __version__
from defectbench.runtime.errors import UserError

LIBRARIES = (
    "torch",
    "torchvision",
    "diffusers",
    "transformers",
    "peft",
    "segmentation-models-pytorch",
    "numpy",
    "pillow",
    "opencv-python-headless",
    "ultralytics-opencv-headless",
)


def require_supported_system() -> None:
    """Stop at once where a run would fail after hours."""
    if sys.platform == "win32":
        raise UserError(
            "defectbench does not run on Windows itself, since it renames files that are still open. "
            "Use it inside WSL 2, which can reach an NVIDIA GPU too."
        )


@cache
def library_versions() -> dict[str, str]:
    """Of the libraries that can change a result, as far as they are installed."""
    versions = {}
    for name in LIBRARIES:
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue
    return versions


@cache
def _cpuinfo(field: str) -> str:
    """Empty on a system other than Linux."""
    path = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)$", path.read_text(), re.MULTILINE) if path.exists() else None
    return found[1] if found else ""


def processor() -> str:
    """The CPU's model name."""
    return _cpuinfo("model name") or platform.processor() or platform.machine()


def processor_has_bf16() -> bool:
    """Other processors only emulate bf16, more slowly than they run fp32."""
    return "avx512_bf16" in _cpuinfo("flags").split()


def describe_environment() -> dict[str, str]:
    """The device, precision, processor and library versions of this process."""
    device, precision = "cpu", "fp32"
    if "torch" in sys.modules:  # without it, nothing has run anywhere but on the CPU
        from defectbench.runtime.compute import describe_device

        device, precision = describe_device()
    versions = {"defectbench": __version__, "python": platform.python_version(), **library_versions()}
    machine = {"device": device, "precision": precision, "processor": processor()}
    return machine | {f"version.{name}": number for name, number in versions.items()}
