"""What planning needs of a built-in method or backbone, without importing torch."""

from importlib import import_module
from importlib.util import find_spec

from defectbench.benchmark.config.targets import Target
from defectbench.methods.registry import BuiltIn


def declared(entry: BuiltIn) -> tuple[Target, type, str]:
    """Its class, its config class and its version."""
    module, _, name = f"defectbench.methods.{entry.path}".partition(":")
    target, beside = Target(name=name, module=module), f"{module.rpartition('.')[0]}.config"
    if find_spec(beside):
        config = import_module(beside)
        return target, getattr(config, f"{name}Config"), str(config.VERSION)
    return target, target.load().Config, str(target.load().version)
