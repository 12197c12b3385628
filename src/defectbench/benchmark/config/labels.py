"""A method's label, such as `magic[sigma=0.3,sag=false]`, as it is printed and typed back."""

import json
import re
from collections.abc import Mapping
from typing import Any

from defectbench.runtime.errors import UserError

_NEXT_SETTING = re.compile(r",(?=\s*[\w.]+\s*=)")


def as_text(value: Any) -> str:
    """A setting's value as `--set` takes it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def with_settings(name: str, settings: Mapping[str, Any]) -> str:
    """The label of a method with these changed settings."""
    return f"{name}[{','.join(f'{key}={as_text(value)}' for key, value in settings.items())}]" if settings else name


def parse_label(label: str) -> tuple[str, dict[str, str]]:
    """The method, and its settings without their section."""
    if not (match := re.fullmatch(r"(.*?)\[(\s*[\w.]+\s*=.*)\]", label, re.DOTALL)):
        return label, {}
    settings: dict[str, str] = {}
    for assignment in _NEXT_SETTING.split(match[2]):
        key, _, value = (part.strip() for part in assignment.partition("="))
        if settings.setdefault(key.lower(), value) != value:
            raise UserError(f"{label} gives {key} twice. Keep one.")
    return match[1].strip(), settings
