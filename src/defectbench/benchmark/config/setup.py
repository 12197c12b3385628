"""A request, checked and turned into settings, methods and evaluators before anything is read or trained."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from defectbench.benchmark.config import components, names
from defectbench.benchmark.config.built_in import declared
from defectbench.benchmark.config.components import Choice, EvaluatorSpec, MethodSpec
from defectbench.benchmark.config.hardware import Hardware, default_preset, local_hardware, slurm_hardware
from defectbench.benchmark.config.labels import parse_label
from defectbench.benchmark.config.plugins import Plugin, find_plugin
from defectbench.benchmark.config.presets import PRESETS
from defectbench.benchmark.config.protocols import PROTOCOLS, Protocol
from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.settings import (
    Changes,
    FolderConfig,
    Settings,
    configure,
    differences,
    dump,
    flatten,
    make_settings,
)
from defectbench.benchmark.config.targets import Target
from defectbench.evaluators.registry import EVALUATORS, evaluator_module
from defectbench.methods.registry import ALL, BACKBONES, METHODS, REAL_ONLY, RIVALS
from defectbench.runtime.environment import require_supported_system
from defectbench.runtime.errors import UserError, unknown
from defectbench.runtime.naming import split_outside_brackets

SECTIONS = tuple(section.name for section in fields(Settings))
EXECUTORS = ("local", "slurm")


@dataclass(frozen=True, kw_only=True)
class Setup:
    request: Request
    preset: str
    protocol: Protocol
    preset_changes: Changes
    """The preset's for the harness, and the protocol's, before the user's."""
    settings: Settings
    methods: tuple[MethodSpec, ...] = ()
    evaluators: tuple[EvaluatorSpec, ...] = ()
    """Those that were asked for. They score every method."""
    sample_evaluators: tuple[EvaluatorSpec, ...] = ()
    """Those that always run, on the methods that make samples."""

    @property
    def out(self) -> Path:
        return self.request.out.expanduser().resolve()

    @property
    def members(self) -> list[MethodSpec]:
        """The methods, with each mixture replaced by its parts."""
        return [member for method in self.methods for member in method.members]

    @property
    def hardware(self) -> Hardware:
        """On a machine with an NVIDIA driver, the first call tests the cards, which takes seconds."""
        if self.request.executor == "slurm":
            return slurm_hardware(self.preset, self.settings.run, self.settings.slurm)
        return local_hardware(self.preset, self.settings.run)

    def require_hardware(self) -> None:
        """Stop a run that would fail or crawl on this machine. Call it before anything is downloaded."""
        if problem := self.hardware.problem:
            raise UserError(problem)


def resolve(request: Request, with_controls: bool) -> Setup:
    """Raises `UserError` for any mistake in the request."""
    require_supported_system()
    if request.sweep:
        raise UserError("Only bench takes a sweep.")
    if request.executor == "slurm" and request.preset is None:
        raise UserError("Name a --preset with --executor slurm: this machine cannot tell what the nodes have.")
    preset = request.preset or _default_preset(request)
    for kind, name, known in (
        ("preset", preset, names.PRESETS),
        ("protocol", request.protocol, names.PROTOCOLS),
        ("executor", request.executor, EXECUTORS),
    ):
        if name not in known:
            raise unknown(kind, name, known)
    if request.out.exists() and not request.out.is_dir():
        raise UserError(f"--out must be a folder, and {request.out} is a file.")
    protocol = PROTOCOLS[request.protocol]
    preset_changes = PRESETS[preset] | (protocol.small if preset in ("quick", "cpu") else protocol.large)
    settings = make_settings(preset_changes | request.settings)
    setup = Setup(request=request, preset=preset, protocol=protocol, preset_changes=preset_changes, settings=settings)

    wanted = [*(request.methods or ["all"]), *(RIVALS if with_controls else ())]
    setup = replace(
        setup,
        methods=_distinct(spec for method in wanted for spec in method_specs(setup, method)),
        evaluators=_chosen_evaluators(setup),
        sample_evaluators=tuple(evaluator_spec(setup, name) for name in EVALUATORS if EVALUATORS[name].always),
    )
    _check_sections(setup)
    if request.ablations and not any(method.ablations for method in setup.methods):
        raise UserError("--ablations has nothing to run: no method's config class declares `ablations`.")
    return setup


