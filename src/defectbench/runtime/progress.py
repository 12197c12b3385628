"""Progress as whole lines, so that workers can share a terminal or a log file."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

SECONDS_BETWEEN_LINES = 15
current_job: ContextVar[str] = ContextVar("current_job", default="")


def say(message: str) -> None:
    """Write one line to standard error."""
    sys.stderr.write(message + "\n")
    sys.stderr.flush()


def duration(seconds: float) -> str:
    """In the unit that reads best."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track[T](items: Sequence[T], label: str) -> Iterator[T]:
    """Yield the items, and now and then say how long the rest will take."""
    start = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - shown >= SECONDS_BETWEEN_LINES and done < len(items):
            shown = now
            left = duration((now - start) / done * (len(items) - done))
            say(f"    {current_job.get()}: {label} {done}/{len(items)}, {left} left")
