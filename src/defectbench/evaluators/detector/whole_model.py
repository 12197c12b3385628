"""Trains one of ultralytics' own models with its trainer, on an export of the arm. It runs in YOLO's process."""

import random
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
import ultralytics.data.utils
from PIL import Image
from ultralytics.data.build import build_yolo_dataset
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.models.yolo.segment import SegmentationTrainer

from defectbench.datasets.geometry import resize_image
from defectbench.datasets.imaging.outlines import yolo_row
from defectbench.datasets.picture import Picture
from defectbench.evaluators.arms import Arm
from defectbench.evaluators.contract import Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.matching import labels_of
from defectbench.evaluators.detector.scoring import Matches
from defectbench.evaluators.feeding import ahead
from defectbench.runtime.compute import device, uses_bf16
from defectbench.runtime.files import write_json
from defectbench.runtime.hashing import derive_seed
from defectbench.runtime.progress import track

EPOCHS = 10
"""ultralytics sets its rate by epoch. Ours are tenths of the steps, whatever the size of the arm."""
WORKERS = 4
SHARED_MEMORY = "/dev/shm"
NO_AUGMENTATION = dict.fromkeys(
    ("hsv_h", "hsv_s", "hsv_v", "degrees", "translate", "scale", "fliplr", "flipud", "mosaic"), 0.0
)

# It would fetch a font for its plots at every dataset check, offline or not.
ultralytics.data.utils.check_font = lambda *_: None  # type: ignore[assignment]


def train_and_test(task: Task, config: DetectorConfig, arm: Arm, folder: Path) -> list[Matches]:
    """The matches on each test image, with the weights after the last step."""
    work = folder / "resume"
    shutil.rmtree(work, ignore_errors=True)
    splits = {"train": arm.pictures, "test": task.test}
    written = {name: (len(part), _export(part, task.types, config, work, name)) for name, part in splits.items()}
    names = [f"type{index}" for index in range(len(task.types))]
    write_json(work / "data.yaml", {"path": str(work), "train": "images/train", "val": "images/train", "names": names})
    model = str(task.weights["model"].resolve()) if "model" in task.weights else config.model
    terminal, steps, losses = sys.stderr, track(range(config.steps), "detector"), []

    def after_step(_: Any) -> None:
        with redirect_stderr(terminal):
            next(steps)

    with chdir(work), (work / "log.txt").open("w") as log, redirect_stdout(log), redirect_stderr(log):
        trainer = _make_trainer(model, config, arm, written["train"])
        trainer.add_callback("on_train_batch_end", after_step)
        trainer.add_callback("on_train_epoch_end", lambda t: losses.append((t.taken, float(sum(t.tloss.values())))))
        trainer.train()
        if trainer.taken != config.steps:
            raise RuntimeError(f"YOLO took {trainer.taken} optimiser steps of {config.steps}")
        matches = _test(trainer, written["test"])
    write_json(folder / "losses/detector.json", {"loss": losses})
    shutil.rmtree(work)
    return matches


def _export(pictures: Sequence[Picture], types: list[str], config: DetectorConfig, root: Path, split: str) -> int:
    """Write numbered images, no larger than YOLO will use, with their labels. Returns the number of labels."""
    for kind in ("images", "labels"):
        (root / kind / split).mkdir(parents=True)
    polygons = config.segments or (config.rotation and split == "train")

    def write(index: int) -> int:
        picture = pictures[index]
        zoom = min(1.0, config.size / max(picture.size))
        image = resize_image(picture.image(), *(max(10, round(side * zoom)) for side in picture.size))
        Image.fromarray(image).save(root / "images" / split / f"{index:06}.png", compress_level=1)
        labels = labels_of(picture, config.min_area)
        rows = [yolo_row(part, picture.size, types.index(label), polygons) for label, part in labels]
        (root / "labels" / split / f"{index:06}.txt").write_text("".join(row + "\n" for row in rows))
        return len(rows)

    return sum(ahead(write, range(len(pictures))))


class _Draws(torch.utils.data.Dataset):
    """The arm's images in the order of training. Each draw is augmented by a seed of its own, the same in all arms."""

    def __init__(self, dataset: Any, order: np.ndarray, seed: int) -> None:
        self._dataset, self._order, self._seed = dataset, order, seed

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, draw: int) -> Any:
        seed = derive_seed(self._seed, "draw", draw) % 2**32
        random.seed(seed)
        np.random.seed(seed)
        return self._dataset[int(self._order[draw])]

    def __getattr__(self, name: str) -> Any:
        """The trainer reads the labels and ends the mosaic through the dataset."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)


class _Epochs(torch.utils.data.Sampler):
    """Each pass gives the draws of the trainer's epoch, however far an earlier pass had read ahead."""

    def __init__(self, draws: int, trainer: Any) -> None:
        self._length, self._trainer = draws // trainer.epochs, trainer

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[int]:
        start = self._trainer.epoch * self._length
        return iter(range(start, start + self._length))


