"""A request with a sweep, as one setup for each combination of its values."""

import math
from dataclasses import replace
from itertools import product

from defectbench.benchmark.config.request import Request
from defectbench.benchmark.config.setup import Setup, resolve
from defectbench.runtime.errors import UserError

MAX_COMBINATIONS = 100


def sweep_setups(request: Request) -> list[Setup]:
    """One setup if nothing is swept. They all have the same data and device."""
    for key, values in request.sweep.items():
        if key in request.settings:
            raise UserError(f"{key} is both set and swept. Keep one.")
        if not values:
            raise UserError(f"--sweep {key} has no values. Write it like magic.sigma=0.1,0.3,1.")
    if (count := math.prod(map(len, request.sweep.values()))) > MAX_COMBINATIONS:
        raise UserError(f"The sweep has {count} combinations, and the limit is {MAX_COMBINATIONS}.")
    setups = []
    for values in product(*request.sweep.values()):
        settings = request.settings | dict(zip(request.sweep, values, strict=True))
        setups.append(resolve(replace(request, settings=settings, sweep={}), with_controls=True))
    for key in request.sweep:
        _check_swept(key, setups[0])
    return setups


def _check_swept(key: str, setup: Setup) -> None:
    components = [*setup.members, *(member.trained_backbone for member in setup.members), *setup.evaluators]
    sections = sorted({component.name for component in components if component and component.target})
    if key != "run.count" and key.partition(".")[0] not in sections:
        raise UserError(f"{key} cannot be swept in this run. Take run.count, or a setting of: {', '.join(sections)}.")
