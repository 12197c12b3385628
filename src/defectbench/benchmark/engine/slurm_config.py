"""Slurm's settings, apart from its code: every job's cache key follows the imports of the settings."""

from dataclasses import dataclass

from defectbench.runtime.settings import Count, Whole


@dataclass(frozen=True, kw_only=True)
class SlurmConfig:
    """What each job asks of Slurm. An empty value leaves it to the cluster."""

    partition: str = ""
    """Slurm's `--partition`."""
    account: str = ""
    """Slurm's `--account`."""
    cpus: Count = 4
    """For each job."""
    gpus: Whole = 1
    """For each job."""
    memory_gb: Whole = 32
    """For each job."""
    minutes: Count = 240
    """A job's time limit, after which it is requeued and resumes."""
