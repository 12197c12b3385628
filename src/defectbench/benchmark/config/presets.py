"""How much compute: the harness's own settings on each preset. A method or evaluator keeps its own with its config."""

from defectbench.benchmark.config.settings import Changes

PRESETS: dict[str, Changes] = {
    "quick": {"run.count": 16},
    "cpu": {"run.count": 32},
    "fast": {"run.count": 200},
    "paper": {},
}

SECONDS = {
    "quick": {"backbone": 85, "fit": 60, "generate": 6, "quality": 6, "classifier": 6, "segmenter": 8, "detector": 10},
    "cpu": {
        "backbone": 190,
        "fit": 160,
        "generate": 35,
        "quality": 20,
        "classifier": 25,
        "segmenter": 20,
        "detector": 30,
    },
}
"""A job on one core, by its kind or its evaluator. Rough, from runs on `demo` and on the development categories."""
