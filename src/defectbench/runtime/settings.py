"""Value ranges for settings. The harness checks them when it applies `--set`."""

from collections.abc import Mapping
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, MultipleOf

Presets = Mapping[str, Mapping[str, Any]]
"""For each preset, the settings that differ from a config's defaults. A nested one is a dict, or has a dotted name."""
Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
Weight = Annotated[float, Ge(0)]
Share = Annotated[float, Ge(0), Le(1)]
Side = Annotated[int, Ge(32), MultipleOf(32)]
Pretrained = Annotated[str, "weights"]
"""A file, a folder or a hub id. It counts by its content, and its path arrives in `weights` under the field's name."""
