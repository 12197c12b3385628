"""Classes that have no source file, such as those defined in a notebook."""

import dataclasses
import io
import pickle
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from defectbench.runtime.errors import UserError
from defectbench.runtime.hashing import digest

_PLAIN = (str, bytes, int, float, complex, type(None), type(Ellipsis))


def has_source_file(value: type | FunctionType) -> bool:
    """Whether another process can get the same class or function by importing its module."""
    module = sys.modules.get(value.__module__)
    is_imported = value.__module__ != "__main__" and hasattr(module, "__file__")
    return is_imported and "<locals>" not in value.__qualname__


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if value is dataclasses.MISSING:  # a copy of it would count as a field's default
            return getattr, (dataclasses, "MISSING")
        return super().reducer_override(value)


def pickle_whole(cls: type) -> bytes:
    """The class with the functions and values that it uses."""
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(cls)
    except (pickle.PicklingError, TypeError) as error:
        raise UserError(f"{cls.__name__} uses a value that cannot be sent to another process: {error}.") from None
    return buffer.getvalue()


class Fingerprint:
    """Stands in for a class's source code. A pickle would not do: it differs each time that a cell is run."""

    def __init__(self, cls: type) -> None:
        self.modules: set[str] = set()
        """The imported modules that the class uses."""
        self._seen: list[Any] = []
        self.digest = digest(self._describe(cls))

    def _describe(self, value: Any) -> Any:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self._describe(value.co_consts)]
        if isinstance(value, staticmethod | classmethod):
            return self._describe(value.__func__)
        if isinstance(value, property):
            return self._describe([value.fget, value.fset])
        if isinstance(value, dict):
            return [self._describe(item) for item in value.items()]
        if isinstance(value, set | frozenset):
            return sorted(digest(self._describe(item)) for item in value)
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if hasattr(value, "detach"):  # a pickled tensor holds its address
            return self._describe(value.detach().cpu().double().numpy())
        if self._is_seen(value):
            return type(value).__name__
        try:  # as pickle takes it apart, so that nothing that a worker gets is overlooked
            parts = value.__reduce_ex__(4)
        except TypeError:
            return cloudpickle.dumps(value).hex()
        if isinstance(parts, str):  # it goes by name, as a cached function does
            return [parts, self._describe(getattr(value, "__wrapped__", None))]
        return self._describe([list(part) if isinstance(part, Iterator) else part for part in parts])

    def _is_seen(self, value: Any) -> bool:
        """False the first time, so that definitions that refer to each other are described once."""
        seen = any(value is other for other in self._seen)
        self._seen.append(value)
        return seen

    def _definition(self, value: type | FunctionType) -> Any:
        if has_source_file(value) or value.__module__ in sys.builtin_module_names:
            self.modules.add(value.__module__)
            return value.__qualname__
        if self._is_seen(value):
            return value.__name__
        if isinstance(value, type):
            members = {
                name: member
                for name, member in vars(value).items()
                if not name.startswith(("__", "_abc")) or _is_written_method(value, member)
            }
            return self._describe([value.__bases__, members])
        names = _names_used(value.__code__)
        used = {name: value.__globals__[name] for name in sorted(names & value.__globals__.keys())}
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        self.modules |= {name for name in names if name.startswith("defectbench.")}  # imported inside the function
        return self._describe([value.__code__, value.__defaults__, value.__kwdefaults__, used, closure])


def _is_written_method(cls: type, member: Any) -> bool:
    """A dataclass's special methods are generated from its fields, and a config's fields are named apart."""
    if not isinstance(member, FunctionType) or member.__name__ == "__annotate__":  # Python makes that one
        return False
    return not dataclasses.is_dataclass(cls) or "post_init" in member.__name__


def _names_used(code: CodeType) -> set[str]:
    inner = [_names_used(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
