"""Notes the files that a plug-in opens, so that a change to one runs it again though nothing declares that file."""

import json
import os
import re
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from defectbench.benchmark.engine.sources import PACKAGE, content_digest

_SYSTEM = ("<frozen", "/proc/", "/sys/", "/dev/", "/etc/", "/usr/lib/", "/usr/share/", sysconfig.get_path("stdlib"))


def watch_reads(log: Path, store: Path) -> None:
    """From now on, add each file that outside code reads to `log`. Call it in a process that runs one stage."""
    start, seen = time.time(), set[Path]()
    log.parent.mkdir(parents=True, exist_ok=True)

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int) or arguments[2] & os.O_ACCMODE == os.O_WRONLY:
            return
        name = os.fsdecode(arguments[0])
        if _is_library(name) or not _is_for_outside_code(sys._getframe(1)):
            return
        path = Path(re.sub(r"__pycache__/(\w+)\..*pyc$", r"\1.py", name)).absolute()
        if path in seen or path.is_relative_to(store) or path.is_relative_to(PACKAGE):
            return
        seen.add(path)
        with suppress(OSError):  # the plug-in's own `open` will report it
            if not path.exists() or (path.is_file() and path.stat().st_mtime < start):  # else the job has written it
                line = json.dumps([str(path), content_digest(path)])
                with log.open("a") as file:
                    file.write(f"{line}\n")

    sys.addaudithook(note)


def changed_files(log: Path) -> dict[str, str]:
    """The digests of the logged files that are no longer as they were first seen. They belong in the plug-in's keys."""
    first: dict[str, str] = {}
    for line in log.read_text().splitlines() if log.is_file() else ():
        with suppress(ValueError):  # cut short by a crash
            first.setdefault(*json.loads(line))
    return {name: now for name, then in first.items() if (now := content_digest(Path(name))) != then}


def _is_library(name: str) -> bool:
    return name.startswith(_SYSTEM) or "-packages/" in name


def _is_for_outside_code(frame: FrameType | None) -> bool:
    """Whether the nearest caller that is no library is outside this package. Our own reads are in the keys already."""
    while frame is not None:
        name = frame.f_code.co_filename
        if name.startswith(str(PACKAGE)) or not _is_library(name):
            return not name.startswith(str(PACKAGE))
        frame = frame.f_back
    return False
