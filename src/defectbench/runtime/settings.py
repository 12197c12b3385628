"""Value ranges for settings. The harness checks them when it applies `--set`."""

from typing import Annotated

from annotated_types import Ge, Gt, Le, MultipleOf

Count = Annotated[int, Ge(1)]
Whole = Annotated[int, Ge(0)]
Positive = Annotated[float, Gt(0)]
Weight = Annotated[float, Ge(0)]
Share = Annotated[float, Ge(0), Le(1)]
Side = Annotated[int, Ge(32), MultipleOf(32)]
