"""Holds each declared version to its stored behaviour. Usage: versions.py WORK PART... prints what moved."""

import json
import sys
from functools import partial
from pathlib import Path

from defectbench.benchmark.config.protocols import PROTOCOLS
from defectbench.evaluators.registry import EVALUATORS
from defectbench.methods.registry import METHODS
from regression.behaviour import (
    of_defaults,
    of_evaluator,
    of_method,
    of_method_on_small_models,
    of_protocol,
    of_whole_network,
    of_yolo,
)

STORED = Path(__file__).with_name("stored.json")
PARTS = {
    **{f"protocol {name}": partial(of_protocol, protocol=name) for name in PROTOCOLS},
    **{name: partial(of_method, method=name) for name, method in METHODS.items() if method.path},
    **{name: partial(of_evaluator, evaluator=name) for name in EVALUATORS},
    **{
        f"{name} {preset}": partial(of_method_on_small_models, method=name, preset=preset)
        for name in ("magic", "tfidg", "aliaug")
        for preset in ("fast", "paper")
    },
    "defectfill fast": partial(of_method_on_small_models, method="defectfill", preset="fast"),
    "defaults": of_defaults,
    "detector fast": of_yolo,
    "segmenter fast": partial(of_whole_network, evaluator="segmenter", preset="fast"),
    "classifier paper": partial(of_whole_network, evaluator="classifier", preset="paper"),
    "segmenter paper": partial(of_whole_network, evaluator="segmenter", preset="paper"),
}
SAMPLE_TOLERANCES = {"mask_area": 1.0, "mask_x": 0.1, "mask_y": 0.1}
SAMPLE_TOLERANCES |= dict.fromkeys(("change", "change_size", "change_outside", "roughness"), 0.25)
"""In pixels and grey levels. Every other number may move by RELATIVE_TOLERANCE."""
RELATIVE_TOLERANCE = 0.004


def measure(work: Path, part: str) -> dict:
    """A part's name and numbers, as they are stored."""
    name, numbers = PARTS[part](work)
    rounded = {key: value if isinstance(value, str) else float(f"{value:.6g}") for key, value in numbers.items()}
    return {"name": name, "numbers": rounded}


def faults(work: Path, part: str) -> list[str]:
    """Why the part does not match what is stored, if it does not."""
    found, stored = measure(work, part), json.loads(STORED.read_text()).get(part, {"name": "new"})
    if found["name"] != stored["name"]:
        change = f"from {stored['name']} to {found['name']}"
        return [
            f"{part}: the name of its results changed {change}. If that is meant, run `make regress ARGS=--update`."
        ]
    return _moved(part, found, stored)


def update(work: Path) -> list[str]:
    """Store the parts that have a new name. One that moved under its old name is not stored, but returned."""
    stored, refused = json.loads(STORED.read_text()), []
    for part in PARTS:
        found = measure(work, part)
        if part in stored and found["name"] == stored[part]["name"]:
            moved = _moved(part, found, stored[part])
            refused += moved
            if part == "defaults" and not moved:
                stored[part] = found
        else:
            stored[part] = found
    STORED.write_text(json.dumps({part: stored[part] for part in PARTS}, indent=1) + "\n")
    return refused


def _moved(part: str, found: dict, stored: dict) -> list[str]:
    lines = []
    for key in sorted(found["numbers"].keys() | stored["numbers"].keys()):
        value, expected = found["numbers"].get(key), stored["numbers"].get(key)
        if part == "defaults":  # a setting may come or go, and a new version brings new keys
            has_moved = None not in (value, expected) and value != expected
        else:
            has_moved = value is None or expected is None or abs(value - expected) > _tolerance(key, expected)
        if has_moved:
            lines.append(f"{part}: {key} is {value}, and was {expected}. If that is meant, raise its version.")
    return lines


def _tolerance(key: str, expected: float) -> float:
    relative = RELATIVE_TOLERANCE * abs(expected) + 1e-3
    if key.endswith("change_outside"):  # in a whole frame, this sums every pixel's rounding
        return max(SAMPLE_TOLERANCES["change_outside"], relative)
    return SAMPLE_TOLERANCES.get(key.split()[-1], relative)


if __name__ == "__main__":
    print(json.dumps([line for part in sys.argv[2:] for line in faults(Path(sys.argv[1]), part)]))
