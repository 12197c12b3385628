"""Builds typed configs from a preset, a protocol and `--set`."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from defectbench.benchmark.config import names
from defectbench.benchmark.config.labels import as_text, parse_label
from defectbench.benchmark.engine.slurm_config import SlurmConfig
from defectbench.networks.config import NetworkSources
from defectbench.runtime.devices import Device, Precision
from defectbench.runtime.errors import UserError, unknown
from defectbench.runtime.naming import several
from defectbench.runtime.settings import Count, Whole

Changes = dict[str, Any]
"""New values of settings, under dotted keys."""
Level = Annotated[int, Field(ge=0, le=65535)]


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    normals: str = ""
    """A folder of good images: a further one, or one of the export whose images have no labels."""
    defects: Annotated[str, BeforeValidator(lambda names: ",".join(several(names)))] = ""
    """The classes that are defects, with commas between them. The others are kept, and not generated."""
    group: str = ""
    """A regular expression. Images whose paths give the same match stay on one side of every split."""
    masks: Literal["auto", "binary", "inverted", "classes", "instances"] = "auto"
    """What the values of a mask with no label map mean. `inverted` has a white background."""
    allowed: str = ""
    """A mask image of where defects may go."""
    kind: Literal["auto", "object", "texture"] = "auto"
    """Objects on a background, or a surface. `auto` leaves it to the images."""
    black: Level = 0
    """The 16-bit value that becomes 0."""
    white: Level = 0
    """The 16-bit value that becomes 255. 0 takes the sensor's depth from the training images."""


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    count: Count = 500
    """Synthetic images of each type."""
    keep_models: bool = False
    """Keep a fit of over a gigabyte once its samples are made."""
    device: Device = "auto"
    """`auto` takes CUDA if it works, and stops a preset that this machine cannot run. `cpu` and `cuda` insist."""
    precision: Precision = "auto"
    """`auto` is bf16 on a card or processor that has it, and fp32 otherwise."""


@dataclass(frozen=True, kw_only=True)
class FolderConfig:
    references: Whole = 0
    """How many real defects of each type a `folder:` set was made from, if it has no manifest. 0 is unknown."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The harness's own settings. Each method and evaluator has a section too, with its own config class."""

    data: DataConfig
    run: RunConfig
    slurm: SlurmConfig
    folder: FolderConfig
    networks: NetworkSources


def make_settings(changes: Changes) -> Settings:
    """The defaults with the changes applied."""
    return Settings(**{name: configure(kind, name, changes) for name, kind in get_type_hints(Settings).items()})


def parse_assignments(assignments: Iterable[str], option: str = "--set") -> Changes:
    """From the values of `--set` or `--sweep`."""
    changes: Changes = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or "." not in key:
            raise UserError(f"Cannot read {option} {assignment}. Write it as section.name=value, like magic.sag=false.")
        key, value = key.strip().lower(), value.strip()
        if changes.setdefault(key, value) != value:
            raise UserError(f"{option} gives {key} twice, as '{changes[key]}' and as '{value}'. Keep one.")
    return changes


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested dicts, under dotted keys."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def preset_values(kind: type, section: str, preset: str, chosen: Changes | None = None) -> Changes:
    """What `kind` and its bases declare for the preset. A subclass's own defaults outrank its bases' values.

    Values under a name like `cpu[model=unet]` count only if the user has `chosen` that.
    """
    typed = {key: as_text(value).lower() for key, value in (chosen or {}).items()}
    values: Changes = {}
    for cls in reversed(kind.__mro__):
        values = {key: value for key, value in values.items() if key.partition(".")[0] not in vars(cls)}
        for label, own in vars(cls).get("presets", {}).items():
            name, condition = parse_label(label)
            if name not in names.PRESETS:
                raise UserError(f"In {cls.__name__}.presets: {unknown('preset', name, names.PRESETS)}")
            if name == preset and all(typed.get(key) == value for key, value in flatten(condition, f"{section}.")):
                values |= flatten(own)
    return dict(flatten(values, f"{section}."))


def configure[C](kind: type[C], section: str, changes: Changes) -> C:
    """`kind`'s defaults with the changes whose keys start with `section.`, each converted and checked."""
    values = asdict(kind())  # type: ignore[call-overload]
    known = dict(flatten(values, f"{section}."))
    spelled = {key.lower(): key for key in known}
    for key, value in changes.items():
        if key.startswith(f"{section}."):
            key = key if key in known else spelled.get(key, key)
            if key not in known:
                raise unknown("setting", key, known)
            if isinstance(known[key], int | float) and str(value).lower().lstrip("+-") in ("nan", "inf", "infinity"):
                raise UserError(f"The setting {key} cannot be '{value}': it must be finite.")
            *path, name = key.removeprefix(f"{section}.").split(".")
            parent = values
            for step in path:
                parent = parent[step]
            parent[name] = _parsed(value, known[key])
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join([section, *map(str, first["loc"])])
        raise UserError(f"The setting {key} cannot be '{first['input']}': {first['msg'].lower()}.") from None


def _parsed(value: Any, default: Any) -> Any:
    """Text for a list, or for a setting that may be None, is read as JSON."""
    if (
        isinstance(value, str)
        and (value == "null" or isinstance(default, list | tuple))
        and not isinstance(default, str)
    ):
        with suppress(ValueError):
            return json.loads(value)
    return value


def dump(config: Any) -> dict[str, Any]:
    """A config as plain values, from which its class can make it again."""
    return TypeAdapter(type(config)).dump_python(config, mode="json", warnings=False)


def differences(config: Any, base: Any) -> Changes:
    """The settings in which a config differs from `base`."""
    before = dict(flatten(dump(base)))
    return {key: value for key, value in flatten(dump(config)) if value != before.get(key)}
