"""A new folder of the user's choosing, which appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from defectbench.runtime.errors import UserError
from defectbench.runtime.files import read_json, write_json
from defectbench.runtime.hashing import digest

UNFINISHED, MOVING = ".defectbench-unfinished", "moving.json"


def require_vacant(folder: Path) -> None:
    """Refuse a destination that holds anything but what a killed run left, or a new disk has."""
    ours = {UNFINISHED, "lost+found", *_half_moved(folder / UNFINISHED)}
    if folder.exists() and (not folder.is_dir() or any(path.name not in ours for path in folder.iterdir())):
        raise UserError(f"{folder} already has files in it. Choose a new or empty folder.")


def require_outside(folder: Path, option: str, source: Path) -> None:
    """Refuse a destination inside the data. `option` is what the message calls it."""
    if folder.is_relative_to(source):
        raise UserError(
            f"{option} {folder} lies inside the data, where its images would be read as yours. Choose another."
        )


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder on the same disk, whose content becomes `folder` if the block succeeds."""
    # One that exists may be someone's working folder or a mount, so it is filled, not replaced.
    work = folder / UNFINISHED if folder.exists() else folder.with_name(f"{UNFINISHED}-{digest(folder.name)[:8]}")
    work.mkdir(parents=True, exist_ok=True)
    with _locked(work, folder):
        try:
            _clear(work)
            (content := work / "content").mkdir()
            yield content
            require_vacant(folder)
            if work.parent != folder:
                content.rename(folder)
                return
            write_json(work / MOVING, names := [path.name for path in content.iterdir()])
            for name in names:
                (content / name).rename(folder / name)
            (work / MOVING).unlink()
        finally:
            _clear(work)
            work.rmdir()


@contextmanager
def _locked(work: Path, folder: Path) -> Iterator[None]:
    import fcntl  # not at the top, so that Windows gets as far as its own message

    descriptor = os.open(work, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another command is writing {folder}.") from None
        except OSError:  # a network disk may have no locks
            pass
        yield
    finally:
        os.close(descriptor)


def _half_moved(work: Path) -> list[str]:
    """What a run was moving into its destination when it stopped."""
    return [Path(name).name for name in read_json(work / MOVING)] if (work / MOVING).is_file() else []


def _clear(work: Path) -> None:
    moved = [path for path in work.parent.iterdir() if path.name in names] if (names := _half_moved(work)) else []
    for path in [*moved, *work.iterdir()]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
