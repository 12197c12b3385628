"""What the user asked for."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path, PurePath
from typing import Annotated, Any

from annotated_types import Ge
from pydantic import BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from defectbench.benchmark.config.settings import flatten
from defectbench.runtime.errors import UserError
from defectbench.runtime.naming import several


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value


def _lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _dotted_keys(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return {} if value is None else value
    return {key.strip().lower(): _text(setting) for key, setting in flatten(value)}


def _values_of_each(value: Any) -> Any:
    value = _dotted_keys(value)
    return {key: several(values) for key, values in value.items()} if isinstance(value, dict) else value


Name = Annotated[str, BeforeValidator(_lower_case)]
NamesOrClasses = Annotated[tuple[str | type, ...], BeforeValidator(several)]
_EXPECTED = {
    "methods": "names or classes",
    "evaluators": "names or classes",
    "shots": "whole numbers from 1 up, like 4 or 1,2,4",
    "seeds": "a whole number from 1 up",
    "first_seed": "a whole number from 0 up",
    "workers": "a whole number from 0 up",
    "settings": "a dict, like {'magic.sag': False}",
    "sweep": "a dict, like {'magic.sigma': [0.1, 0.3]}",
    "data": "a path",
    "out": "a path",
    "ablations": "True or False",
}


@dataclass(frozen=True, config=ConfigDict(extra="forbid"))
class Request:
    """The options that the commands share, under the same names.

    A path may be a string. One name or number will do for a tuple, and so will text with commas.

    >>> Request(methods="magic,sham", shots=1).methods
    ('magic', 'sham')
    """

    methods: NamesOrClasses = ()
    """If empty, `all` for `bench`, and `mark-paste` for `augment`."""
    dataset: Annotated[str, BeforeValidator(_text)] = "demo"
    data: Path | None = None
    categories: Annotated[tuple[str, ...], BeforeValidator(several)] = ()
    preset: Name | None = None
    protocol: Name = "fewshot"
    shots: Annotated[tuple[Annotated[int, Ge(1)], ...], BeforeValidator(several)] = ()
    seeds: Annotated[int, Ge(1)] = 1
    first_seed: Annotated[int, Ge(0)] = 0
    settings: Annotated[dict[str, Any], BeforeValidator(_dotted_keys)] = field(default_factory=dict)
    evaluators: NamesOrClasses = ()
    ablations: bool = False
    out: Path = Path("runs")
    workers: Annotated[int, Ge(0)] | None = None
    executor: Name = "local"
    sweep: Annotated[dict[str, tuple[Any, ...]], BeforeValidator(_values_of_each)] = field(default_factory=dict)
    """Settings with several values each. `bench` runs every combination."""

    @model_validator(mode="wrap")
    @classmethod
    def _in_plain_words(cls, values: Any, validate: Any) -> Any:
        try:
            return validate(values)
        except ValidationError as error:
            first = error.errors()[0]
        options = list(cls.__dataclass_fields__)
        option = first["loc"][0]
        if isinstance(option, int) and option < len(options):
            option = options[option]
        if option not in options:
            raise UserError(f"A request has no option '{option}'. It has: {', '.join(options)}.")
        raise UserError(f"The option {option} takes {_EXPECTED.get(str(option), 'text')}, not {first['input']!r}.")
