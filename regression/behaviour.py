"""Fixed-seed numbers that show how the protocol, each method and each evaluator behave.

Fits and trainings are very short, so that rounding differences between processors have no time to grow.
"""

import json
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from PIL import Image

from defectbench.api import Request, generate
from defectbench.benchmark.config.labels import as_text
from defectbench.benchmark.config.settings import flatten
from defectbench.benchmark.config.setup import resolve
from defectbench.benchmark.planning.identity import judge_id, method_version, protocol_id
from defectbench.benchmark.planning.weights import Found
from defectbench.benchmark.workflows.bench import plan
from defectbench.benchmark.workflows.session import make_planner
from defectbench.datasets.demo import write_rendered
from defectbench.datasets.demo.render import render
from defectbench.datasets.picture import GOOD, Picture, Support, from_arrays
from defectbench.evaluators.contract import Origin, Task
from defectbench.methods.registry import METHODS
from defectbench.runtime.devices import DeviceChoice, using
from defectbench.runtime.hashing import derive_seed
from perf.gpu.random_models import BACKBONE_OF, builders, save_configs
from perf.gpu.stages import window_of

TYPES = ("crack", "particle")
SHORT = {
    "run.device": "cpu",
    "run.precision": "fp32",
    "mini.unet_steps": 10,
    "mini.crops": 48,
    "magic.steps": 8,
    "magic.views": 24,
    "magic.masks.steps": 8,
    "magic.sample_steps": 4,
    "magic.candidates": 1,
    "aliaug.steps": 6,
    "defectfill.steps": 6,
    "defectfill.views": 24,
    "defectfill.sample_steps": 3,
    "defectfill.candidates": 1,
    # Strong guidance, so that a fault in it is not lost in the rounding.
    "magic.guidance": 4,
    "tfidg.step_size": 1.0,
    "quality.size": 56,
    "quality.lpips_size": 32,
    "quality.max_per_type": 4,
    "classifier.size": 64,
    "classifier.steps_per_type": 2,
    "classifier.views": 8,
    "segmenter.views": 8,
    "segmenter.size": 64,
    "segmenter.steps": 3,
    "segmenter.batch": 4,
    "detector.views": 8,
    "detector.size": 64,
    "detector.steps": 4,
    "detector.batch": 2,
}
BRIEF = {
    "run.device": "cpu",
    "run.precision": "fp32",
    "magic.steps": 3,
    "magic.batch": 2,
    "magic.lr": 2e-3,
    "magic.views": 4,
    "magic.sample_steps": 2,
    "magic.match_size": 28,
    "magic.candidates": 1,
    "magic.masks.steps": 2,
    "magic.masks.batch": 2,
    "magic.masks.size": 64,
    "magic.masks.sample_steps": 1,
    "magic.masks.threshold": 0,
    "tfidg.steps": 3,
    "defectfill.steps": 3,
    "defectfill.batch": 2,
    "defectfill.lr": 2e-3,
    "defectfill.views": 4,
    "defectfill.sample_steps": 2,
    "defectfill.candidates": 1,
    "aliaug.steps": 2,
    "aliaug.lpips_stages": 2,
}
"""In place of SHORT, for `fast` and `paper` on small random models."""

Behaviour = tuple[str, dict[str, float] | dict[str, str]]
"""The name that results get, and the numbers that must hold as long as that name does."""


def vials(work: Path) -> Path:
    """The rendered category that everything here runs on."""
    if not (work / "vials").exists():
        write_rendered(work / "vials", normals=24, test_normals=8, defects=12, types=TYPES)
    return work / "vials"


def short_request(work: Path, **options: object) -> Request:
    defaults = {"dataset": vials(work), "preset": "quick", "settings": SHORT, "out": work / "short", "workers": 0}
    return Request(**defaults | options)


