"""What runs in YOLO's own process. Only these functions import ultralytics, and the modules that use it."""

import io
import os
import traceback
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from defectbench.evaluators.arms import Arm
from defectbench.evaluators.contract import PER_IMAGE, Score, Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.runtime.devices import release_cuda_memory
from defectbench.runtime.progress import current_job

INTEGRATIONS = ("sync", "mlflow", "clearml", "comet", "dvc", "raytune", "wandb", "tensorboard", "neptune", "hub")

Matches = dict[str, np.ndarray]
"""One test image's predictions and labels, under ultralytics' names.

`conf` and `pred_cls` are (predictions,) and `target_cls` is (labels,). `tp`, and for masks `tp_m`, are
(predictions, 10): whether a prediction matches a label at each IoU threshold from 0.5 to 0.95.
"""


def run_arm(task: Task, config: DetectorConfig, arm: Arm, folder: Path, job: str) -> list[Score] | str:
    """The arm's scores, or what went wrong. An exception of ultralytics' would import it into the caller."""
    current_job.set(job)
    try:
        _import_ultralytics()
        if config.frozen:
            from defectbench.evaluators.detector.frozen import train_and_test
        else:
            from defectbench.evaluators.detector.trainer import train_and_test
        return _score(train_and_test(task, config, arm, folder), task.types, folder)
    except Exception as error:
        (folder / "error.txt").write_text(traceback.format_exc(), encoding="utf-8")
        return f"{type(error).__name__}: {error} ({folder / 'error.txt'})"
    finally:
        release_cuda_memory()


@cache
def _import_ultralytics() -> None:
    """With settings that are not the user's, and that report to no service."""
    import torch

    # A loader's workers start anew in each epoch. Unless they are forked, each imports ultralytics again.
    torch.multiprocessing.set_start_method("fork", force=True)
    threads = torch.get_num_threads()
    with TemporaryDirectory() as settings_folder, redirect_stdout(io.StringIO()):
        os.environ["YOLO_CONFIG_DIR"] = settings_folder
        from ultralytics import settings
        from ultralytics.utils import LOGGER, torch_utils

        settings.update({name: False for name in INTEGRATIONS if name in settings})
    LOGGER.handlers.clear()
    torch_utils.NUM_THREADS = threads


def _score(matches: list[Matches], types: list[str], folder: Path) -> list[Score]:
    """ultralytics' metrics, overall and by type. The matches are saved for `rescore`."""
    from ultralytics.utils.metrics import ap_per_class

    columns = {key: np.concatenate([image[key] for image in matches]) for key in matches[0]}
    for key in ("pred", "target"):
        columns[f"{key}_image"] = np.repeat(range(len(matches)), [len(image[f"{key}_cls"]) for image in matches])
    np.savez_compressed(folder / PER_IMAGE, **columns)  # type: ignore[arg-type]

    scores = []
    for shape, key in (("box", "tp"), ("mask", "tp_m")):
        if key not in columns:
            continue
        result = ap_per_class(columns[key], columns["conf"], columns["pred_cls"], columns["target_cls"])
        _, _, precision, recall, _, ap, classes, *_ = result
        by_class = {"precision": precision, "recall": recall, "map50": ap[:, 0], "map50_95": ap.mean(1)}
        for measure, values in by_class.items():
            metric = f"{shape}_{measure}"
            scores.append(Score(metric, 100 * float(values.mean())))
            for k, value in zip(classes, values, strict=True):
                scores.append(Score(metric, 100 * float(value), defect_type=types[k]))
    return scores
