"""The cache of finished stages. A stage's folder is named after everything that decides its content."""

import importlib
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from defectbench.runtime.files import read_json, write_json
from defectbench.runtime.hashing import digest, file_digest
from defectbench.runtime.progress import current_job, say

RECEIPT = "stage.json"


@dataclass(frozen=True)
class Stage:
    kind: str
    """The module in `stages/` whose `run(folder, **arguments)` does the work."""
    key: str
    title: str = field(compare=False)
    folder: Path = field(compare=False)
    arguments: dict[str, Any] = field(compare=False, repr=False)
    needs: tuple["Stage", ...] = field(compare=False, repr=False, default=())

    def receipt(self) -> dict[str, Any] | None:
        """The seconds, peak memory and files of the stage, if it finished and none of them has changed since."""
        try:
            receipt = read_json(self.folder / RECEIPT)
            body = {key: value for key, value in receipt.items() if key != "checksum"}
            sound = receipt["checksum"] == digest(body)
            return (
                receipt if sound and all(file_digest(self.folder / n) == d for n, d in body["files"].items()) else None
            )
        except (OSError, ValueError, KeyError, AttributeError):
            return None

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees it when its holder dies, so there are no stale locks."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            yield


def run_stage(stage: Stage) -> bool:
    """Do the work unless it is done, perhaps by another process while this one waited. True if this one did it."""
    with stage.lock():
        if stage.receipt():
            return False
        if (stage.folder / RECEIPT).exists():
            say(f"    {stage.title}: its cached files are damaged, so it runs again")
            shutil.rmtree(stage.folder)
        stage.folder.mkdir(exist_ok=True)
        current_job.set(stage.title)
        work = importlib.import_module(f"defectbench.benchmark.stages.{stage.kind}").run
        start = time.monotonic()
        with _peak_memory() as peak:
            work(stage.folder, **stage.arguments)
        seconds = time.monotonic() - start
        scratch = [*stage.folder.glob("resume"), *stage.folder.glob("*/resume")]
        for path in list(stage.folder.rglob(".tmp-*")):
            path.unlink()
        kept = [p for p in sorted(stage.folder.rglob("*")) if p.is_file() and not any(map(p.is_relative_to, scratch))]
        files = {path.relative_to(stage.folder).as_posix(): file_digest(path) for path in kept}
        body = {"title": stage.title, "seconds": seconds, "peak_bytes": peak[0], "files": files}
        write_json(stage.folder / RECEIPT, body | {"checksum": digest(body)})
        for folder in scratch:
            shutil.rmtree(folder)
        return True


@contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """Resident bytes of this process and its children, sampled twice a second."""
    peak, stop, process = [0], threading.Event(), psutil.Process()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                peak[0] = max(peak[0], sum(p.memory_info().rss for p in [process, *process.children()]))
            if stop.wait(0.5):
                return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield peak
    finally:
        stop.set()
        thread.join()
