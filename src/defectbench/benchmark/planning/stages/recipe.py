"""A method with everything it is given, in a form that can be sent to a worker."""

from dataclasses import dataclass
from pathlib import Path

from defectbench.benchmark.config.components import MethodSpec
from defectbench.datasets.picture import Support
from defectbench.methods.contract import Method


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: MethodSpec
    support: Support
    seed: int
    weights: dict[str, Path]

    def build(self) -> Method:
        """Load the method's class, and make an instance."""
        return self.method.build(self.support, self.seed, self.weights)
