"""How worker processes share a machine."""

import os
import threading
import time

import psutil


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def worker_environment(threads: int) -> dict[str, str]:
    """Libraries read these as they load, so they must be set before a process starts."""
    names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"
    # glibc returns large blocks to the kernel at once, and a training step then faults them all in again.
    keep = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**29)}
    huge_pages = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # fewer addresses to translate in each step
    return {**dict.fromkeys(names, str(threads)), **keep, **huge_pages}


def exit_with(pid: int) -> None:
    """End this process when that one ends, however it does. An orphan would hold its stage's lock."""
    parent = psutil.Process(pid)

    def watch() -> None:
        try:
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