def method_specs(setup: Setup, wanted: str | type) -> list[MethodSpec]:
    """The methods that one word of `--method` stands for: several for `all`, or with `--ablations`."""
    typed: Changes = {}
    if isinstance(wanted, str):
        if len(parts := split_outside_brackets(wanted, "+")) > 1 and not _names_one_path(wanted):
            return [_mixture(setup, parts)]
        wanted, typed = parse_label(wanted)
    name = wanted.lower() if isinstance(wanted, str) else ""
    if typed and name in ("all", REAL_ONLY):
        raise UserError(f"{name} has no settings, so it takes no brackets.")
    if name == "all":
        return [spec for method in ALL for spec in method_specs(setup, method)]
    if name.startswith(names.FOLDER):
        return [_outside_set(setup, str(wanted)[len(names.FOLDER) :], typed)]

    if name in METHODS:
        describe = partial(_built_in_method, setup, name)
    elif plugin := find_plugin(wanted, "methods") or _named_plugin(setup, name):
        name, describe = plugin.name, partial(_plugin_method, setup, plugin)
    else:
        choices = unknown("method", str(wanted), ["all", *METHODS, *names.installed("methods")])
        raise UserError(f"{choices} Or give FILE.py:Class, a mixture like A+B, or folder:DIR for a set made elsewhere.")
    changes = {key if key.partition(".")[0] in BACKBONES else f"{name}.{key}": value for key, value in typed.items()}
    spec = describe(changes)
    return [spec, *(describe(changes | row) for row in (spec.ablations if setup.request.ablations else ()))]


def evaluator_spec(setup: Setup, wanted: str | type, changes: Changes | None = None) -> EvaluatorSpec:
    """The evaluator that one word of `--evaluators` stands for, with `changes` on top of the user's settings."""
    if isinstance(wanted, str) and (name := wanted.lower()) in EVALUATORS:
        target = Target(name=EVALUATORS[name].class_name, module=evaluator_module(name))
        return components.describe_evaluator(_choice(setup, name, target, changes), target.load(), source=None)
    if plugin := find_plugin(wanted, "evaluators"):
        return plugin.describe(components.describe_plugin_evaluator, _plugin_choice(setup, plugin))
    choices = unknown("evaluator", str(wanted), [*EVALUATORS, *names.installed("evaluators")])
    raise UserError(f"{choices} Or give FILE.py:Class.")


def all_settings(preset: str) -> Iterator[tuple[str, Any]]:
    """Every setting of the harness and of the built-in methods and evaluators, with its value in the preset."""
    setup = resolve(Request(methods=tuple(METHODS), preset=preset), with_controls=False)
    yield from flatten(dump(setup.settings))
    for name, entry in BACKBONES.items():
        backbone, _ = components.describe_backbone(_choice(setup, name, declared(entry)[0]))
        yield from flatten(backbone.settings, f"{name}.")
    for component in (*setup.evaluators, *setup.methods):
        yield from flatten(component.settings, f"{component.name}.")


def _default_preset(request: Request) -> str:
    return "quick" if request.dataset.lower() == "demo" else default_preset(make_settings(request.settings).run)


def _choice(setup: Setup, name: str, target: Target, changes: Changes | None = None) -> Choice:
    return Choice(
        name=name,
        target=target,
        preset=setup.preset,
        protocol=setup.preset_changes,
        changes=setup.request.settings | (changes or {}),
        networks=setup.settings.networks,
    )


def _plugin_choice(setup: Setup, plugin: Plugin, changes: Changes | None = None) -> Choice:
    if plugin.name in (*METHODS, *BACKBONES, *EVALUATORS, *SECTIONS, "all"):
        raise UserError(f"A plug-in cannot be called '{plugin.name}', which defectbench uses. Rename it.")
    return _choice(setup, plugin.name, plugin.target, changes)


