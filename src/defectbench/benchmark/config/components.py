"""Methods and evaluators as the planner sees them: plain facts about each class, read once with its settings."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from defectbench.benchmark.config.built_in import declared
from defectbench.benchmark.config.labels import with_settings
from defectbench.benchmark.config.settings import Changes, configure, differences, dump, flatten, preset_values
from defectbench.benchmark.config.targets import Target
from defectbench.evaluators.contract import Evaluator, Metric
from defectbench.methods.contract import Method, MethodConfig
from defectbench.methods.registry import BACKBONES
from defectbench.networks.config import NetworkSources
from defectbench.networks.hub import AnyWeights, Weights
from defectbench.runtime.errors import UserError
from defectbench.runtime.settings import Pretrained


@dataclass(frozen=True, kw_only=True)
class Source:
    """A plug-in's own code."""

    files: tuple[str, ...]
    """The `.py` files and modules of this package from which its imports are followed."""
    fingerprint: str = ""
    """Of a class that is in no file."""


@dataclass(frozen=True, kw_only=True)
class Component:
    name: str
    """Also the section of its settings."""
    target: Target | None = None
    version: str = ""
    """As declared. Empty if the class declares none."""
    source: Source | None = None
    """None for a built-in one."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Its config as plain values, to be named, recorded and rebuilt in a worker. Nothing else reads them."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """Those of its config class, likewise."""
    weights: dict[str, Weights] = field(default_factory=dict)

    def build(self, *arguments: Any) -> Any:
        """Load its class, and make an instance from its config and `arguments`."""
        assert self.target is not None
        cls = self.target.load()
        return cls(TypeAdapter(cls.Config).validate_python(self.settings), *arguments)


@dataclass(frozen=True, kw_only=True)
class MethodSpec(Component):
    """A method with its settings. `real-only`, a mixture and a set from elsewhere have no target."""

    changes: Changes = field(default_factory=dict)
    """The settings that differ from the preset's, without their section."""
    folder: Path | None = None
    parts: tuple["MethodSpec", ...] = ()
    """The methods of a mixture."""
    backbone: str = ""
    trained_backbone: Component | None = None
    """Where the backbone is trained on the category's normal images, and not downloaded."""
    typed: bool = True
    when_typed: dict[str, Any] = field(default_factory=dict)
    per_type: bool = False
    fits: bool = False
    sampling_only: tuple[str, ...] = ()
    redraws: bool = False
    needs_inpainting: bool = False
    saves_whole_backbone: bool = False
    ablations: tuple[Changes, ...] = ()

    @property
    def label(self) -> str:
        """As tables show it, like `magic[sag=false]`."""
        if self.parts:
            return "+".join(part.label for part in self.parts)
        return with_settings(self.name, self.changes)

    @property
    def members(self) -> tuple["MethodSpec", ...]:
        """The methods whose code runs: a mixture's parts, or this one."""
        return self.parts or (self,)

    def with_types(self) -> "MethodSpec":
        """The method as it runs for a model that tells defect types apart."""
        parts = tuple(part.with_types() for part in self.parts)
        return replace(self, settings=self.settings | self.when_typed, parts=parts)


@dataclass(frozen=True, kw_only=True)
class EvaluatorSpec(Component):
    target: Target
    metrics: tuple[Metric, ...]
    model: str
    figures: dict[str, str]
    prepares: bool
    needs_types: bool


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What decides a component's settings."""

    name: str
    target: Target
    preset: str
    protocol: Changes
    """The protocol's changes to the preset."""
    changes: Changes
    """The user's, on top of those."""
    networks: NetworkSources

    def standard(self, kind: type) -> Changes:
        """The preset's and the protocol's values for a config class."""
        return preset_values(kind, self.name, self.preset, self.changes) | self.protocol

    def config(self, kind: type) -> tuple[Any, Changes]:
        """The config, and the settings in which it differs from the standard one."""
        config: Any = configure(kind, self.name, self.standard(kind) | self.changes)
        return config, differences(config, configure(kind, self.name, self.standard(kind)))

    def own_weights(self, config: Any) -> dict[str, Weights]:
        """Those of the config's `Pretrained` fields. A path that the class gives is looked for beside its file."""
        files = [getattr(sys.modules.get(cls.__module__), "__file__", None) for cls in type(config).__mro__]
        weights: dict[str, Weights] = {}
        for name, hint in get_type_hints(type(config), include_extras=True).items():
            if hint == Pretrained and (source := getattr(config, name)):
                setting = f"{self.name}.{name}"
                beside = [] if setting.lower() in self.changes else [Path(f).parent / source for f in files if f]
                weights[name] = AnyWeights(str(next(filter(Path.exists, beside), source)), setting)
        return weights


