"""Finds a method or an evaluator from outside. Its code never runs in the process that plans and records."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from defectbench.benchmark.config.components import Choice, Source
from defectbench.benchmark.config.names import installed
from defectbench.benchmark.config.notebook import Fingerprint, has_source_file, pickle_whole
from defectbench.benchmark.config.targets import Target
from defectbench.runtime.child_process import ProcessEndedError, call_in_new_process
from defectbench.runtime.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str
    target: Target
    source: Source | None = None
    """None where that is the file of the class."""

    def describe[T](self, describer: Callable[[Choice, Source | None], T], choice: Choice) -> T:
        """Call `describer`, which loads the class, in a new process."""
        try:
            return call_in_new_process(partial(describer, choice, self.source))
        except ProcessEndedError as error:
            raise UserError(f"Cannot load {self.target.name} from {self.target.place}. {error}") from None


def find_plugin(wanted: str | type, kind: str) -> Plugin | None:
    """From a class, `FILE.py:Class`, or the name of an entry point. `kind` is `methods` or `evaluators`."""
    search_path = tuple(str(Path(folder).resolve()) for folder in sys.path)
    if isinstance(wanted, type):
        return _from_class(wanted, search_path)
    if wanted.lower() in (points := installed(kind)):
        module, _, name = points[wanted.lower()].partition(":")
        return Plugin(name=wanted.lower(), target=Target(name=name, module=module, search_path=search_path))
    file, _, name = wanted.rpartition(":")
    if not file.endswith(".py"):
        return None
    target = Target(name=name, file=str(Path(file).expanduser().resolve()), search_path=search_path)
    return Plugin(name=name.lower(), target=target)


def _from_class(cls: type, search_path: tuple[str, ...]) -> Plugin:
    name = cls.__name__.lower()
    if has_source_file(cls):
        file = str(Path(sys.modules[cls.__module__].__file__ or "").resolve())
        return Plugin(name=name, target=Target(name=cls.__qualname__, file=file, search_path=search_path))
    target = Target(name=cls.__name__, pickled=pickle_whole(cls), search_path=search_path)
    fingerprint = Fingerprint(cls)
    files = sorted(file for module in fingerprint.modules if (file := _followed(module)))
    return Plugin(name=name, target=target, source=Source(files=tuple(files), fingerprint=fingerprint.digest))


def _followed(module: str) -> str:
    """The module's name if it is ours, its file if it is the user's, and nothing if it is a library."""
    if module.startswith("defectbench."):
        return module
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_library = "-packages" in file or Path(file).is_relative_to(Path(os.__file__).parent)
    return file if file.endswith(".py") and not is_library else ""
