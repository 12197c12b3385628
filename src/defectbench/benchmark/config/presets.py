"""How much compute. Each preset is a set of changes to the configs' defaults, which are the papers' values."""

from typing import Any

from defectbench.benchmark.config.settings import Changes

_MINI_WINDOW = {"size": 64, "largest_size": 160, "min_side": 40, "context": 1.4, "whole_frame": False}
_ZOOMED_WINDOW = {"size": 512, "largest_size": 512, "min_side": 128, "context": 1.4, "whole_frame": False}


def _section(name: str, **values: Any) -> Changes:
    nested = {f"{name}.{key}.{k}": v for key, part in values.items() if isinstance(part, dict) for k, v in part.items()}
    return nested | {f"{name}.{key}": value for key, value in values.items() if not isinstance(value, dict)}


_ON_MINI = {"backbone": "mini", "window": _MINI_WINDOW, "samples_per_batch": 16, "checkpointing": False}
_TRAINED_ON_MINI = _ON_MINI | {"upright": True, "grain": True}
_FROZEN_CLASSIFIER = {"frozen": True, "rotation": True, "batch": 32, "lr": 2e-3}
_FROZEN_SEGMENTER = {"model": "resnet18", "crop": 96, "lr": 5e-3}

CPU: Changes = {
    "run.count": 32,
    **_section(
        "magic",
        **_TRAINED_ON_MINI,
        per_type=False,
        prompt="{type}",
        steps=800,
        batch=12,
        optimizer="muon",
        lr=5e-3,
        lr_decay=True,
        views=1024,
        erase_rim=True,
        mask_weight=15,
        masks={
            "steps": 300,
            "batch": 12,
            "lr": 1e-2,
            "vectors": 8,
            "size": 32,
            "adapter_rank": 8,
            "centred": True,
            "sample_steps": 8,
            "guidance": 1,
            "threshold": 0,
        },
        sample_steps=10,
        guidance=1.5,
        min_guidance=1,
        turn=True,
        candidates=3,
        match_size=112,
    ),
    **_section(
        "tfidg",
        **_ON_MINI,
        controlnet=False,
        prompt="",
        steps=10,
        strength=0.3,
        temperature=0.4,
        step_size=0.15,
        energy_floor=True,
        detail=1,
        guidance=1,
        points=128,
    ),
    **_section(
        "aliaug",
        **_TRAINED_ON_MINI,
        unet_rank=32,
        eraser="aligned",
        steps=400,
        batch=6,
        optimizer="muon",
        lr=1e-2,
        lr_decay=True,
        joint_step=True,
        mask_weight=40,
        texture_weight=10,
        lpips_stages=3,
        clip_weight=0,
        encoder="resnet18",
        loss_size=32,
    ),
    **_section("quality", network="dinov2", classifier="resnet34", lpips_size=96, max_per_type=16),
    **_section("classifier", **_FROZEN_CLASSIFIER, size=192, heads=16, steps_per_type=45),
    **_section("segmenter", **_FROZEN_SEGMENTER, steps=400, batch=64),
    **_section("detector", model="resnet18", size=288, steps=350, batch=20, lr=8e-3, mosaic=False, rotation=True),
}

QUICK: Changes = {
    **CPU,
    "run.count": 16,
    **_section("mini", unet_steps=250, crops=768),
    **_section("magic", steps=300, views=512, masks={"steps": 150}),
    **_section("tfidg", steps=5),
    **_section("aliaug", steps=150),
    **_section("quality", size=112, lpips_size=64, max_per_type=12),
    **_section("classifier", size=128, views=32, heads=4, steps_per_type=40),
    **_section("segmenter", size=128, crop=64, views=128),
    **_section("detector", size=160, crop=64, views=256, steps=120, lr=1.2e-2),
}

FAST: Changes = {
    "run.count": 200,
    **_section(
        "magic",
        window=_ZOOMED_WINDOW,
        samples_per_batch=8,
        checkpointing=False,
        steps=600,
        lr=2e-4,
        lr_decay=True,
        lora_rank=16,
        views=128,
        erase_rim=True,
        grain=True,
        mask_weight=2,
        mask_sigma=0.01,
        masks={
            "steps": 400,
            "batch": 8,
            "lr": 1e-3,
            "adapter_rank": 4,
            "centred": True,
            "sample_steps": 20,
            "threshold": 0,
        },
        sample_steps=20,
        turn=True,
        candidates=3,
        match_size=224,
    ),
    **_section("tfidg", steps=20, step_size=0.15, energy_floor=True, detail=1),
    **_section(
        "aliaug",
        window=_ZOOMED_WINDOW,
        eraser="aligned",
        grain=True,
        steps=1000,
        lr=1e-4,
        joint_step=True,
        mask_weight=2,
    ),
    **_section("classifier", **_FROZEN_CLASSIFIER, views=128, heads=32, steps_per_type=150),
    **_section("segmenter", **_FROZEN_SEGMENTER, views=1536, max_zoom=2, steps=1000, batch=256),
    **_section("detector", steps=1500),
}

PRESETS: dict[str, Changes] = {"quick": QUICK, "cpu": CPU, "fast": FAST, "paper": {}}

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