def describe_method(choice: Choice, kind: type[MethodConfig], version: str, source: Source | None) -> MethodSpec:
    """From the method's config class alone."""
    config, changes = choice.config(kind)
    weights = {name: choice.networks.weights(name) for name in config.networks()} | choice.own_weights(config)
    trained_backbone = None
    if config.backbone in BACKBONES:
        trained_backbone, of_backbone = describe_backbone(replace(choice, name=config.backbone))
        changes |= dict(flatten(of_backbone, f"{config.backbone}."))
    elif config.backbone:
        weights["backbone"] = Weights(config.backbone, f"{choice.name}.backbone", layout="pipeline")
    return MethodSpec(
        name=choice.name,
        target=choice.target,
        version=version,
        source=source,
        settings=dump(config),
        defaults=dump(kind()),
        weights=weights,
        changes=changes,
        trained_backbone=trained_backbone,
        backbone=config.backbone,
        typed=config.typed,
        when_typed=dict(config.when_typed),
        per_type=config.per_type,
        fits=config.fits,
        sampling_only=tuple(config.sampling_only),
        redraws=config.redraws,
        needs_inpainting=config.needs_inpainting,
        saves_whole_backbone=config.saves_whole_backbone(),
        ablations=tuple(dict(flatten(row, f"{choice.name}.")) for row in config.ablations),
    )


def describe_backbone(choice: Choice) -> tuple[Component, Changes]:
    """The built-in backbone of the choice's name, and its changed settings."""
    target, kind, version = declared(BACKBONES[choice.name])
    config, changes = choice.config(kind)
    backbone = Component(name=choice.name, target=target, version=version, settings=dump(config), defaults=dump(kind()))
    return backbone, changes


def describe_evaluator(choice: Choice, cls: type[Evaluator], source: Source | None) -> EvaluatorSpec:
    """From the evaluator's class."""
    config, _ = choice.config(cls.Config)
    metrics = tuple(cls(config).metrics())
    if not metrics or not all(type(metric) is Metric for metric in metrics):
        raise UserError(f"{cls.__name__}.metrics must return a list of defectbench.evaluators.contract.Metric.")
    return EvaluatorSpec(
        name=choice.name,
        target=choice.target,
        version=_own_version(cls),
        source=source,
        settings=dump(config),
        defaults=dump(cls.Config()),
        weights=config.weights(choice.networks) | choice.own_weights(config),
        metrics=metrics,
        model=cls(config).model_name(),
        figures=dict(cls.figures),
        prepares=cls.prepare is not Evaluator.prepare,
        needs_types=cls.needs_types,
    )


def describe_plugin_method(choice: Choice, source: Source | None) -> MethodSpec:
    """Runs the plug-in's code. `source` is None where that is the file of the class."""
    return _of_plugin(
        choice, Method, source, lambda cls, own: describe_method(choice, cls.Config, _own_version(cls), own)
    )


def describe_plugin_evaluator(choice: Choice, source: Source | None) -> EvaluatorSpec:
    """Runs the plug-in's code. `source` is None where that is the file of the class."""
    return _of_plugin(choice, Evaluator, source, lambda cls, own: describe_evaluator(choice, cls, own))


def _of_plugin[T](choice: Choice, base: type, source: Source | None, describe: Callable[[Any, Source], T]) -> T:
    target = choice.target
    try:
        cls = target.load()
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise UserError(f"{target.name} in {target.place} must be a subclass of {base.__module__}.{base.__name__}.")
        return describe(cls, source or Source(files=(target.file or str(sys.modules[target.module].__file__),)))
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"Cannot load {target.name} from {target.place}: {type(error).__name__}: {error}") from None


def _own_version(cls: type) -> str:
    """A subclass does not take its parent's: an edit to the subclass would then keep the old name."""
    version = vars(cls).get("version")
    return "" if version is None else str(version)
