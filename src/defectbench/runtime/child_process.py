"""A Python process that runs the calls it is sent, one at a time."""

import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from defectbench.runtime.cores import exit_with
from defectbench.runtime.errors import UserError


class ProcessEndedError(UserError):
    """The process ended in the middle of a call."""


class Process:
    """Started by its first call, and again by the first call after it has ended."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self.environment = environment
        self._child: subprocess.Popen[bytes] | None = None

    def call[T](self, function: Callable[[], T]) -> T:
        """The function's result. A `UserError` that it raises is raised here."""
        message = pickle.dumps(function)
        if self._child is None:
            command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"]
            self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=self.environment)
        child = self._child
        assert child.stdin is not None and child.stdout is not None
        try:
            child.stdin.write(message)
            child.stdin.flush()
            reply = pickle.load(child.stdout)
        except (EOFError, OSError, ValueError):
            with suppress(subprocess.TimeoutExpired):
                child.wait(10)  # or else the status would be that of our own kill
            self.close()
            raise ProcessEndedError(_cause(child.returncode)) from None
        if isinstance(reply, UserError):
            raise reply
        return reply

    def close(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.kill()
            child.wait()


def call_in_new_process[T](function: Callable[[], T]) -> T:
    """Whatever the function does to memory or global state ends with that process."""
    with closing(Process()) as process:
        return process.call(function)


def _cause(status: int) -> str:
    if status >= 0:
        return f"Its code exited with status {status} before it had finished."
    if -status == signal.SIGKILL:
        return "Its process was killed, which the system does when memory runs out."
    return f"Its process was stopped by a signal: {signal.strsignal(-status)}."


def serve(parent: int) -> None:
    """The child's side."""
    exit_with(parent)
    gc.set_threshold(20_000)  # at the default, collecting takes a fifth of the time that importing the libraries does
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C does
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a plug-in prints or reads must not mix with the calls and replies.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    sys.stdout = sys.stderr
    with suppress(EOFError, BrokenPipeError):
        while True:
            function = pickle.load(calls)
            try:
                reply = function()
            except UserError as error:
                reply = UserError(str(error))
            pickle.dump(reply, replies)
            replies.flush()
    os._exit(0)
