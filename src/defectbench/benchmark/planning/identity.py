"""The names of results: what a paper would cite. The cache has other keys, which follow the source code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from defectbench.benchmark.config.components import Component, EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.protocols import PROTOCOL_VERSION
from defectbench.benchmark.config.settings import flatten
from defectbench.benchmark.config.setup import Setup
from defectbench.benchmark.engine.sources import named_files, plugin_digest
from defectbench.benchmark.planning.weights import Found
from defectbench.datasets.folders import files
from defectbench.networks.hub import Weights
from defectbench.runtime.hashing import digest, file_digest

SHOWN = 6
"""Hexadecimal digits of a digest in a name."""


def protocol_id(setup: Setup) -> str:
    """Names the split, the draws and the size of a synthetic set."""
    return f"v{PROTOCOL_VERSION}-{digest(setup.request.protocol, setup.settings.run.count)[:SHOWN]}"


def judge_id(setup: Setup, evaluator: EvaluatorSpec, found: Mapping[Weights, Found]) -> str:
    """Names one evaluator as it is set up. Scores with different judges are never ranked together."""
    return f"{setup.preset}-{digest(protocol_id(setup), _cited(evaluator, found))[:SHOWN]}"


def method_version(method: MethodSpec, found: Mapping[Weights, Found]) -> str:
    """Tells apart two methods of one name. Empty for the control that makes no samples."""
    if method.parts:
        return digest([method_version(part, found) for part in method.parts])[:SHOWN]
    if method.folder is not None:
        return _folder_digest(method.folder)[:SHOWN]
    if method.target is None:
        return ""
    prefix = f"v{method.version}-" if method.version else ""
    return (
        prefix
        + digest([_cited(component, found) for component in (method, method.trained_backbone) if component])[:SHOWN]
    )


def own_code(component: Component) -> str:
    """A digest of a plug-in's own code and data files. Empty for a built-in component."""
    if component.source is None:
        return ""
    own_files = [file for file in component.source.files if file.endswith(".py")]
    return digest(component.source.fingerprint, sorted(map(plugin_digest, own_files)))


def settings_without_paths(component: Component) -> dict[str, Any]:
    """Weights count by their content, so a setting that says where they are does not count."""
    paths = {weights.setting for weights in component.weights.values()}
    return {key: value for key, value in flatten(component.settings) if f"{component.name}.{key}" not in paths}


def files_in_settings(component: Component) -> dict[str, list[str]]:
    """The digests of the files that a plug-in's settings name without declaring them as weights."""
    if component.source is None:
        return {}
    folders = [Path.cwd(), *(Path(file).parent for file in component.source.files[:1])]
    contents = {}
    for key, value in settings_without_paths(component).items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and text:
                paths = [path for folder in folders for path in named_files(folder, [text])]
                contents[f"{key} {text}"] = [file_digest(path) for path in sorted(paths) if path.is_file()]
    return {key: digests for key, digests in contents.items() if digests}


def _cited(component: Component, found: Mapping[Weights, Found]) -> list[Any]:
    """Settings at their default are left out, so that a new setting renames no result."""
    defaults = dict(flatten(component.defaults))
    settings = {key: value for key, value in settings_without_paths(component).items() if value != defaults.get(key)}
    content = {name: found[weights].content for name, weights in component.weights.items()}
    return [component.name, component.version or own_code(component), settings, content, files_in_settings(component)]


def _folder_digest(folder: Path) -> str:
    return digest([(path.relative_to(folder).as_posix(), file_digest(path)) for path in files(folder)])
