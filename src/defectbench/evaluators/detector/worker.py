"""What runs in YOLO's own process. Only these functions import ultralytics, and the modules that use it."""

import io
import os
import traceback
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from defectbench.evaluators.arms import Arm
from defectbench.evaluators.contract import Score, Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.runtime.devices import release_cuda_memory
from defectbench.runtime.progress import current_job

INTEGRATIONS = ("sync", "mlflow", "clearml", "comet", "dvc", "raytune", "wandb", "tensorboard", "neptune", "hub")


def run_arm(task: Task, config: DetectorConfig, arm: Arm, folder: Path, job: str) -> list[Score] | str:
    """The arm's scores, or what went wrong. An exception of ultralytics' would import it into the caller."""
    current_job.set(job)
    try:
        _import_ultralytics()
        if config.frozen:
            from defectbench.evaluators.detector.frozen import train_and_test
        else:
            from defectbench.evaluators.detector.whole_model import train_and_test
        from defectbench.evaluators.detector.scoring import score

        return score(train_and_test(task, config, arm, folder), task.types, folder)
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
