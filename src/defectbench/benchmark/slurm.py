"""Runs each stage as a Slurm job. The scheduler submits one when those that it needs have finished."""

import importlib.util
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from defectbench.benchmark.scheduler import Worker
from defectbench.benchmark.settings import SlurmConfig
from defectbench.benchmark.store import Stage
from defectbench.benchmark.worker import Outcome, attempt
from defectbench.runtime.errors import UserError
from defectbench.runtime.processes import worker_environment

DEFAULT_JOBS = 16
MOST_TIMEOUTS = 20


@dataclass(frozen=True)
class _Task:
    stage: Stage

    def __call__(self) -> Outcome:
        return attempt(self.stage)

    def checkpoint(self) -> Any:
        """submitit calls this on pre-emption or time-out. The stage resumes from its own folder."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


class SlurmWorker:
    def __init__(self, config: SlurmConfig, logs: Path) -> None:
        self.config, self.logs = config, logs
        self.job: Any = None

    def run(self, stage: Stage) -> Outcome:
        import submitit

        config, executor = self.config, submitit.SlurmExecutor(self.logs, max_num_timeout=MOST_TIMEOUTS)
        wishes = {"partition": config.partition, "account": config.account, "gpus_per_node": config.gpus}
        wishes |= {"mem": f"{config.memory_gb}G" if config.memory_gb else ""}
        executor.update_parameters(
            job_name=f"defectbench-{stage.kind}",
            time=config.minutes,
            cpus_per_task=config.cpus,
            setup=[f"export {name}={value}" for name, value in worker_environment(config.cpus).items()],
            additional_parameters={"requeue": True},
            **{name: value for name, value in wishes.items() if value},
        )
        self.job = executor.submit(_Task(replace(stage, needs=())))
        outcome, self.job = self.job.result(), None
        return outcome

    def close(self) -> None:
        if self.job is not None:
            self.job.cancel(check=False)


def slurm_workers(count: int | None, config: SlurmConfig, out: Path) -> list[Worker]:
    if importlib.util.find_spec("submitit") is None:
        raise UserError("--executor slurm needs submitit. Install defectbench with its extra: defectbench[slurm].")
    if shutil.which("sbatch") is None:
        raise UserError("--executor slurm needs sbatch. Run this on a node that can submit jobs.")
    return [SlurmWorker(config, out / "store/slurm") for _ in range(count or DEFAULT_JOBS)]