def of_protocol(work: Path, protocol: str) -> Behaviour:
    """The split, the shots, the arms, the evaluators' seed, and where placement puts masks."""
    numbers = {}
    planned = plan(short_request(work, methods="sham", protocol=protocol, shots=2, seeds=2), download=False)
    for job, _ in planned.jobs:
        task = job.evaluations[0][1].work.task
        parts = {"normals": task.normals, "references": task.references, "test": task.test}
        for part, pictures in parts.items():
            numbers[f"seed {job.case.seed} {part}"] = sum(int(Path(p.name).stem) ** 2 for p in pictures)
        numbers |= {f"{job.method.name} {arm}": 1 for arm in task.trainings}
        numbers[f"seed {job.case.seed} of evaluators"] = task.seed % 97
    request = short_request(work, methods="sham", protocol=protocol)
    numbers |= {key: value for key, value in _of_samples(work, request).items() if "mask" in key}
    return protocol_id(planned.setup), numbers


def of_method(work: Path, method: str) -> Behaviour:
    """Statistics of its samples, which depend on the protocol's draws too."""
    request = short_request(work, methods=method)
    setup = resolve(request, with_controls=False)
    name = method_version(setup.methods[0], make_planner(setup, ()).found)
    return f"{protocol_id(setup)} {name}", _of_samples(work, request)


def of_method_on_small_models(work: Path, method: str, preset: str) -> Behaviour:
    """The same for a preset whose weights CI cannot have. It covers LoRA, whole frames, ControlNet and CLIP."""
    folders = small_models(work)
    settings = BRIEF | window_of(64) | {f"{method}.backbone": folders[BACKBONE_OF[method]]}
    settings |= {f"networks.{name}": folders[name] for name in ("controlnet", "clip", "dinov2")}
    request = short_request(work, methods=method, preset=preset, settings=settings)
    # Named as the preset itself is, so that a change to a value that BRIEF hides is seen too.
    setup = resolve(short_request(work, methods=method, preset=preset, settings={"run.device": "cpu"}), False)
    spec = setup.methods[0]
    sources = {weights: Found(path=Path(), content=weights.source) for weights in spec.weights.values()}
    return f"{protocol_id(setup)} {method_version(spec, sources)}", _of_samples(work, request, count=2)


def of_defaults(_work: Path) -> Behaviour:
    """A name leaves out the settings that are at their default. So a default may change only with its version."""
    setup = resolve(Request(methods=tuple(METHODS), preset="cpu"), with_controls=False)
    backbones = [method.trained_backbone for method in setup.methods if method.trained_backbone]
    by_name = {f"{each.name} {each.version}": each.defaults for each in (*setup.methods, *backbones, *setup.evaluators)}
    return "defaults", {key: as_text(value) for key, value in flatten(by_name)}


def small_models(work: Path) -> dict[str, Path]:
    """With weights that follow from their names alone, and not from how a library initialises them."""
    root = work / "models"
    with FileLock(work / "models.lock"):
        for folder, build in builders(full=False).items():
            if not (root / folder).exists():
                network = build()
                for name, weight in network.named_parameters():
                    drawn = np.random.default_rng(derive_seed(folder, name)).normal(size=tuple(weight.shape))
                    if weight.ndim > 1:
                        weight.data = torch.tensor(drawn / weight[0].numel() ** 0.5).float()
                    else:
                        weight.data = torch.tensor(0.05 * drawn + (not name.endswith("bias"))).float()
                network.save_pretrained(root / folder)
        return save_configs(root)


def of_yolo(work: Path) -> Behaviour:
    """ultralytics' trainer as `fast` runs it, from random weights: its losses."""
    return _of_evaluator(work, "detector", "fast", SHORT | {"detector.model": "yolo11n.yaml"})


def of_evaluator(work: Path, evaluator: str) -> Behaviour:
    """Its scores and losses on a set that no method made."""
    return _of_evaluator(work, evaluator, "quick", SHORT)


def of_whole_network(work: Path, evaluator: str, preset: str) -> Behaviour:
    """Of an evaluator whose every weight trains: its losses as it trains, and its scores when it has barely moved.

    Adam's first steps move each weight by the whole learning rate, in the direction that rounding gives a gradient
    near 0. The loss hardly feels that. The ranking of an untrained network's pixels does, by 2% between processors.
    """
    name, trained = _of_evaluator(work, evaluator, preset, SHORT)
    _, barely_trained = _of_evaluator(work, evaluator, preset, SHORT | {f"{evaluator}.lr": 1e-8})
    return name, barely_trained | {key: value for key, value in trained.items() if key.endswith(" loss")}


