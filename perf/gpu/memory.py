"""Runs each stage of `fast` and `paper` at full size on a fake GPU, and prints the peak memory of its tensors.

Exits with 1 if a peak is over its limit, or if a generator waits for the GPU where it need not.
"""

import argparse
import gc
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch.utils._pytree import tree_leaves

from defectbench.benchmark.config.presets import PRESETS
from defectbench.benchmark.config.settings import make_settings
from defectbench.benchmark.planning.stages.fit import Fit
from defectbench.methods.aliaug.method import ADAPTER
from defectbench.methods.magic.method import MASKS, TEXTURE
from defectbench.runtime.compute import accelerator, autocast, to_device, upload
from defectbench.runtime.devices import GIB
from perf.gpu.evaluators import evaluate, evaluator, typical_task
from perf.gpu.fake_gpu import fake_gpu
from perf.gpu.random_models import BACKBONE_OF, save_checkpoints, save_configs
from perf.gpu.stages import LIMIT_GIB, generate_batch, recipe, rendered_support, short_loops

NEEDED_WAITS = {
    "_read_losses": "every 25th step checks and records the losses",
    "to_images": "a finished batch, or TF-IDG's collage for its edges, goes to the host",
    "MaskGenerator._draw": "finished masks go to the host",
    "Matcher._similarities": "CAMA picks its match on the host",
    "distance_prior": "TF-IDG's distance map is made on the host, once a batch",
    "_indices": "the number of cells in TF-IDG's masks sets the size of the Sinkhorn problem",
}

# Fewer repeats of the same work. None of these lowers a peak.
CHANGES = {
    "magic.views": 1,
    "magic.sample_steps": 1,
    "magic.masks.sample_steps": 1,
    "defectfill.views": 1,
    "defectfill.sample_steps": 1,
    "defectfill.candidates": 2,
    "tfidg.steps": 2,
    "tfidg.guided_share": 0.5,  # one guided step and one texture step
}


STAGES = {
    "magic": ("fit", "generate"),
    "aliaug": ("fit", "generate"),
    "tfidg": ("generate",),
    "defectfill": ("fit", "generate"),
    "quality": ("evaluate",),
    "classifier": ("evaluate",),
    "segmenter": ("evaluate",),
    "detector": ("network",),
}


@dataclass(frozen=True)
class Simulation:
    name: str
    stage: str
    preset: str
    precision: str
    device: str

    @property
    def has_backward(self) -> bool:
        return self.name != "quality" and (self.stage != "generate" or self.name == "tfidg")

    @property
    def is_quick(self) -> bool:
        """What trains or generates on `fast`, once on each fake device. fp32 is nearest to the limit."""
        precision = "bf16" if self.has_backward and self.device == "cuda" else "fp32"
        return (
            self.name in (*BACKBONE_OF, "classifier", "segmenter")
            and self.preset == "fast"
            and self.precision == precision
        )


def all_simulations() -> list[Simulation]:
    found = [
        Simulation(name, *rest)
        for name, stages in STAGES.items()
        for rest in product(stages, LIMIT_GIB, ("bf16", "fp32"), ("cuda", "cpu"))
    ]
    return [simulation for simulation in found if simulation.device == "cuda" or simulation.has_backward]


def simulate(simulation: Simulation, models: Mapping[str, Path], folder: Path) -> tuple[float, set[str]]:
    """The peak in GiB, and the functions that waited."""
    # The optimiser's state arises in the first step. An adapter has little of it.
    steps = 2 if simulation.device == "cpu" and (simulation.preset == "paper" or simulation.stage != "fit") else 1
    work = _work(simulation, models, folder)
    gc.collect()
    with fake_gpu(simulation.device, simulation.precision) as gpu, short_loops(steps):
        work()
    return gpu.peak_bytes / GIB, gpu.waits


def _work(simulation: Simulation, models: Mapping[str, Path], folder: Path) -> Callable[[], object]:
    if simulation.name in BACKBONE_OF:
        method = recipe(simulation.name, simulation.preset, CHANGES, rendered_support(256, references=1), models)
        for name in (ADAPTER, MASKS, TEXTURE):
            save_file({}, folder / name)
        return (
            partial(Fit(recipe=method).run, folder)
            if simulation.stage == "fit"
            else partial(generate_batch, method, folder)
        )
    spec = evaluator(simulation.name, simulation.preset, {})
    if simulation.stage == "network":
        os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=str(folder))
        with redirect_stdout(io.StringIO()):
            from ultralytics.nn.tasks import DetectionModel

        return partial(_yolo_step, DetectionModel(spec.settings["model"], verbose=False), spec.settings)
    # For image quality one full batch is enough: it keeps no sample on the GPU.
    samples = 32 if simulation.name == "quality" else make_settings(PRESETS[simulation.preset]).run.count
    return partial(evaluate, spec, typical_task(1, samples, 256, folder.parent / "images"), models, folder)


def _yolo_step(network: Any, settings: dict[str, Any]) -> None:
    """YOLO trains in a process of its own, with a loss that depends on values. So this is its network alone."""
    images = upload(torch.zeros(settings["batch"], 3, settings["size"], settings["size"]))
    with autocast():
        outputs = tree_leaves(to_device(network).train()(images))
    accelerator().backward(sum(output.float().sum() for output in outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="`fast` without YOLO, once on each fake device")
    parser.add_argument("--only", nargs="+", default=[], metavar="WORD", help="only rows with all these words")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = [s for s in all_simulations() if set(options.only) <= set(vars(s).values())]
    chosen = [simulation for simulation in chosen if simulation.is_quick or not options.quick]
    if not chosen:
        sys.exit("No row has all these words.")
    faults = []
    print("| name | stage | preset | precision | fake device | GiB |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        models = save_configs(root) | save_checkpoints(root)
        for simulation in chosen:
            peak, waits = simulate(simulation, models, Path(tempfile.mkdtemp(dir=root)))
            words = list(vars(simulation).values())
            print(f"| {' | '.join(words)} | {peak:.1f} |", flush=True)
            if peak > LIMIT_GIB[simulation.preset]:
                faults.append(f"{' '.join(words)}: {peak:.1f} GiB is over {LIMIT_GIB[simulation.preset]}")
            if simulation.name in BACKBONE_OF:
                faults += [f"{' '.join(words)}: {name} waits for the GPU" for name in waits - NEEDED_WAITS.keys()]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
