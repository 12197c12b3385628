"""The cache of finished stages. A stage's folder is named after everything that decides its content."""

import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

import psutil
from filelock import FileLock

from defectbench.benchmark.engine.reads import watch_reads
from defectbench.benchmark.engine.sources import source_digest
from defectbench.runtime.devices import DeviceChoice, take_cuda_peak, using
from defectbench.runtime.environment import describe_environment
from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json, write_json
from defectbench.runtime.hashing import digest, file_digest
from defectbench.runtime.progress import current_job, say

RECEIPT = "stage.json"


class Work(Protocol):
    """What a stage does, with all that it needs. It is pickled to reach a worker."""

    def run(self, folder: Path) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """Written last, so it shows that a stage has finished."""

    title: str
    finished: str
    seconds: float
    peak_bytes: int
    environment: dict[str, str]
    files: dict[str, str]
    """The digest of each file that the stage left."""
    peak_gpu_bytes: int = 0


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """One job. Two stages with the same key are the same stage."""

    kind: str
    key: str
    title: str
    folder: Path
    work: Work = field(repr=False)
    needs: tuple["Stage", ...] = field(repr=False, default=())
    code: dict[str, str] = field(repr=False, default_factory=dict)
    """The modules and files in its key, with their digests."""
    device: DeviceChoice = DeviceChoice()
    reads: Path | None = None
    """For code from outside, the log of the files that it reads. Such a stage needs a process of its own."""
    urgency: int = 0
    """Of the stages that can start, the most urgent goes first."""
    intermediate: bool = False
    """Its large files may go once the stages that need it have finished."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def receipt(self) -> Receipt | None:
        """None if the stage has never finished, or the receipt is damaged."""
        try:
            content = read_json(self.folder / RECEIPT)
            return Receipt(**content) if content.pop("checksum") == digest(content) else None
        except (OSError, ValueError, KeyError, AttributeError, TypeError):
            return None

    def holds(self, name: str, expected: str) -> bool:
        """Whether the file is there with that digest."""
        return (self.folder / name).is_file() and file_digest(self.folder / name) == expected

    def is_cached(self) -> bool:
        """Whether it has finished, and every file that it left is whole."""
        receipt = self.receipt()
        return receipt is not None and all(self.holds(name, expected) for name, expected in receipt.files.items())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """The system frees it when its holder dies, so there are no stale locks."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            yield


def run_stage(stage: Stage) -> bool:
    """Do the work unless it is done, perhaps by another process while this one waited. True if this one did it."""
    with stage.lock(), using(stage.device):
        if stage.is_cached():
            return False
        if (stage.folder / RECEIPT).exists():
            say(f"    {stage.title}: its cached files are damaged or gone, so it runs again")
            shutil.rmtree(stage.folder)
        # A worker imports a module when it first needs it, which may be long after the key was made.
        if any(source_digest(root) != expected for root, expected in stage.code.items()):
            raise UserError("Its source code was edited during the run. Run the command again.")
        stage.folder.mkdir(exist_ok=True)
        current_job.set(stage.title)
        if stage.reads:
            watch_reads(stage.reads, store=stage.folder.parents[1])
        take_cuda_peak()  # that of an earlier stage
        start = time.monotonic()
        with _peak_memory() as peak:
            stage.work.run(stage.folder)
        _finish(stage, time.monotonic() - start, peak[0])
        return True


def _finish(stage: Stage, seconds: float, peak_bytes: int) -> None:
    """Write the receipt, and only then remove what the stage kept to resume from."""
    scratch = [*stage.folder.glob("resume"), *stage.folder.glob("*/resume")]
    for path in list(stage.folder.rglob(".tmp-*")):
        path.unlink()
    files = [path for path in sorted(stage.folder.rglob("*")) if path.is_file()]
    kept = [path for path in files if not any(path.is_relative_to(folder) for folder in scratch)]
    receipt = Receipt(
        title=stage.title,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=seconds,
        peak_bytes=peak_bytes,
        peak_gpu_bytes=take_cuda_peak(),
        environment=describe_environment(),
        files={path.relative_to(stage.folder).as_posix(): file_digest(path) for path in kept},
    )
    content = asdict(receipt)
    write_json(stage.folder / RECEIPT, content | {"checksum": digest(content)})
    for folder in scratch:
        shutil.rmtree(folder)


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
