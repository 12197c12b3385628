"""What this machine can run, and why not."""

import platform
import shutil
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HUB_CACHE

from defectbench.benchmark.config.hardware import default_preset
from defectbench.benchmark.config.presets import PRESETS
from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, resolve
from defectbench.benchmark.planning.weights import needed_weights
from defectbench.networks.hub import Weights
from defectbench.runtime.cores import cores
from defectbench.runtime.devices import GIB, check_cuda, driver_version
from defectbench.runtime.environment import library_versions, processor
from defectbench.runtime.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Checkup:
    """Rows of text, for the command line to print."""

    machine: list[tuple[str, str]]
    presets: list[tuple[str, str]]
    """Each preset, with what it would run on or why it would stop."""
    weights: list[tuple[str, str, str, str]]
    """Each model's setting and source, the presets that need it, and whether it is on disk."""


def examine(request: Request) -> Checkup:
    """Nothing is downloaded or written. Of the request, only the settings and the output folder count."""
    setups = [resolve(replace(request, preset=preset), with_controls=False) for preset in PRESETS]
    presets = [(setup.preset, setup.hardware.problem or f"runs on {setup.hardware.describe()}") for setup in setups]
    return Checkup(machine=_machine(setups[0]), presets=presets, weights=_weights(setups))


def _machine(setup: Setup) -> list[tuple[str, str]]:
    cuda, preset = check_cuda(), default_preset(setup.settings.run)
    gpus = [
        (f"GPU {gpu.id}", f"{gpu.name}, {gpu.memory_gib:.1f} GiB, {'with' if gpu.has_bf16 else 'without'} bf16")
        for gpu in cuda.gpus
    ]
    return [
        ("software", f"Python {platform.python_version()}, torch {library_versions()['torch']}"),
        ("processor", processor()),
        ("cores", str(cores())),
        ("memory", f"{psutil.virtual_memory().total / GIB:.1f} GiB"),
        ("NVIDIA driver", driver_version() or "none found"),
        *gpus,
        *([("CUDA problem", cuda.problem)] if cuda.problem else []),
        ("device", replace(setup, preset=preset).hardware.describe()),
        ("free disk for results", _free_disk(setup.out)),
        ("free disk for weights", _free_disk(Path(HF_HUB_CACHE))),
        ("default preset", f"{preset} (for the demo dataset, quick)"),
    ]


def _free_disk(folder: Path) -> str:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return f"{shutil.disk_usage(existing).free / 1e9:.1f} GB at {folder}"


def _weights(setups: list[Setup]) -> list[tuple[str, str, str, str]]:
    needed_by: dict[Weights, list[str]] = defaultdict(list)
    for setup in setups:
        for weights in needed_weights([*setup.methods, *setup.evaluators, *setup.sample_evaluators]):
            needed_by[weights].append(setup.preset)
    return [
        (weights.setting, weights.source or "the default", ", ".join(presets), _state(weights))
        for weights, presets in needed_by.items()
    ]


def _state(weights: Weights) -> str:
    if not weights.on_disk():
        return "not downloaded"
    try:
        weights.fetch()  # which finds what a folder of the user's lacks
    except UserError as error:
        return str(error)
    return "cached"
