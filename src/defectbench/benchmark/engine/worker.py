"""Workers run stages for the scheduler, and turn every failure into a message."""

import errno
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from defectbench.benchmark.engine.store import Stage, run_stage
from defectbench.runtime.child_process import Process, ProcessEndedError
from defectbench.runtime.devices import release_cuda_memory
from defectbench.runtime.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Outcome:
    ran: bool = False
    """False if the stage failed, or another command had done it."""
    error: str = ""


class Worker(Protocol):
    def run(self, stage: Stage) -> Outcome: ...

    def close(self) -> None: ...


def attempt(stage: Stage) -> Outcome:
    """Run the stage in this process. An exit ends the process: that is how submitit leaves a job that it requeued."""
    try:
        return Outcome(ran=run_stage(stage))
    except UserError as error:
        return Outcome(error=str(error))
    except Exception as error:
        if _is_disk_full(error) or _is_disk_full(error.__context__):
            return Outcome(error=f"The disk is full. Free some space for {stage.folder.parents[2]} and run this again.")
        log = stage.folder.with_suffix(".log")
        with suppress(OSError):
            log.write_text(traceback.format_exc(), encoding="utf-8")
        return Outcome(error=f"{type(error).__name__}: {error} (traceback in {log})")
    finally:
        release_cuda_memory()  # the next stage may need it in another process, as YOLO and plug-ins do


def _is_disk_full(error: BaseException | None) -> bool:
    return getattr(error, "errno", None) == errno.ENOSPC or "No space left" in str(error)


class LocalWorker:
    """Keeps one process between stages, since importing the libraries takes longer than a small stage.

    A plug-in's stage gets a process that no other stage ever uses. Without an `environment`, the other stages run in
    the calling process.
    """

    def __init__(self, environment: Mapping[str, str] | None) -> None:
        self.in_process = environment is None
        self._shared, self._isolated = Process(environment), Process(environment)

    def run(self, stage: Stage) -> Outcome:
        if self.in_process and not stage.reads:
            return attempt(stage)
        process = self._isolated if stage.reads else self._shared
        try:
            return process.call(partial(attempt, replace(stage, needs=())))
        except ProcessEndedError as error:
            return Outcome(error=str(error))
        finally:
            self._isolated.close()

    def close(self) -> None:
        self._shared.close()
        self._isolated.close()
