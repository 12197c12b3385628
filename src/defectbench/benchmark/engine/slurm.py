"""Runs each stage as a Slurm job. The scheduler submits one when those that it needs have finished."""

import importlib.util
import shutil
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from defectbench.benchmark.engine.slurm_config import SlurmConfig
from defectbench.benchmark.engine.store import Stage
from defectbench.benchmark.engine.worker import Outcome, Worker, attempt
from defectbench.runtime.cores import worker_environment
from defectbench.runtime.errors import UserError

DEFAULT_JOBS = 16
MAX_TIMEOUTS = 20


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

        config, executor = self.config, submitit.SlurmExecutor(self.logs, max_num_timeout=MAX_TIMEOUTS)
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
        # submitit would ask sacct, which not every cluster has, and then wait for ever on a job that was killed.
        result, pause, missing = self.job.paths.result_pickle, 1.0, 0
        while not result.exists() and missing < 3:  # a shared file system may show the result late
            time.sleep(pause := min(30.0, 1.1 * pause))
            missing = 0 if _is_queued(self.job.job_id) else missing + 1
        job, self.job = self.job, None
        if not result.exists():
            return Outcome(error=f"Slurm ended job {job.job_id} before it finished. See {job.paths.stderr}.")
        return job.result()

    def close(self) -> None:
        if self.job is not None:
            self.job.cancel(check=False)


def _is_queued(job_id: str) -> bool:
    """True also while the controller does not answer."""
    asked = subprocess.run(["squeue", "--noheader", "--jobs", job_id], capture_output=True, text=True)
    return "Invalid job id" not in asked.stderr if asked.returncode else bool(asked.stdout.strip())


def slurm_workers(count: int | None, config: SlurmConfig, out: Path) -> list[Worker]:
    """Each submits one job at a time."""
    if importlib.util.find_spec("submitit") is None:
        raise UserError("--executor slurm needs submitit. Install defectbench with its extra: defectbench[slurm].")
    if shutil.which("sbatch") is None:
        raise UserError("--executor slurm needs sbatch. Run this on a node that can submit jobs.")
    return [SlurmWorker(config, out / "store/slurm") for _ in range(count or DEFAULT_JOBS)]
