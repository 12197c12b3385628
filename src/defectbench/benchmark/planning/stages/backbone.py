"""Trains a backbone for a category."""

from dataclasses import dataclass
from pathlib import Path

from defectbench.benchmark.config.components import Component
from defectbench.datasets.picture import Picture


@dataclass(frozen=True, kw_only=True)
class TrainBackbone:
    backbone: Component
    normals: tuple[Picture, ...]

    def run(self, folder: Path) -> None:
        self.backbone.build().train(self.normals, folder)
