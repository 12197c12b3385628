"""Runs stages in dependency order on some workers. A failure stops only what depends on it."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from defectbench.benchmark.engine.store import RECEIPT, Stage
from defectbench.benchmark.engine.worker import LocalWorker, Outcome, Worker
from defectbench.runtime.cores import cores, worker_environment
from defectbench.runtime.progress import duration, say

MAX_CPU_WORKERS = 4
LARGE_FILE_BYTES = 2**30
SECONDS_BETWEEN_SIGNS_OF_LIFE = 30.0

Watcher = Callable[[set[Stage], dict[Stage, str]], None]
"""Called after each stage with the stages that are still to finish, and the errors so far."""


def local_workers(count: int | None, cards: Sequence[str]) -> list[Worker]:
    """By default one for each CUDA card, or for each core: small networks gain little from a second thread."""
    if count == 0:
        return [LocalWorker(None)]
    count = count or len(cards) or min(cores(), MAX_CPU_WORKERS)
    threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or max(1, cores() // count))
    environment = os.environ | worker_environment(threads)
    visible = cards or [""]  # with no card to see, a plug-in stays on the CPU too
    return [LocalWorker(environment | {"CUDA_VISIBLE_DEVICES": visible[i % len(visible)]}) for i in range(count)]


def in_order(goals: Iterable[Stage], skip: Callable[[Stage], bool] = lambda _: False) -> list[Stage]:
    """The goals and what they need, each after its needs. What only a skipped stage needs is left out."""
    ordered: dict[Stage, bool] = {}

    def visit(stage: Stage) -> None:
        if stage not in ordered:
            skipped = skip(stage)
            for need in () if skipped else stage.needs:
                visit(need)
            ordered[stage] = skipped

    for goal in goals:
        visit(goal)
    return [stage for stage, skipped in ordered.items() if not skipped]


def pending(goals: Iterable[Stage]) -> list[Stage]:
    """The stages that must run to reach the goals."""
    return in_order(goals, skip=Stage.is_cached)


def execute(
    stages: Sequence[Stage], workers: list[Worker], keep_large_files: bool = False, watcher: Watcher | None = None
) -> dict[Stage, str]:
    """Returns the error of each stage that failed or could not start."""
    waiting = sorted(stages, key=lambda stage: -stage.urgency)
    unfinished, idle = set(stages), list(workers)
    errors: dict[Stage, str] = {}
    started: dict[Stage, float] = {}
    results: queue.Queue[tuple[Stage, Worker, Outcome]] = queue.Queue()

    def work(stage: Stage, worker: Worker) -> None:
        try:
            outcome = worker.run(stage)
        except Exception as error:
            outcome = Outcome(error=f"{type(error).__name__}: {error}")
        results.put((stage, worker, outcome))

    def start(stage: Stage, worker: Worker) -> None:
        started[stage] = time.monotonic()
        if isinstance(worker, LocalWorker) and worker.in_process:  # on this thread, so that Ctrl-C reaches it
            work(stage, worker)
        else:
            threading.Thread(target=work, args=(stage, worker), daemon=True).start()

    def finish(stage: Stage, worker: Worker, outcome: Outcome) -> None:
        seconds = time.monotonic() - started.pop(stage)
        idle.append(worker)
        unfinished.remove(stage)
        if outcome.error:
            errors[stage] = outcome.error
        state = "FAILED" if outcome.error else duration(seconds) if outcome.ran else "done by another run"
        say(f"[{len(stages) - len(unfinished)}/{len(stages)}] {stage.title}: {state}")
        if not keep_large_files and not outcome.error:
            _drop_large_files(stage, unfinished | errors.keys())
        if watcher:
            watcher(unfinished, errors)

    try:
        with _signs_of_life(started):
            while unfinished:
                ready = next((stage for stage in waiting if unfinished.isdisjoint(stage.needs)), None)
                if ready is not None and (failed := [need for need in ready.needs if need in errors]):
                    waiting.remove(ready)
                    unfinished.remove(ready)
                    errors[ready] = f"Not run, since {failed[0].title} did not finish."
                elif ready is not None and idle:
                    waiting.remove(ready)
                    start(ready, idle.pop())
                else:
                    finish(*results.get())
    finally:
        for worker in workers:
            worker.close()
    return errors


@contextmanager
def _signs_of_life(started: dict[Stage, float]) -> Iterator[None]:
    """Name the long stages now and then: a plug-in may print nothing for hours."""
    stop = threading.Event()

    def report() -> None:
        while not stop.wait(SECONDS_BETWEEN_SIGNS_OF_LIFE / 6):
            now = time.monotonic()
            for stage, since in started.copy().items():
                if now - reported.get(stage, since) >= SECONDS_BETWEEN_SIGNS_OF_LIFE:
                    reported[stage] = now
                    say(f"    {stage.title}: still running after {duration(now - since)}")

    reported: dict[Stage, float] = {}
    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def _drop_large_files(finished: Stage, others: set[Stage]) -> None:
    for need in finished.needs:
        if need.intermediate and not any(need in other.needs for other in others):
            with need.lock():
                for path in need.folder.glob("*"):
                    if path.is_file() and path.name != RECEIPT and path.stat().st_size > LARGE_FILE_BYTES:
                        path.unlink()
