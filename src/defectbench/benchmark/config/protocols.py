"""What is fair: the split, the arms, and how checkpoints and distances are chosen."""

from dataclasses import dataclass, field
from fractions import Fraction

from defectbench.benchmark.config.settings import Changes
from defectbench.datasets.split import SplitRule

PROTOCOL_VERSION = 5
"""Raise it when a seed gives other splits, references, draws or placements. It is part of every result's name."""


@dataclass(frozen=True, kw_only=True)
class Protocol:
    split: SplitRule = field(default_factory=SplitRule)
    evaluators: tuple[str, ...] = ()
    """Those that run unless `--evaluators` names others. Empty for all."""
    trainings: tuple[str, ...] = ("synthetic", "real+synthetic")
    real_trainings: tuple[str, ...] = ("real",)
    small: Changes = field(default_factory=dict)
    """Changes to the presets `quick` and `cpu`."""
    large: Changes = field(default_factory=dict)
    """Changes to `fast` and `paper`."""


_MAGIC_SCRIPTS = {
    "quality.network": "inception_v3",
    "quality.classifier": "inception_v3",
    "quality.against_references": True,
    "quality.kid_subsets": 10,
    "classifier.test_picks": 30,
    "classifier.normal_share": 0,
}

PROTOCOLS = {
    "fewshot": Protocol(),
    "magic-paper": Protocol(
        evaluators=("quality", "classifier", "segmenter"),
        trainings=("synthetic",),
        small={**_MAGIC_SCRIPTS, "segmenter.test_picks": 5},
        large={**_MAGIC_SCRIPTS, "segmenter.test_picks": 200},
    ),
    "tfidg-paper": Protocol(
        split=SplitRule(Fraction(8, 10), Fraction(1, 10)),
        evaluators=("quality", "detector"),
        trainings=("real+synthetic",),
    ),
    "aliaug-paper": Protocol(
        split=SplitRule(Fraction(7, 10)),
        evaluators=("quality", "detector"),
        real_trainings=("real-unaugmented", "real"),
        small={"detector.model": "resnet18-seg"},
        large={"detector.model": "yolov8n-seg.pt"},
    ),
}
