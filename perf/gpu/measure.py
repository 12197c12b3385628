"""The time and GPU memory of one shortened stage."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from defectbench.runtime.compute import device
from defectbench.runtime.devices import GIB, release_cuda_memory
from perf.gpu.stages import Loop, short_loops
from perf.race import now


@dataclass(frozen=True, kw_only=True)
class Measurement:
    seconds: float
    loops: list[Loop]
    tensor_gib: float | None = None
    """The peak of this process's tensors."""
    card_gib: float | None = None
    """The peak of all memory in use on the card, with CUDA's own and that of other processes, such as YOLO's."""

    @property
    def seconds_left(self) -> float:
        """For the steps and batches that were not run."""
        return sum(loop.steps_left * loop.seconds_a_step for loop in self.loops)

    @property
    def seconds_outside_loops(self) -> float:
        return self.seconds - sum(loop.steps_run * loop.seconds_a_step for loop in self.loops)


def measure(work: Callable[[], object], steps: int, batches: int = 1) -> Measurement:
    """Run `work` with its loops stopped early."""
    release_cuda_memory()
    with _memory_peaks() as peaks, short_loops(steps, batches) as loops:
        start = now()
        work()
        seconds = now() - start
    return Measurement(seconds=seconds, loops=loops, **peaks)


@contextmanager
def _memory_peaks() -> Iterator[dict[str, float]]:
    peaks: dict[str, float] = {}
    if device().type != "cuda":
        yield peaks
        return
    stop = threading.Event()

    def watch_card() -> None:
        while not stop.wait(0.1):
            free, total = torch.cuda.mem_get_info()
            peaks["card_gib"] = max(peaks.get("card_gib", 0.0), (total - free) / GIB)

    watcher = threading.Thread(target=watch_card)
    torch.cuda.reset_peak_memory_stats()
    watcher.start()
    try:
        yield peaks
    finally:
        stop.set()
        watcher.join()
    peaks["tensor_gib"] = torch.cuda.max_memory_allocated() / GIB