class _Loader(torch.utils.data.DataLoader):
    def reset(self) -> None:
        """The trainer calls this when the mosaic ends. Each epoch starts new workers, so they see that anyway."""


def loader_workers(config: DetectorConfig) -> int:
    """Workers pass their batches through shared memory, of which Docker gives 64 MB."""
    if device().type != "cuda":
        return 0
    # In the test, ultralytics doubles the workers and the batch. Each worker keeps two batches ready.
    needed = 10 * WORKERS * config.batch * 3 * config.size**2
    return WORKERS if shutil.disk_usage(SHARED_MEMORY).free >= needed else 0


def _make_trainer(model: str, config: DetectorConfig, arm: Arm, written: tuple[int, int]) -> Any:
    epochs = next(n for n in range(EPOCHS, 0, -1) if config.steps % n == 0)
    order = arm.batches(config.steps, config.batch - config.normals, config.normals).ravel()
    base: Any = SegmentationTrainer if config.segments else DetectionTrainer

    class Trainer(base):
        taken = 0

        def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = True) -> Any:
            return super().get_model(cfg, weights, verbose=False).to(memory_format=torch.channels_last)

        def build_dataset(self, img_path: str, mode: str = "train", batch: int | None = None) -> Any:
            # Test images are framed as training ones are. ultralytics would add a grey border to them.
            return build_yolo_dataset(self.args, img_path, batch, self.data, mode=mode, rect=False)

        def get_dataloader(self, dataset_path: str, batch_size: int = 16, rank: int = 0, mode: str = "train") -> Any:
            if mode != "train":
                return super().get_dataloader(dataset_path, batch_size, rank, mode)
            if batch_size != config.batch:
                raise MemoryError("the batch does not fit in memory; lower detector.batch")
            dataset = self.build_dataset(dataset_path, mode, batch_size)
            _check_loaded(dataset, written)
            return _Loader(
                _Draws(dataset, order, arm.seed),
                batch_size,
                sampler=_Epochs(len(order), self),
                collate_fn=dataset.collate_fn,
                num_workers=loader_workers(config),
                pin_memory=device().type == "cuda",
            )

        def optimizer_step(self) -> None:
            if not torch.isfinite(self.loss):
                raise FloatingPointError("the detector's loss is not finite")
            super().optimizer_step()
            self.taken += 1

        # Nothing is validated or picked: the weights after the last step are the ones tested.
        def validate(self) -> tuple[dict[str, float], None]:
            return {}, None

        def save_model(self) -> bool:
            return False

        def final_eval(self) -> None:
            pass

    cuda = device().type == "cuda"
    options = {
        "model": model,
        "data": str(Path("data.yaml").resolve()),
        "project": str(Path.cwd()),
        "device": 0 if cuda else "cpu",
        "workers": loader_workers(config),
        "amp": "bf16" if cuda and uses_bf16() else False,
        "imgsz": config.size,
        "epochs": epochs,
        "batch": config.batch,
        "nbs": config.batch,
        "optimizer": config.optimizer,
        "lr0": config.lr,
        "warmup_epochs": 0.05 * epochs,
        "warmup_bias_lr": 0.0,
        "mosaic": float(config.mosaic),
        "degrees": 180.0 * config.rotation,
        "close_mosaic": min(1, epochs - 1),
        "seed": arm.seed % 2**31,
        "val": False,
        "plots": False,
    }
    return Trainer(overrides=options | ({} if arm.augmented else NO_AUGMENTATION))


def _check_loaded(dataset: Any, written: tuple[int, int]) -> None:
    loaded = len(dataset.labels), sum(len(label["cls"]) for label in dataset.labels)
    if loaded != written:
        raise ValueError(f"YOLO loaded {loaded} images and labels of the {written} written")


def _test(trainer: Any, written: tuple[int, int]) -> list[Matches]:
    validator = trainer.validator
    matches: dict[int, Matches] = {}
    validator.dataloader = trainer.get_dataloader(str(Path("images/test").resolve()), 8, -1, "val")
    _check_loaded(validator.dataloader.dataset, written)
    record = validator.metrics.update_stats

    def keep(stat: dict[str, Any]) -> None:
        keys = [key for key in ("tp", "tp_m", "conf", "pred_cls", "target_cls") if key in stat]
        matches[int(Path(stat["im_name"]).stem)] = {key: stat[key] for key in keys}
        record(stat)

    validator.metrics.update_stats = keep
    validator(trainer)
    return [matches[index] for index in range(len(matches))]
