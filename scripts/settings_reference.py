"""Prints docs/settings.md: every setting, with its value in each preset and the docstring of its field."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from importlib import import_module
from itertools import groupby, pairwise
from typing import get_type_hints

from defectbench.benchmark.config.built_in import declared
from defectbench.benchmark.config.presets import PRESETS
from defectbench.benchmark.config.settings import Settings
from defectbench.benchmark.config.setup import all_settings
from defectbench.evaluators.registry import EVALUATORS, evaluator_module
from defectbench.methods.registry import BACKBONES, METHODS

HEAD = """# Settings

Change a setting with `--set section.name=value`. A blank cell has the value to its left. The values are those of the
`fewshot` protocol. `python scripts/settings_reference.py > docs/settings.md` writes this page from the code."""


def config_classes() -> Iterator[tuple[str, type]]:
    """Each section's config class."""
    yield from get_type_hints(Settings).items()
    for name, backbone in BACKBONES.items():
        yield name, declared(backbone)[1]
    for name, evaluator in EVALUATORS.items():
        yield name, getattr(import_module(evaluator_module(name)), evaluator.class_name).Config
    for name, method in METHODS.items():
        if method.path:
            yield name, declared(method)[1]


def meanings(section: str, kind: type) -> Iterator[tuple[str, str]]:
    """The docstring of each setting, from its class or from the class that it inherits from."""
    docstrings: dict[str, str] = {}
    for cls in reversed([base for base in kind.__mro__ if is_dataclass(base)]):
        (definition,) = ast.parse(inspect.getsource(cls)).body
        for statement, following in pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(following, ast.Expr):
                docstrings[statement.target.id] = following.value.value
    for field in fields(kind):
        if is_dataclass(field.default):
            yield from meanings(f"{section}.{field.name}", type(field.default))
        else:
            yield f"{section}.{field.name}", " ".join(docstrings.get(field.name, "").split())


def cell(value: object) -> str:
    """As it would be typed."""
    return f"`{str(value).lower() if isinstance(value, bool) else value}`" if value != "" else "none"


def page() -> str:
    """The whole page."""
    values = {preset: dict(all_settings(preset)) for preset in PRESETS}
    settings = [setting for section, kind in config_classes() for setting in meanings(section, kind)]
    lines = [HEAD]
    for section, own in groupby(settings, key=lambda setting: setting[0].partition(".")[0]):
        lines += ["", f"## {section}", "", f"| setting | {' | '.join(PRESETS)} | meaning |", "|---" * 6 + "|"]
        for key, meaning in own:
            cells = [cell(values[preset][key]) for preset in PRESETS]
            shown = [text if text != before else "" for before, text in zip(["", *cells], cells, strict=False)]
            lines.append(f"| `{key.partition('.')[2]}` | {' | '.join(shown)} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(page(), end="")
