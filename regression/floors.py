"""Scores that a working method and evaluator reach on any seed."""

from pathlib import Path

from defectbench.api import Request, bench

GENERATORS = ("magic", "tfidg", "aliaug", "cut-paste")
SMALL = {
    "mini.unet_steps": 120,
    "mini.crops": 384,
    "magic.steps": 150,
    "magic.views": 256,
    "magic.masks.steps": 80,
    "aliaug.steps": 80,
    "quality.max_per_type": 6,
}
DETECTOR = {"detector.steps": 100, "detector.size": 128}
MIN_LEAD_OVER_SHAM = 15
MIN_REAL = {"pixel_ap": 45, "image_auroc": 65, "accuracy": 50, "box_map50": 10}


def check_floors(work: Path, seed: int, mvtec: Path | None) -> list[str]:
    selections = [{"dataset": str(work / "vials")}]
    selections += [{"dataset": "mvtec", "data": mvtec, "categories": ("bottle",)}] if mvtec else []
    failures = []
    for selection in selections:
        shared = {
            **selection,
            "preset": "quick",
            "first_seed": seed,
            "settings": SMALL | DETECTOR,
            "out": work / "floors",
        }
        # YOLO is the dearest judge, so it trains on the controls alone.
        runs = [
            bench(Request(evaluators=("quality", "classifier", "segmenter"), **shared)),
            bench(Request(("real-only",), evaluators=("detector",), **shared)),
        ]
        failures += [f"{title}: {error}" for run in runs for title, error in run.errors.items()]
        if not failures:
            value = {
                (row.method.partition("[")[0], row.training, row.metric): row.value
                for run in runs
                for row in run.scores.itertuples()
                if not row.defect_type
            }
            failures += _below_floors(value)
    return failures


def _below_floors(value: dict) -> list[str]:
    floors = {("real-only", "real", metric): least for metric, least in MIN_REAL.items()}
    for method in GENERATORS:
        floors[method, "synthetic", "pixel_ap"] = value["sham", "synthetic", "pixel_ap"] + MIN_LEAD_OVER_SHAM
        floors[method, "", "on_object"] = 80
        floors[method, "", "ic_lpips"] = 0.01
    floors["sham", "", "invisible"] = 100
    floors["sham", "", "kid_dinov2_window"] = value["cut-paste", "", "kid_dinov2_window"]
    lines = {
        key: f"{' '.join(filter(None, key))} is {value[key]:.2f}; its floor is {least:.2f}"
        for key, least in floors.items()
    }
    print("\n".join(lines.values()), flush=True)
    return [f"FAILED: {lines[key]}" for key, least in floors.items() if value[key] < least]