def _plugin_method(setup: Setup, plugin: Plugin, ablation: Changes) -> MethodSpec:
    return plugin.describe(components.describe_plugin_method, _plugin_choice(setup, plugin, ablation))


def _names_one_path(text: str) -> bool:
    """A plus sign may be part of a folder's or a file's name."""
    text = re.sub(r"\[[^][]*\]$", "", text)
    path = text[len(names.FOLDER) :] if text.lower().startswith(names.FOLDER) else text.rpartition(":")[0]
    return bool(path) and Path(path).expanduser().exists()


def _named_plugin(setup: Setup, name: str) -> Plugin | None:
    """A label has only a plug-in's name, so the same command must give its file or class too."""
    given = (parse_label(each)[0] if isinstance(each, str) else each for each in setup.request.methods)
    return next((plugin for each in given if (plugin := find_plugin(each, "methods")) and plugin.name == name), None)


def _outside_set(setup: Setup, path: str, typed: Changes) -> MethodSpec:
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"The synthetic set {folder} does not exist.")
    config = configure(FolderConfig, "folder", setup.request.settings | dict(flatten(typed, "folder.")))
    changes = differences(config, FolderConfig())
    return MethodSpec(name=names.FOLDER + folder.name, folder=folder, settings=dump(config), changes=changes)


def _mixture(setup: Setup, words: list[str]) -> MethodSpec:
    if {"all", REAL_ONLY} & {word.lower() for word in words}:
        raise UserError(f"Each part of the mixture {'+'.join(words)} must be one method that makes samples.")
    parts = tuple(method_specs(setup, word)[0] for word in words)
    backbone = "+".join(dict.fromkeys(part.backbone for part in parts if part.backbone))
    return MethodSpec(name="+".join(part.name for part in parts), parts=parts, backbone=backbone)


def _built_in_method(setup: Setup, name: str, changes: Changes) -> MethodSpec:
    if not METHODS[name].path:
        return MethodSpec(name=name)
    target, kind, version = declared(METHODS[name])
    return components.describe_method(_choice(setup, name, target, changes), kind, version, source=None)


def _distinct(methods: Iterable[MethodSpec]) -> tuple[MethodSpec, ...]:
    by_label: dict[str, MethodSpec] = {}
    for method in methods:
        if by_label.setdefault(method.label, method) != method:
            raise UserError(f"Two different methods would both be called '{method.label}'. Rename one.")
    return tuple(by_label.values())


def _chosen_evaluators(setup: Setup) -> tuple[EvaluatorSpec, ...]:
    always = [name for name, evaluator in EVALUATORS.items() if evaluator.always]
    wanted = setup.request.evaluators or setup.protocol.evaluators or tuple(EVALUATORS)
    chosen: dict[str, EvaluatorSpec] = {}
    declared_by: dict[str, str] = {}
    for spec in (evaluator_spec(setup, evaluator) for evaluator in wanted):
        if chosen.setdefault(spec.name, spec) != spec:
            raise UserError(f"Two different evaluators would both be called '{spec.name}'. Rename one.")
        for metric in spec.metrics:
            if (other := declared_by.setdefault(metric.name, spec.name)) != spec.name:
                raise UserError(f"The evaluators {other} and {spec.name} both have a metric called '{metric.name}'.")
    return tuple(spec for name, spec in chosen.items() if name not in always)


def _check_sections(setup: Setup) -> None:
    """A setting of a built-in method or evaluator that does not run is checked too, and has no effect."""
    in_use = {*SECTIONS, *(spec.name for spec in (*setup.members, *setup.evaluators) if spec.settings)}
    with_settings = {name: entry for name, entry in (METHODS | BACKBONES).items() if entry.path}
    for section in {key.partition(".")[0] for key in setup.request.settings} - in_use:
        if section in with_settings:
            configure(declared(with_settings[section])[1], section, setup.request.settings)
        elif section in EVALUATORS:
            evaluator_spec(setup, section)
        else:
            raise unknown("settings section", section, sorted({*in_use, *with_settings, *EVALUATORS}))