def _of_evaluator(work: Path, evaluator: str, preset: str, settings: dict[str, object]) -> Behaviour:
    request = short_request(work, methods="sham", evaluators=evaluator, preset=preset, settings=settings)
    setup = resolve(request, with_controls=False)
    spec = next(each for each in setup.evaluators + setup.sample_evaluators if each.name == evaluator)
    found = make_planner(setup, [spec]).found
    with tempfile.TemporaryDirectory() as prepared, tempfile.TemporaryDirectory() as folder:
        weights = {name: found[each].path for name, each in spec.weights.items()}
        # Thresholds show only in a large set, which those that train nothing can afford.
        task = _task(60 if spec in setup.sample_evaluators else 4, weights, Path(prepared))
        with using(DeviceChoice(device="cpu", precision="fp32")):
            spec.build().prepare(task, Path(prepared))
            scores = spec.build().evaluate(task, Path(folder))
        numbers = {score.metric: score.value for score in scores if score.value is not None and not score.defect_type}
        for path in sorted(Path(folder).glob("*/losses/*.json")):
            for term, curve in json.loads(path.read_text()).items():
                numbers[f"{path.stem} {term}"] = np.mean([loss for _, loss in curve])
    return judge_id(setup, spec, found), numbers


def _of_samples(work: Path, request: Request, count: int = 4) -> dict[str, float]:
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder)
        generate(request, count, made)
        for entry in json.loads((made / "manifest.json").read_text())["samples"]:
            image = np.asarray(Image.open(made / entry["image"]), float)
            change = image - np.asarray(Image.open(vials(work) / entry["normal"]))
            mask = np.asarray(Image.open(made / entry["mask"])) > 0
            rows, columns = np.nonzero(mask)
            statistics = {
                "mask_area": mask.sum(),
                "mask_x": columns.mean(),
                "mask_y": rows.mean(),
                "change": change[mask].mean(),
                "change_size": np.abs(change[mask]).mean(),
                "change_outside": np.abs(change[~mask]).sum() / mask.sum() / 3,
                "roughness": np.abs(change - np.roll(change, 1, 1))[mask].mean(),
            }
            for name, value in statistics.items():
                found[f"{entry['type']} {name}"].append(value)
    return {key: np.mean(values) for key, values in found.items()}


def _rendered(seed: int, label: str = GOOD) -> Picture:
    image, mask = render(seed, None if label == GOOD else label, (96, 96), defect_scale=1.5)
    return from_arrays(f"{label}-{seed}", label, (image * 255).round().astype(np.uint8), mask)


def _task(per_type: int, weights: dict[str, Path], prepared: Path) -> Task:
    """The samples run evenly from a copy of a reference to faint noise."""
    normals = tuple(_rendered(seed) for seed in range(4))
    references = tuple(_rendered(seed, label) for label in TYPES for seed in range(2))
    rng, samples, origins = np.random.default_rng(0), [], []
    for label in TYPES:
        for index, share in enumerate(np.linspace(1, 0, per_type)):
            normal, reference = normals[index % 2], _rendered(index % 2, label)
            defect = reference.image().astype(float) - normal.image()
            noise = rng.normal(0, 40 * share * (1 - share), (96, 96, 1)) * reference.mask()[..., None]
            image = (normal.image() + share * defect + noise).clip(0, 255).round().astype(np.uint8)
            samples.append(from_arrays(f"{label}/{index}", label, image, reference.mask()))
            origins.append(Origin(normal=normal, reference=reference))
    return Task(
        support=Support("vials", normals, references),
        synthetic=tuple(samples),
        origins=tuple(origins),
        test_normals=tuple(_rendered(seed) for seed in range(10, 13)),
        test_defects=tuple(_rendered(seed, label) for label in TYPES for seed in range(20, 24)),
        trainings=("real+synthetic",),
        weights=weights,
        prepared=prepared,
    )
