"""Has a separate process train and test YOLO on each arm.

Importing ultralytics patches PIL and torch, reseeds the global generators and reads the user's settings, so this
process never does. The other one is kept for later arms, as its imports and the test images' features take long.
"""

import os
from functools import partial
from pathlib import Path

from defectbench.evaluators.arms import Arm, each_arm
from defectbench.evaluators.contract import Score, Task
from defectbench.evaluators.detector.config import DetectorConfig
from defectbench.evaluators.detector.worker import run_arm
from defectbench.runtime.child_process import Process
from defectbench.runtime.devices import current_choice
from defectbench.runtime.progress import current_job

_processes: dict[tuple, Process] = {}


def evaluate(task: Task, config: DetectorConfig, folder: Path) -> list[Score]:
    """Train and test on each of the task's arms."""

    def run(arm: Arm, arm_folder: Path) -> list[Score]:
        process = _process(config)
        try:
            reply = process.call(partial(run_arm, task, config, arm, arm_folder.resolve(), current_job.get()))
            if isinstance(reply, str):
                raise RuntimeError(f"YOLO failed: {reply}")
        except BaseException:
            process.close()  # it may still be training, or be left in any state
            raise
        return reply

    return each_arm(task, folder, run)


def _process(config: DetectorConfig) -> Process:
    """A new one for another model or device: ultralytics' trainer leaves settings of its own in torch."""
    key = config.model, current_choice(), Path.cwd()
    if key not in _processes:
        while _processes:
            _processes.popitem()[1].close()
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("ULTRALYTICS_", "MLFLOW_"))}
        _processes[key] = Process(environment | {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0"})
    return _processes[key]
